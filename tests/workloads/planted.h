/* What the planted skid cases share. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CASE __attribute__((noipa))
#define NODES (1 << 21)
#define MISSES 1500000L
#define WRITES 8000
#define PAGE 4096
#define PAGES 8000

struct node {
    struct node *next, *alias;
    long value;
    char rest_of_line[40];
};

volatile long cell, other;

static void *fresh_pages(long pages) {
    void *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    return memory;
}

/* A full-period generator visits every node, in an order that no prefetcher follows. */
static struct node *shuffled_cycle(void) {
    struct node *nodes = fresh_pages(NODES * sizeof *nodes / PAGE);
    for (unsigned long i = 0; i < NODES; i++) {
        nodes[i].next = nodes[i].alias = &nodes[(i * 6364136223846793005u + 1442695040888963407u) % NODES];
        nodes[i].value = nodes[i].next - nodes;
    }
    return nodes;
}
