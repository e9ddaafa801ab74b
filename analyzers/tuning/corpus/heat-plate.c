/* Explicit diffusion on a plate, between two buffers. */
#include "_support.h"

enum { N = 740, STEPS = 100 };

static void diffuse(int steps, int n, double u[N][N], double v[N][N])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                v[i][j] = 0.6 * u[i][j] + 0.1 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]);
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                u[i][j] = 0.6 * v[i][j] + 0.1 * (v[i - 1][j] + v[i + 1][j] + v[i][j - 1] + v[i][j + 1]);
    }
}

int main(void)
{
    void *u = doubles(N * N), *v = doubles(N * N);
    diffuse(STEPS, N, u, v);
    print_checksum(u, sizeof(double) * N * N);
    return 0;
}
