#include "_support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t state = 1;

static int32_t next_random(void)
{
    state = state * 1664525 + 1013904223;
    return state >> 8;
}

static void *allocate(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, 64, bytes))
        abort();
    return memory;
}

void *doubles(size_t count)
{
    double *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = next_random() * 0x1p-24;
    return values;
}

void *floats(size_t count)
{
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = next_random() * 0x1p-24f;
    return values;
}

void *integers(size_t count, int limit)
{
    int *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = 1 + ((int64_t)next_random() * limit >> 24);
    return values;
}

void *diagonally_dominant(size_t n)
{
    double *matrix = doubles(n * n);
    for (size_t i = 0; i < n; i++)
        matrix[i * n + i] += n;
    return matrix;
}

int another_round(int rounds)
{
    static int done;
    return done++ < rounds;
}

void print_checksum(const void *data, size_t bytes)
{
    uint64_t sum = 0;
    for (size_t at = 0; at < bytes; at += sizeof sum) {
        uint64_t word = 0;
        if (bytes - at >= sizeof word)
            memcpy(&word, (const char *)data + at, sizeof word);
        else
            memcpy(&word, (const char *)data + at, bytes - at);
        sum = (sum << 7 | sum >> 57) + word;
    }
    printf("%016" PRIx64 "\n", sum);
}
