/* Aliasing in cycles. By the program's own counter, every PERIOD user cycles are 20% short_phase and
 * 80% long_phase, so a sampler with that period meets the same phase every time.
 * usage: cycle_frames PERIOD FRAMES [child] */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPIN_UNTIL(deadline) \
    while (cycles() < (deadline)) \
        for (int i = 0; i < 80; i++) __asm__ volatile(".rept 100; nop; .endr");

static int counter;

static uint64_t cycles(void) {
    uint64_t count;
    if (read(counter, &count, sizeof count) != sizeof count) {
        perror("cycle counter");
        exit(1);
    }
    return count;
}

__attribute__((noipa)) void short_phase(uint64_t deadline) { SPIN_UNTIL(deadline) }
__attribute__((noipa)) void long_phase(uint64_t deadline) { SPIN_UNTIL(deadline) }

int main(int argc, char **argv) {
    int status;
    if (argc < 3) return 2;
    if (argc > 3 && fork()) return wait(&status) < 0 || status;

    struct perf_event_attr attr = {
        .size = sizeof attr, .config = PERF_COUNT_HW_CPU_CYCLES, .exclude_kernel = 1, .exclude_hv = 1};
    counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    uint64_t period = atol(argv[1]), frame = cycles();
    for (int left = atoi(argv[2]); left--; frame += period) {
        short_phase(frame + period / 5);
        long_phase(frame + period);
    }
    return 0;
}
