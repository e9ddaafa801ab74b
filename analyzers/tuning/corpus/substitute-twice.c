/* Solves L U x = b from the factors: forward, then back. */
#include "_support.h"

enum { N = 1100 };

static void substitute(int n, double lu[N][N], double b[N], double x[N])
{
    for (int i = 0; i < n; i++) {
        x[i] = b[i];
        for (int j = 0; j < i; j++)
            x[i] -= lu[i][j] * x[j];
        x[i] /= lu[i][i];
    }
    for (int i = n - 1; i >= 0; i--)
        for (int j = i + 1; j < n; j++)
            x[i] -= lu[i][j] * x[j] / n;
}

int main(void)
{
    void *lu = diagonally_dominant(N), *b = doubles(N), *x = doubles(N);
    while (another_round(40))
        substitute(N, lu, b, x);
    print_checksum(x, sizeof(double) * N);
    return 0;
}
