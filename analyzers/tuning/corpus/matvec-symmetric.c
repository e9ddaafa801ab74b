/* y = S x, for a symmetric S of which only the lower triangle is stored. */
#include "_support.h"

enum { N = 1200 };

static void multiply(int n, double s[N][N], double x[N], double y[N])
{
    for (int i = 0; i < n; i++) {
        y[i] = s[i][i] * x[i];
        for (int j = 0; j < i; j++) {
            y[i] += s[i][j] * x[j];
            y[j] += s[i][j] * x[i];
        }
    }
}

int main(void)
{
    void *s = doubles(N * N), *x = doubles(N), *y = doubles(N);
    while (another_round(80))
        multiply(N, s, x, y);
    print_checksum(y, sizeof(double) * N);
    return 0;
}
