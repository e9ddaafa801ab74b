/* Crout's LU factorization: a column of L, then a row of U. */
#include "_support.h"

enum { N = 580 };

static void crout(int n, double a[N][N])
{
    for (int p = 0; p < n; p++) {
        for (int i = p; i < n; i++)
            for (int k = 0; k < p; k++)
                a[i][p] -= a[i][k] * a[k][p];
        for (int j = p + 1; j < n; j++) {
            for (int k = 0; k < p; k++)
                a[p][j] -= a[p][k] * a[k][j];
            a[p][j] /= a[p][p];
        }
    }
}

int main(void)
{
    void *a = diagonally_dominant(N);
    crout(N, a);
    print_checksum(a, sizeof(double) * N * N);
    return 0;
}
