/* Four functions that take about 40, 30, 20 and 10% of the time, by turns. The second can be slowed.
 * usage: stages ROUNDS [PERCENT_SLOWER] */
#include <stdint.h>
#include <stdlib.h>

#define STAGE(name) \
    __attribute__((noipa)) uint64_t name(uint64_t state, long steps) { \
        while (steps--) state = (state ^ state >> 29) * 6364136223846793005ull; \
        return state; \
    }

STAGE(parse)
STAGE(transform)
STAGE(compress)
STAGE(store)

int main(int argc, char **argv) {
    long rounds = argc > 1 ? atol(argv[1]) : 100, slower = argc > 2 ? atol(argv[2]) : 0;
    uint64_t state = 1;
    while (rounds--) {
        state = parse(state, 2000000);
        state = transform(state, 15000 * (100 + slower));
        state = compress(state, 1000000);
        state = store(state, 500000);
    }
    return state == 0;
}
