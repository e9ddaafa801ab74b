/* Gaussian elimination without pivoting. */
#include "_support.h"

enum { N = 860 };

static void eliminate(int n, double a[N][N])
{
    for (int k = 0; k < n; k++)
        for (int i = k + 1; i < n; i++) {
            a[i][k] /= a[k][k];
            for (int j = k + 1; j < n; j++)
                a[i][j] -= a[i][k] * a[k][j];
        }
}

int main(void)
{
    void *a = diagonally_dominant(N);
    eliminate(N, a);
    print_checksum(a, sizeof(double) * N * N);
    return 0;
}
