/* Loop nests with known shapes, and a program whose time goes to `down_columns`. */
#include <stdio.h>
#include <stdlib.h>

#ifndef N
#define N 300
#endif

static void along_rows(int n, double a[N][N], double sums[N])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            a[i][j] = (a[i][j] + sums[i] + j) / 3;
}

static void down_columns(int n, double a[N][N], double c[N][N])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++)
                c[i][j] -= a[i][k] * a[k][j];
}

void flat_columns(int n, double *a)
{
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            a[i * n + j] = i;
}

void variable_columns(int n, double a[n][n])
{
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++)
            a[i][j] = i;
}

void choose_größe(int which)
{
    switch (which) {
    case 1: puts("one"); break;
    case 20: putchar('2'); break;
    case 300: abort();
    }
}

int main(void)
{
    double (*a)[N] = calloc(N, sizeof *a), (*c)[N] = calloc(N, sizeof *c);
    along_rows(N, a, c[0]);
    down_columns(N, a, c);
    fprintf(stderr, "%.17g\n", c[N / 2][N / 3]);
    return 0;
}
