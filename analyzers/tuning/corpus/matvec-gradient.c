/* The gradient of least squares, A' (A x - b). */
#include "_support.h"

enum { M = 1150, N = 1050 };

static void gradient(int m, int n, double a[M][N], double x[N], double b[M], double r[M], double g[N])
{
    for (int j = 0; j < n; j++)
        g[j] = 0;
    for (int i = 0; i < m; i++) {
        r[i] = -b[i];
        for (int j = 0; j < n; j++)
            r[i] += a[i][j] * x[j];
        for (int j = 0; j < n; j++)
            g[j] += a[i][j] * r[i];
    }
}

int main(void)
{
    void *a = doubles(M * N), *x = doubles(N), *b = doubles(M), *r = doubles(M), *g = doubles(N);
    while (another_round(42))
        gradient(M, N, a, x, b, r, g);
    print_checksum(g, sizeof(double) * N);
    return 0;
}
