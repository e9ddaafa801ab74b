/* Solves L X = B in place, for many right-hand sides. */
#include "_support.h"

enum { M = 460, N = 540 };

static void solve(int m, int n, double l[M][M], double b[M][N])
{
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            for (int k = 0; k < i; k++)
                b[i][j] -= l[i][k] * b[k][j];
            b[i][j] /= l[i][i];
        }
}

int main(void)
{
    void *l = diagonally_dominant(M), *b = doubles(M * N);
    solve(M, N, l, b);
    print_checksum(b, sizeof(double) * M * N);
    return 0;
}
