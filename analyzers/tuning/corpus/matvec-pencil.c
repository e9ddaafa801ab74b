/* y = (A - shift B) x, without forming the difference. */
#include "_support.h"

enum { N = 850 };

static void apply(int n, double shift, double a[N][N], double b[N][N], double x[N], double y[N])
{
    for (int i = 0; i < n; i++) {
        y[i] = 0;
        for (int j = 0; j < n; j++)
            y[i] += a[i][j] * x[j] - shift * b[i][j] * x[j];
    }
}

int main(void)
{
    void *a = doubles(N * N), *b = doubles(N * N), *x = doubles(N), *y = doubles(N);
    while (another_round(70))
        apply(N, 0.3, a, b, x, y);
    print_checksum(y, sizeof(double) * N);
    return 0;
}
