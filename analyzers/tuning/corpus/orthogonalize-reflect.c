/* QR by Householder's reflections. */
#include <math.h>

#include "_support.h"

enum { M = 480, N = 360 };

static void reflect(int m, int n, double a[M][N], double v[M])
{
    for (int c = 0; c < n; c++) {
        double squares = 0;
        for (int i = c; i < m; i++) {
            v[i] = a[i][c];
            squares += v[i] * v[i];
        }
        double length = v[c] < 0 ? -sqrt(squares) : sqrt(squares);
        v[c] += length;
        for (int j = c; j < n; j++) {
            double along = 0;
            for (int i = c; i < m; i++)
                along += v[i] * a[i][j];
            along /= length * v[c];
            for (int i = c; i < m; i++)
                a[i][j] -= along * v[i];
        }
    }
}

int main(void)
{
    void *a = doubles(M * N), *v = doubles(M);
    reflect(M, N, a, v);
    print_checksum(a, sizeof(double) * M * N);
    return 0;
}
