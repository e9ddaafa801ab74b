/* Explicit diffusion along a rod. */
#include "_support.h"

enum { N = 2600, STEPS = 45000 };

static void diffuse(int steps, int n, double u[N], double next[N])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            next[i] = 0.25 * (u[i - 1] + u[i + 1]) + 0.5 * u[i];
        for (int i = 1; i < n - 1; i++)
            u[i] = 0.25 * (next[i - 1] + next[i + 1]) + 0.5 * next[i];
    }
}

int main(void)
{
    void *u = doubles(N), *next = doubles(N);
    diffuse(STEPS, N, u, next);
    print_checksum(u, sizeof(double) * N);
    return 0;
}
