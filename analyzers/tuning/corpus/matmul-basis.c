/* A change of basis, C = Q A Q', through a temporary. */
#include "_support.h"

enum { M = 150, N = 570 };

static void project(int m, int n, double q[M][N], double a[N][N], double half[M][N], double c[M][M])
{
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            half[i][j] = 0;
            for (int k = 0; k < n; k++)
                half[i][j] += q[i][k] * a[k][j];
        }
    for (int i = 0; i < m; i++)
        for (int j = 0; j < m; j++) {
            c[i][j] = 0;
            for (int k = 0; k < n; k++)
                c[i][j] += half[i][k] * q[j][k];
        }
}

int main(void)
{
    void *q = doubles(M * N), *a = doubles(N * N), *half = doubles(M * N), *c = doubles(M * M);
    project(M, N, q, a, half, c);
    print_checksum(c, sizeof(double) * M * M);
    return 0;
}
