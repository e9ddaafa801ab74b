/* The lower triangle of A A'. */
#include "_support.h"

enum { N = 520, P = 600 };

static void gram(int n, int p, double a[N][P], double g[N][N])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            double sum = 0;
            for (int k = 0; k < p; k++)
                sum += a[i][k] * a[j][k];
            g[i][j] = sum;
        }
}

int main(void)
{
    void *a = doubles(N * P), *g = doubles(N * N);
    gram(N, P, a, g);
    print_checksum(g, sizeof(double) * N * N);
    return 0;
}
