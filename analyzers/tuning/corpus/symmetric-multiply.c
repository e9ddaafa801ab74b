/* C += S B, for a symmetric S of which only the lower triangle is stored. */
#include "_support.h"

enum { M = 380, N = 500 };

static void multiply(int m, int n, double s[M][M], double b[M][N], double c[M][N])
{
    for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
            double sum = s[i][i] * b[i][j];
            for (int k = 0; k < i; k++) {
                sum += s[i][k] * b[k][j];
                c[k][j] += s[i][k] * b[i][j];
            }
            c[i][j] += sum;
        }
}

int main(void)
{
    void *s = doubles(M * M), *b = doubles(M * N), *c = doubles(M * N);
    multiply(M, N, s, b, c);
    print_checksum(c, sizeof(double) * M * N);
    return 0;
}
