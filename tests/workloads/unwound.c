/* Time spent under libc's qsort, in the vDSO, in a signal handler, and in a deep or an inlined function. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define OWN_FRAME __attribute__((noinline))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inner(int turns) {
    for (int i = 0; i < turns; i++) sink += i;
}

static inline __attribute__((always_inline)) void outer(int turns) { inner(turns); }

OWN_FRAME void spin(int turns) { outer(turns); }

OWN_FRAME int compare(const void *left, const void *right) {
    spin(8);
    return *(const int *)left - *(const int *)right;
}

OWN_FRAME void sort(void) {
    int values[200];
    for (int i = 0; i < 200; i++) values[i] = i * 7919 % 200;
    qsort(values, 200, sizeof *values, compare);
}

OWN_FRAME void read_clock(void) {
    struct timespec now;
    for (int i = 0; i < 500; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

OWN_FRAME void handle(int number) {
    spin(10000);
    sink++;
}

OWN_FRAME void under_big_frame(size_t size) {
    volatile char *room = alloca(size);
    /* The kernel's copy of a stack stops at the first page that was never touched. */
    for (size_t at = 0; at < size; at += 1024) room[at] = 1;
    spin(10000);
    sink += room[0];
}

/* unwound MILLISECONDS [FRAME_BYTES] */
int main(int argc, char **argv) {
    signal(SIGUSR1, handle);
    while (clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000)) {
        sort();
        read_clock();
        raise(SIGUSR1);
        under_big_frame(argc > 2 ? atoi(argv[2]) : 100);
    }
}
