/* Blocks whose counts are known: `blocks ROUNDS` prints where each marked block is, and how often it ran.
 * Their lengths and odds differ, and some are too short to get many samples. */
#include <stdio.h>
#include <stdlib.h>

#define MARK(name, nops) __asm__ volatile(".globl at_" #name "\nat_" #name ": .rept " #nops "\n nop\n .endr")
#define BLOCK(name, nops) \
    do { \
        ran[name]++; \
        MARK(name, nops); \
    } while (0)
#define BLOCKS(X) \
    X(head) X(common) X(rare) X(join) X(inner) X(odd) X(latch) X(after) X(call) X(leaf) X(leaf_left) X(leaf_right) X(tail)
#define NUMBER(name) name,
#define PRINT(name) \
    extern char at_##name[]; \
    printf("%td %ld\n", at_##name - __executable_start, ran[name]);

enum { BLOCKS(NUMBER) COUNT };
static long ran[COUNT];
extern char __executable_start[];

__attribute__((noipa)) static void called(unsigned bits) {
    BLOCK(leaf, 2);
    if (bits & 1) BLOCK(leaf_left, 14);
    else BLOCK(leaf_right, 1);
}

__attribute__((noipa)) static void work(long rounds) {
    unsigned long state = 1;
    do {
        BLOCK(head, 1);
        state = state * 6364136223846793005ul + 1442695040888963407ul;
        unsigned bits = state >> 33;
        if (bits % 8) BLOCK(common, 10);
        else BLOCK(rare, 40);
        BLOCK(join, 1);
        unsigned trips = 1 + (bits >> 3) % 4;
        do {
            BLOCK(inner, 3);
            if (bits >> (5 + trips) & 1) BLOCK(odd, 6);
            BLOCK(latch, 1);
        } while (--trips);
        BLOCK(after, 1);
        if (bits >> 12 & 3) {
            BLOCK(call, 1);
            called(bits >> 14);
        }
        BLOCK(tail, 2);
    } while (--rounds);
}

int main(int argc, char **argv) {
    work(argc > 1 ? atol(argv[1]) : 1000000);
    BLOCKS(PRINT)
    return 0;
}
