/* y = A x and z = A' w, in one pass over A. */
#include "_support.h"

enum { M = 1050, N = 1150 };

static void both(int m, int n, double a[M][N], double x[N], double w[M], double y[M], double z[N])
{
    for (int j = 0; j < n; j++)
        z[j] = 0;
    for (int i = 0; i < m; i++) {
        y[i] = 0;
        for (int j = 0; j < n; j++) {
            y[i] += a[i][j] * x[j];
            z[j] += a[i][j] * w[i];
        }
    }
}

int main(void)
{
    void *a = doubles(M * N), *x = doubles(N), *w = doubles(M), *y = doubles(M), *z = doubles(N);
    while (another_round(40))
        both(M, N, a, x, w, y, z);
    print_checksum(y, sizeof(double) * M);
    print_checksum(z, sizeof(double) * N);
    return 0;
}
