/* C = keep C + gain A B, adding multiples of the rows of B. */
#include "_support.h"

enum { M = 360, N = 780, P = 740 };

static void blend(int m, int n, int p, double keep, double gain, double a[M][P], double b[P][N],
                  double c[M][N])
{
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++)
            c[i][j] *= keep;
        for (int k = 0; k < p; k++)
            for (int j = 0; j < n; j++)
                c[i][j] += gain * a[i][k] * b[k][j];
    }
}

int main(void)
{
    void *a = doubles(M * P), *b = doubles(P * N), *c = doubles(M * N);
    blend(M, N, P, 0.9, 0.3, a, b, c);
    print_checksum(c, sizeof(double) * M * N);
    return 0;
}
