/* Modified Gram-Schmidt, in place. */
#include <math.h>

#include "_support.h"

enum { M = 520, N = 330 };

static void orthogonalize(int m, int n, double a[M][N], double r[N][N])
{
    for (int c = 0; c < n; c++) {
        double squares = 0;
        for (int i = 0; i < m; i++)
            squares += a[i][c] * a[i][c];
        r[c][c] = sqrt(squares);
        for (int i = 0; i < m; i++)
            a[i][c] /= r[c][c];
        for (int j = c + 1; j < n; j++) {
            r[c][j] = 0;
            for (int i = 0; i < m; i++)
                r[c][j] += a[i][c] * a[i][j];
            for (int i = 0; i < m; i++)
                a[i][j] -= r[c][j] * a[i][c];
        }
    }
}

int main(void)
{
    void *a = doubles(M * N), *r = doubles(N * N);
    orthogonalize(M, N, a, r);
    print_checksum(a, sizeof(double) * M * N);
    return 0;
}
