/* Inputs and checksums. They live in a file of their own, as in a real program, so that the compiler
 * knows neither the values nor whether two arrays overlap. */
#include <stddef.h>

/* The same pseudo-random values on every run: reals from 0 to 1, integers from 1 to `limit`. */
void *doubles(size_t count);
void *floats(size_t count);
void *integers(size_t count, int limit);

/* An n by n matrix that is safe to factor without pivoting. */
void *diagonally_dominant(size_t n);

/* True `rounds` times. A plain loop around a kernel would be optimized together with it. */
int another_round(int rounds);

/* Any changed bit changes the line. */
void print_checksum(const void *data, size_t bytes);
