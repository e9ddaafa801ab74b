/* A fixed amount of computing, so that whatever a profiler costs shows in the run time.
 * usage: spin STEPS */
#include <stdint.h>
#include <stdlib.h>

__attribute__((noipa)) uint64_t churn(uint64_t state, long steps) {
    while (steps--) state = state * 6364136223846793005ull + 1;
    return state;
}

int main(int argc, char **argv) { return argc != 2 || churn(1, atol(argv[1])) == 0; }
