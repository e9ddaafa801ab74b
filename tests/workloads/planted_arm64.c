/* A planted skid case small enough for an emulator: `common` makes 75% of the writes to `cell` and `rare` 25%,
 * and `spin` takes nearly all the cycles. Build with -no-pie. */
volatile long cell;

__attribute__((noipa)) void rare(void) { cell = 1; }
__attribute__((noipa)) void common(void) { cell = 2; }
__attribute__((noipa)) void spin(void) {
    for (volatile long i = 0; i < 4000000; i++) {}
}

int main(void) {
    for (int i = 0; i < 3000; i++) i & 3 ? common() : rare();
    spin();
    return 0;
}
