/* Jacobi's iteration on a dense system. */
#include "_support.h"

enum { N = 1000, STEPS = 70 };

static void iterate(int steps, int n, double a[N][N], double b[N], double x[N], double rest[N])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) {
            rest[i] = b[i];
            for (int j = 0; j < n; j++)
                rest[i] -= a[i][j] * x[j];
        }
        for (int i = 0; i < n; i++)
            x[i] += rest[i] / a[i][i];
    }
}

int main(void)
{
    void *a = diagonally_dominant(N), *b = doubles(N), *x = doubles(N), *rest = doubles(N);
    iterate(STEPS, N, a, b, x, rest);
    print_checksum(x, sizeof(double) * N);
    return 0;
}
