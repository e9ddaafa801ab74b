/* Adds U V' + V U' to the lower triangle of S, a column of U and V at a time. */
#include "_support.h"

enum { N = 420, P = 500 };

static void update(int n, int p, double u[N][P], double v[N][P], double s[N][N])
{
    for (int i = 0; i < n; i++)
        for (int k = 0; k < p; k++)
            for (int j = 0; j <= i; j++)
                s[i][j] += u[i][k] * v[j][k] + v[i][k] * u[j][k];
}

int main(void)
{
    void *u = doubles(N * P), *v = doubles(N * P), *s = doubles(N * N);
    update(N, P, u, v, s);
    print_checksum(s, sizeof(double) * N * N);
    return 0;
}
