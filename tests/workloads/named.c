/* Spends the CPU seconds of its argument in one function, whose name -DHOT=NAME sets. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef HOT
#define HOT hot_loop
#endif

static volatile unsigned long state = 1;
long a_variable[32] = {1};

static inline __attribute__((always_inline)) void innermost(void) {
    state = state * 6364136223846793005UL + 1;
}

static inline __attribute__((always_inline)) void inlined(void) {
    innermost();
}

static __attribute__((noinline)) void HOT(void) {
    for (int i = 0; i < 1000000; i++)
        inlined();
}

int main(int count, char **arguments) {
    double seconds = count > 1 ? atof(arguments[1]) : 0;
    puts("started");
    fflush(stdout);
    while (clock() < seconds * CLOCKS_PER_SEC)
        HOT();
    return 0;
}
