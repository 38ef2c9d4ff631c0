/* Runs the self-test and one more step on a bare Cortex-M4, for scripts/check-c. It prints how
 * deep the stack became, and stops QEMU with a failure if anything went wrong. */
#include "policy.h"

enum { WRITE = 0x04, EXIT = 0x18, SUCCEEDED = 0x20026, FAILED = 0x20023, PAINT = 0x5eed5eed };

extern uint32_t stack_limit[], stack_top[];

/* These are not static, so that the compiler cannot work the step out in advance. */
policy_state state;
float observation[POLICY_OBSERVATION_SIZE];
ACTION action[POLICY_ACTION_SIZE];

static void semihost(int request, uintptr_t argument) {
    register int r0 __asm__("r0") = request;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(uint32_t number) {
    char text[12], *first = text + sizeof text;
    *--first = '\0';
    *--first = '\n';
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    semihost(WRITE, (uintptr_t)first);
}

/* The script counts the instructions between its two calls. */
__attribute__((noipa)) static void mark(void) {}

__attribute__((noipa)) static int run(void) {
    if (policy_self_test() != 0) return 1;
    policy_reset(&state);
    for (int i = 0; i < POLICY_OBSERVATION_SIZE; i++) observation[i] = 0.1f * (float)(i + 1);
    mark();
    const int failed = policy_act(&state, observation, action);
    mark();
    return failed;
}

void start(void) {
    /* Turns the floating-point unit on. */
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");

    volatile uint32_t *word, *in_use;
    __asm__ volatile("mov %0, sp" : "=r"(in_use));
    for (word = stack_limit; word < in_use; word++) *word = PAINT;
    const int failed = run();
    for (word = stack_limit; *word == PAINT;) word++;
    print(4 * (uint32_t)(stack_top - word));
    semihost(EXIT, failed ? FAILED : SUCCEEDED);
}

static void fault(void) {
    semihost(EXIT, FAILED);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
