/* `computing` spends its time in user code, and `calling` about as long in many system calls, by turns.
 * Prints the user nanoseconds that `computing` took. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static char buffer[1 << 16];

static uint64_t cpu_time(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1000000000ull + t.tv_nsec;
}

__attribute__((noipa)) void computing(void) { for (volatile int i = 0; i < 10000000; i++) {} }
__attribute__((noipa)) long calling(int random) { return read(random, buffer, sizeof buffer); }

int main(void) {
    int random = open("/dev/urandom", O_RDONLY);
    uint64_t computed = 0;
    while (cpu_time() < 1500000000) {
        uint64_t start = cpu_time();
        computing();
        uint64_t middle = cpu_time();
        computed += middle - start;
        while (cpu_time() - middle < middle - start) calling(random);
    }
    printf("%llu\n", (unsigned long long)computed);
    return 0;
}
