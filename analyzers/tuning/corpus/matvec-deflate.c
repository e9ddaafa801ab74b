/* Takes u v' out of A, then computes y = A' x and z = A y. */
#include "_support.h"

enum { N = 1100 };

static void deflate(int n, double a[N][N], double u[N], double v[N], double x[N], double y[N], double z[N])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            a[i][j] -= u[i] * v[j];
    for (int j = 0; j < n; j++) {
        y[j] = 0;
        for (int i = 0; i < n; i++)
            y[j] += a[i][j] * x[i];
    }
    for (int i = 0; i < n; i++) {
        z[i] = 0;
        for (int j = 0; j < n; j++)
            z[i] += a[i][j] * y[j];
    }
}

int main(void)
{
    void *a = doubles(N * N), *u = doubles(N), *v = doubles(N);
    void *x = doubles(N), *y = doubles(N), *z = doubles(N);
    while (another_round(20))
        deflate(N, a, u, v, x, y, z);
    print_checksum(z, sizeof(double) * N);
    return 0;
}
