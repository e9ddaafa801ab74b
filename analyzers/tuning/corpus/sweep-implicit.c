/* Implicit diffusion by the Thomas algorithm, along rows and then along columns. */
#include "_support.h"

enum { N = 500, STEPS = 14 };

static void diffuse(int steps, int n, double r, double u[N][N], double c[N][N])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) {
            c[i][0] = 0;
            for (int j = 1; j < n - 1; j++) {
                c[i][j] = r / (1 + 2 * r - r * c[i][j - 1]);
                u[i][j] = (u[i][j] / r + u[i][j - 1]) * c[i][j];
            }
            for (int j = n - 2; j > 0; j--)
                u[i][j] += c[i][j] * u[i][j + 1];
        }
        for (int j = 0; j < n; j++) {
            c[0][j] = 0;
            for (int i = 1; i < n - 1; i++) {
                c[i][j] = r / (1 + 2 * r - r * c[i - 1][j]);
                u[i][j] = (u[i][j] / r + u[i - 1][j]) * c[i][j];
            }
            for (int i = n - 2; i > 0; i--)
                u[i][j] += c[i][j] * u[i + 1][j];
        }
    }
}

int main(void)
{
    void *u = doubles(N * N), *c = doubles(N * N);
    diffuse(STEPS, N, 0.7, u, c);
    print_checksum(u, sizeof(double) * N * N);
    return 0;
}
