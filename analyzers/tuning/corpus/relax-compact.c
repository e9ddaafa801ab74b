/* Gauss-Seidel on the compact nine-point form of Laplace's equation. */
#include "_support.h"

enum { N = 760, SWEEPS = 12 };

static void relax(int sweeps, int n, double u[N][N])
{
    for (int t = 0; t < sweeps; t++)
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++) {
                double sides = u[i - 1][j] + u[i][j - 1] + u[i][j + 1] + u[i + 1][j];
                double corners = u[i - 1][j - 1] + u[i - 1][j + 1] + u[i + 1][j - 1] + u[i + 1][j + 1];
                u[i][j] = (4 * sides + corners) / 20;
            }
}

int main(void)
{
    void *u = doubles(N * N);
    relax(SWEEPS, N, u);
    print_checksum(u, sizeof(double) * N * N);
    return 0;
}
