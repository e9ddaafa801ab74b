/* Skid with known culprits: the cases that the model was developed on. benchmarks/skid.py names each
 * case's guilty instructions. Build with -O2 -no-pie.
 * usage: planted time|writes|faults */
#include "planted.h"

CASE long summed_list(struct node *node, long steps) {
    long sum = 0;
    while (steps--) {
        node = node->next;
        __asm__ volatile("" : "+r"(node) : : "memory");
        sum = (sum ^ (long)node) * 3;
    }
    return sum;
}

CASE unsigned long division(unsigned long x, unsigned long divisor, long steps) {
    while (steps--) x = (x / divisor) | 1ul << 63;
    return x;
}

/* The two arms meet again, and the second load is the last instruction before the join. */
CASE struct node *two_loads(struct node *node, long steps) {
    while (steps--) node = steps & 3 ? *(struct node *volatile *)&node->next : *(struct node *volatile *)&node->alias;
    return node;
}

CASE void store_before_join(long steps) {
    for (long i = 0; i < steps; i++) {
        if (i % 3) cell = 1;
        __asm__ volatile("");
        other = i;
    }
}

CASE void store_before_call_callee(void) { other = 0; }
CASE void store_before_call(long steps) {
    while (steps--) {
        cell = 2;
        store_before_call_callee();
    }
}

CASE void first_touch(volatile char *memory, long pages) {
    for (long page = 0; page < pages; page++) memory[page * PAGE] = 1;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "time")) {
        struct node *nodes = shuffled_cycle();
        summed_list(nodes, MISSES);
        two_loads(nodes, MISSES);
        division(1, 3, 30 * MISSES);
    } else if (!strcmp(argv[1], "writes")) {
        store_before_join(WRITES);
        store_before_call(WRITES);
    } else {
        first_touch(fresh_pages(PAGES), PAGES);
    }
    return 0;
}
