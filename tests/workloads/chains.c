/* Two loops of the same instructions. One follows a chain of loads through far more than the caches hold;
 * in the other, the loaded value goes to a register that no load needs, so the loads overlap. */
#include <stdlib.h>

#define NODES (1 << 19)

struct node {
    struct node *next;
    char rest_of_line[56];
};

#define LOOP(from) __asm__ volatile("1: mov (" from "), %0\n dec %1\n jnz 1b" : "+&r"(node), "+r"(steps) : "r"(first) : "memory")

__attribute__((noipa)) struct node *latency_bound(struct node *node, struct node *first, long steps) {
    LOOP("%0");
    return node;
}

__attribute__((noipa)) struct node *throughput_bound(struct node *node, struct node *first, long steps) {
    LOOP("%2");
    return node;
}

int main(int argc, char **argv) {
    long steps = argc > 1 ? atol(argv[1]) : 3000000;
    struct node *nodes = calloc(NODES, sizeof *nodes);
    /* A full-period linear congruence visits every node, in an order that no prefetcher follows. */
    for (unsigned i = 0; i < NODES; i++) nodes[i].next = &nodes[(i * 1664525u + 1013904223u) % NODES];
    return !latency_bound(nodes, nodes, steps) || !throughput_bound(nodes, nodes, 30 * steps);
}
