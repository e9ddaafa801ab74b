/* Skid with known culprits: the cases that were written after the model was fixed. benchmarks/skid.py names
 * each case's guilty instructions. Build with -O2 -no-pie -fno-omit-frame-pointer.
 * usage: planted_later time|writes|faults */
#include "planted.h"

CASE long probe(struct node *nodes, long steps) {
    long index = 0;
    while (steps--) {
        index = nodes[index].value;
        if (index == NODES) other++;
    }
    return index;
}

CASE struct node *getter(struct node *node) { return node->next; }
CASE void getter_loop(struct node *node, long steps) {
    while (steps--) node = getter(node);
}

CASE struct node *argument_callee(struct node *node) { return node; }
CASE void argument(struct node *node, long steps) {
    while (steps--) node = argument_callee(node->next);
}

/* One arm of a jump table misses; the others are cheap, and the pattern is easy to predict. */
CASE struct node *table_arm(struct node *node, long steps) {
    long sum = 0;
    while (steps--) {
        switch (steps & 7) {
        case 0: sum += 3; break;
        case 1: sum ^= 5; break;
        case 2: sum <<= 1; break;
        case 3: sum -= 7; break;
        case 4: sum |= 9; break;
        case 5: node = node->next; break;
        }
    }
    other = sum;
    return node;
}

CASE unsigned remainders(unsigned x, unsigned modulus, long steps) {
    while (steps--) x = x % modulus + 0xf0000001;
    return x;
}

/* The call itself misses, on its function pointer, so the samples land on the callee's first instruction. */
struct object {
    struct object *(*method)(struct object *);
    struct object *next;
    char rest_of_line[48];
};
CASE struct object *method(struct object *self) { return self->next; }
CASE void virtual_call(struct object *object, long steps) {
    while (steps--) object = object->method(object);
}

static struct object *as_objects(struct node *nodes) {
    struct object *objects = (struct object *)nodes;
    for (long i = 0; i < NODES; i++) objects[i].method = method;
    return objects;
}

CASE void arms_that_join(long steps) {
    while (steps--) {
        if (steps & 3) {
            other = steps;
            __asm__ volatile("movq $3, %0" : "=m"(cell));
        } else {
            __asm__ volatile("movq $4, %0" : "=m"(cell));
        }
    }
}

__attribute__((noipa, cold)) void cold_store_hint(void) {}
CASE void cold_store(long steps) {
    while (steps--) {
        if (steps & 1) {
            cold_store_hint();
            cell = 5;
        }
        other = steps;
    }
}

CASE void tail_store_callee(void) { other = 1; }
CASE void tail_store(void) {
    cell = 6;
    tail_store_callee();
}

CASE void faults_at_three_to_one(volatile char *read, volatile short *written, long pages) {
    for (long page = 0; page < pages; page++) {
        if (page & 3) other += read[page * PAGE];
        else written[page * PAGE / 2] = 1;
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "time")) {
        struct node *nodes = shuffled_cycle();
        probe(nodes, MISSES);
        getter_loop(nodes, MISSES);
        argument(nodes, MISSES);
        table_arm(nodes, 8 * MISSES);
        remainders(1, 1000003, 30 * MISSES);
        virtual_call(as_objects(nodes), MISSES);
    } else if (!strcmp(argv[1], "writes")) {
        arms_that_join(2 * WRITES);
        cold_store(WRITES);
        for (int i = 0; i < WRITES / 2; i++) tail_store();
    } else {
        faults_at_three_to_one(fresh_pages(2 * PAGES), fresh_pages(2 * PAGES), 2 * PAGES);
    }
    return 0;
}
