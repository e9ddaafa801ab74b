/* C = A B, one inner product at a time. */
#include "_support.h"

enum { M = 140, N = 620, P = 660 };

static void multiply(int m, int n, int p, double a[M][P], double b[P][N], double c[M][N])
{
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            c[i][j] = 0;
            for (int k = 0; k < p; k++)
                c[i][j] += a[i][k] * b[k][j];
        }
}

int main(void)
{
    void *a = doubles(M * P), *b = doubles(P * N), *c = doubles(M * N);
    multiply(M, N, P, a, b, c);
    print_checksum(c, sizeof(double) * M * N);
    return 0;
}
