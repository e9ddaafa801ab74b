/* B = U B in place, for an upper triangular U. */
#include "_support.h"

enum { M = 460, N = 540 };

static void multiply(int m, int n, double u[M][M], double b[M][N])
{
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            b[i][j] *= u[i][i];
            for (int k = i + 1; k < m; k++)
                b[i][j] += u[i][k] * b[k][j];
        }
}

int main(void)
{
    void *u = doubles(M * M), *b = doubles(M * N);
    multiply(M, N, u, b);
    print_checksum(b, sizeof(double) * M * N);
    return 0;
}
