/* The wave equation in a medium of varying speed, by leapfrog. */
#include "_support.h"

enum { N = 600, STEPS = 170 };

static void propagate(int steps, int n, double speed[N][N], double u[N][N], double v[N][N])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                v[i][j] +=
                    speed[i][j] * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j]);
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                u[i][j] += 0.2 * v[i][j];
    }
}

int main(void)
{
    void *speed = doubles(N * N), *u = doubles(N * N), *v = doubles(N * N);
    propagate(STEPS, N, speed, u, v);
    print_checksum(u, sizeof(double) * N * N);
    return 0;
}
