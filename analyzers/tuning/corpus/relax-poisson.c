/* Successive over-relaxation of Poisson's equation. */
#include "_support.h"

enum { N = 700, SWEEPS = 24 };

static void relax(int sweeps, int n, double omega, double u[N][N], double f[N][N])
{
    for (int t = 0; t < sweeps; t++)
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                u[i][j] = (1 - omega) * u[i][j] +
                          omega / 4 * (u[i - 1][j] + u[i][j - 1] + u[i][j + 1] + u[i + 1][j] - f[i][j]);
}

int main(void)
{
    void *u = doubles(N * N), *f = doubles(N * N);
    relax(SWEEPS, N, 1.5, u, f);
    print_checksum(u, sizeof(double) * N * N);
    return 0;
}
