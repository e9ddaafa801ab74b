/* A loop of known length: 100 instructions a round, in user code. No-ops cost an emulator nothing. */
static inline __attribute__((always_inline)) void execute(unsigned long instructions) {
    unsigned long rounds = instructions / 100;
#if defined(__aarch64__)
    __asm__ volatile("1: .rept 98; nop; .endr; subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: .rept 98; nop; .endr; dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}
