/* A periodic program that knows its own truth. Each period of the clock is 30% first_part and 70%
 * second_part; it prints the share of its CPU time that first_part really got.
 * usage: rhythm PERIOD_MICROSECONDS CPU_MILLISECONDS */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A longer gap between two looks at the clock was time off the CPU. */
#define LONGEST_STEP_NS 50000

static uint64_t last, spent[2];

static inline __attribute__((always_inline)) uint64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000ull + t.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(uint64_t deadline, uint64_t *total) {
    while (last < deadline) {
        for (volatile int i = 0; i < 1500; i++) {}
        uint64_t step = now() - last;
        if (step < LONGEST_STEP_NS) *total += step;
        last += step;
    }
}

__attribute__((noipa)) void first_part(uint64_t deadline) { spin(deadline, &spent[0]); }
__attribute__((noipa)) void second_part(uint64_t deadline) { spin(deadline, &spent[1]); }

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    uint64_t period = atof(argv[1]) * 1e3, length = atof(argv[2]) * 1e6;
    for (uint64_t start = last = now(); spent[0] + spent[1] < length; start += period) {
        first_part(start + period * 3 / 10);
        second_part(start + period);
    }
    printf("%f\n", (double)spent[0] / (spent[0] + spent[1]));
    return 0;
}
