/* The symmetric part of a matrix, (A + A') / 2. */
#include "_support.h"

enum { N = 900 };

static void symmetrize(int n, double a[N][N], double s[N][N])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            s[i][j] = 0.5 * (a[i][j] + a[j][i]);
}

int main(void)
{
    void *a = doubles(N * N), *s = doubles(N * N);
    while (another_round(60))
        symmetrize(N, a, s);
    print_checksum(s, sizeof(double) * N * N);
    return 0;
}
