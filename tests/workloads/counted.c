/* A loop of known length: 100 instructions a round, in user code. No-ops cost an emulator nothing.
 * usage: counted INSTRUCTIONS */
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned long rounds = argc > 1 ? strtoul(argv[1], NULL, 10) / 100 : 1;
#if defined(__aarch64__)
    __asm__ volatile("1: .rept 98; nop; .endr; subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: .rept 98; nop; .endr; dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
    return 0;
}
