// The few functions of Arduino that the example uses, wired to a simulated cart and pole.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// Arduino.h has these macros, which a header must bear.
#define abs(x) ((x) > 0 ? (x) : -(x))
#define round(x) ((x) >= 0 ? (long)((x) + 0.5) : (long)((x) - 0.5))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define bit(b) (1UL << (b))

enum { LOW = 0, HIGH = 1, OUTPUT = 1, A0 = 14, A1 = 15 };

namespace rig {
double x, speed, theta = 0.05, spin;
unsigned long now;
int pins[4];

// CartPole-v1's equations, for a millisecond.
void advance() {
    const double force = pins[2] ? (pins[3] ? 10 : -10) : 0, dt = 1e-3;
    const double push = (force + 0.05 * spin * spin * sin(theta)) / 1.1;
    const double turn = (9.8 * sin(theta) - cos(theta) * push) / (0.5 * (4.0 / 3 - 0.1 * cos(theta) * cos(theta) / 1.1));
    x += dt * speed;
    speed += dt * (push - 0.05 * turn * cos(theta) / 1.1);
    theta += dt * spin;
    spin += dt * turn;
    now += 1000;
}
}

void pinMode(int, int) {}
void analogReadResolution(int) {}
void digitalWrite(int pin, int level) { rig::pins[pin] = level; }
int analogRead(int pin) { return (int)lround(4095 * (0.5 + (pin == A0 ? rig::x / 4.8 : rig::theta / 0.84))); }
unsigned long micros() { return rig::now; }
void delay(unsigned long) {
    puts("halted");
    exit(0);
}

#include "cart_pole.ino"

int main() {
    setup();
    while (rig::now < 10000000 && fabs(rig::theta) < 0.21 && fabs(rig::x) < 2.4) {
        loop();
        rig::advance();
    }
    printf("upright for %lu ms\n", rig::now / 1000);
}
