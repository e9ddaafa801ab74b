/* A = L L', a column at a time, in the lower triangle. */
#include <math.h>

#include "_support.h"

enum { N = 780 };

static void cholesky(int n, double a[N][N])
{
    for (int j = 0; j < n; j++) {
        for (int k = 0; k < j; k++)
            a[j][j] -= a[j][k] * a[j][k];
        a[j][j] = sqrt(a[j][j]);
        for (int i = j + 1; i < n; i++) {
            for (int k = 0; k < j; k++)
                a[i][j] -= a[i][k] * a[j][k];
            a[i][j] /= a[j][j];
        }
    }
}

int main(void)
{
    void *a = diagonally_dominant(N);
    cholesky(N, a);
    print_checksum(a, sizeof(double) * N * N);
    return 0;
}
