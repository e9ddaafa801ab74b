/* Shapes for the control-flow graph. Build with -O2; it is disassembled, not run. */
#include <stdlib.h>

volatile int sink;

__attribute__((noinline)) void callee(int value) { sink = value; }
__attribute__((noinline, cold)) void complain(int value) { sink = -value; }

/* Seven cases, each with its own code. */
__attribute__((noinline)) void switched(unsigned choice) {
    switch (choice) {
    case 0: sink += 11; break;
    case 1: sink ^= 12; break;
    case 2: sink *= 13; break;
    case 3: sink |= 14; break;
    case 4: sink &= 15; break;
    case 5: sink <<= 3; break;
    case 6: sink /= 17; break;
    }
    callee(0);
    sink = 0;
}

/* Three labels, reached through an array of pointers as in an interpreter. */
__attribute__((noinline)) int threaded(const unsigned char *program) {
    static void *const labels[] = {&&add, &&shift, &&stop};
    goto *labels[*program++];
add:
    sink += 3;
    goto *labels[*program++];
shift:
    sink <<= 1;
    goto *labels[*program++];
stop:
    return sink;
}

/* The same, with the array's address kept on the stack. */
__attribute__((noinline)) int spilled(const unsigned char *program) {
    static void *const array[] = {&&add, &&shift, &&stop};
    void *const *volatile labels = array;
    goto *labels[*program++];
add:
    sink += 3;
    goto *labels[*program++];
shift:
    sink <<= 1;
    goto *labels[*program++];
stop:
    return sink;
}

__attribute__((noinline)) void tail_calls(int value) { callee(value + 1); }
__attribute__((noinline)) void jumps_anywhere(void (*function)(int)) { function(1); }

__attribute__((noinline)) int has_cold_part(int value) {
    if (value == 42) {
        complain(value);
        complain(sink);
        value = sink;
    }
    callee(value);
    return sink + value;
}

int main(void) { return 0; }
