/* Loops for `pmuscope calibrate`. In each, one instruction causes nearly all of some event, and a run of
 * no-ops follows it, so a sample's place in the run is its skid. Build with -O1 -no-pie.
 * usage: loops LOOP MILLISECONDS */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SLED ".rept 100\n nop\n .endr\n"
#define BATCH 4096
#define NODES (1 << 21) /* 128 MiB, to outsize the last cache */

#if defined(__x86_64__)
#define LOAD "mov (%0), %0\n"
#define STORE "mov %0, (%0)\n"
#define IF_ODD_GO_TO_2 "test $1, %0\n jnz 2f\n"
#define GO_TO_3 "jmp 3f\n"
#elif defined(__aarch64__)
#define LOAD "ldr %0, [%0]\n"
#define STORE "str %0, [%0]\n"
#define IF_ODD_GO_TO_2 "tbnz %0, #0, 2f\n"
#define GO_TO_3 "b 3f\n"
#endif

static struct node {
    struct node *next;
    char rest_of_line[56];
} *cursor;
uint64_t watched;
static uint64_t state = 1;

static uint64_t next_random(uint64_t previous) { return previous * 6364136223846793005u + 1442695040888963407u; }

__attribute__((noinline)) void missing_load(void) {
    struct node *node = cursor;
    for (int i = 0; i < BATCH; i++) __asm__ volatile(LOAD SLED : "+r"(node));
    cursor = node;
}

__attribute__((noinline)) void watched_store(void) {
    for (int i = 0; i < BATCH; i++) __asm__ volatile(STORE SLED : : "r"(&watched));
}

/* The culprit is the loop's own branch. */
__attribute__((noinline)) void taken_branch(void) {
    for (int i = 0; i < BATCH; i++) __asm__ volatile(SLED);
}

__attribute__((noinline)) void coin_toss(void) {
    uint64_t random = state;
    for (int i = 0; i < BATCH; i++) {
        random = next_random(random);
        __asm__ volatile(IF_ODD_GO_TO_2 SLED GO_TO_3 "2:" SLED "3:" : : "r"(random >> 63) : "cc");
    }
    state = random;
}

/* A full-period generator modulo NODES is one cycle through all of them. */
static int link_nodes(void) {
    cursor = malloc(NODES * sizeof *cursor);
    for (uint64_t i = 0; cursor && i < NODES; i++) cursor[i].next = &cursor[next_random(i) % NODES];
    return cursor != NULL;
}

static int64_t cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    void (*loop)(void) = !strcmp(argv[1], "missing_load")    ? missing_load
                         : !strcmp(argv[1], "watched_store") ? watched_store
                         : !strcmp(argv[1], "taken_branch")  ? taken_branch
                                                             : coin_toss;
    if (loop == missing_load && !link_nodes()) return 1;
    for (int64_t end = cpu_milliseconds() + atoi(argv[2]); cpu_milliseconds() < end;) loop();
    return 0;
}
