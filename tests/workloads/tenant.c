/* Work for a service to watch.
 * usage: tenant spin SECONDS | fault PAGES | visit CGROUP_FOLDER... | bounce SECONDS CGROUP_FOLDER
 * visit runs briefly in each cgroup. bounce passes a byte to and from a child in another cgroup, on one CPU,
 * and prints the round trips. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void burn(double cpu_seconds) {
    while (now(CLOCK_PROCESS_CPUTIME_ID) < cpu_seconds)
        for (volatile int i = 0; i < 1000000; i++) {}
}

__attribute__((noinline)) void touch(long pages) {
    long size = sysconf(_SC_PAGESIZE);
    for (; pages > 0; pages -= 100) {
        volatile char *memory = mmap(NULL, 100 * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int page = 0; page < 100; page++) memory[page * size] = 1;
        munmap((char *)memory, 100 * size);
    }
}

static void join(const char *cgroup) {
    char path[4096];
    snprintf(path, sizeof path, "%s/cgroup.procs", cgroup);
    FILE *file = fopen(path, "w");
    if (!file || fputs("0", file) < 0 || fclose(file)) exit(1);
}

static void bounce(double seconds, const char *cgroup) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    int there[2], back[2];
    char byte = 0;
    if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back)) exit(1);
    if (!fork()) {
        join(cgroup);
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
        exit(0);
    }
    long trips = 0;
    for (double end = now(CLOCK_MONOTONIC) + seconds; now(CLOCK_MONOTONIC) < end; trips++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
    close(there[1]);
    wait(NULL);
    printf("%ld\n", trips);
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "spin")) burn(atof(argv[2]));
    if (!strcmp(argv[1], "fault")) touch(atol(argv[2]));
    if (!strcmp(argv[1], "bounce")) bounce(atof(argv[2]), argv[3]);
    for (int i = 2; !strcmp(argv[1], "visit") && i < argc; i++) {
        join(argv[i]);
        usleep(100);
        touch(1);
        usleep(100);
    }
    return 0;
}
