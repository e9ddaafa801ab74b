/* Explicit diffusion in a block: the Laplacian, then the step. */
#include "_support.h"

enum { N = 84, STEPS = 100 };

static void diffuse(int steps, int n, double rate, double u[N][N][N], double change[N][N][N])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                for (int k = 1; k < n - 1; k++)
                    change[i][j][k] = u[i - 1][j][k] + u[i + 1][j][k] + u[i][j - 1][k] + u[i][j + 1][k] +
                                      u[i][j][k - 1] + u[i][j][k + 1] - 6 * u[i][j][k];
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                for (int k = 1; k < n - 1; k++)
                    u[i][j][k] += rate * change[i][j][k];
    }
}

int main(void)
{
    void *u = doubles(N * N * N), *change = doubles(N * N * N);
    diffuse(STEPS, N, 0.1, u, change);
    print_checksum(u, sizeof(double) * N * N * N);
    return 0;
}
