// Balances a pole on a cart with a policy for CartPole-v1. Put its header beside this file:
//
//     tolman export runs/ppo-CartPole-v1_1 --c policy.h
#include "policy.h"

const int CART_SENSOR = A0, POLE_SENSOR = A1, MOTOR_ON = 2, MOTOR_DIRECTION = 3;
// What the two potentiometers span, in metres and radians.
const float TRACK = 4.8f, SWING = 0.84f;
// A policy must act as often as it did in training.
const unsigned long PERIOD_MICROS = 20000;

policy_state state;
float position, angle;
unsigned long last_step;

float sense(int pin, float span) {
    return ((float)analogRead(pin) / 4095.0f - 0.5f) * span;
}

void halt() {
    digitalWrite(MOTOR_ON, LOW);
    for (;;) delay(1000);
}

void setup() {
    pinMode(MOTOR_ON, OUTPUT);
    pinMode(MOTOR_DIRECTION, OUTPUT);
    analogReadResolution(12);
    if (policy_self_test() != 0) halt();
    policy_reset(&state);
    position = sense(CART_SENSOR, TRACK);
    angle = sense(POLE_SENSOR, SWING);
    last_step = micros();
}

void loop() {
    if (micros() - last_step < PERIOD_MICROS) return;
    last_step += PERIOD_MICROS;

    const float rate = 1e6f / (float)PERIOD_MICROS;
    const float x = sense(CART_SENSOR, TRACK), theta = sense(POLE_SENSOR, SWING);
    const float observation[POLICY_OBSERVATION_SIZE] = {x, (x - position) * rate, theta, (theta - angle) * rate};
    position = x;
    angle = theta;

    int32_t action[POLICY_ACTION_SIZE] = {0};
    if (policy_act(&state, observation, action) != 0) halt();
    digitalWrite(MOTOR_DIRECTION, action[0] == 1 ? HIGH : LOW);
    digitalWrite(MOTOR_ON, HIGH);
}
