/* The squared distance between each point of one set and each of another. */
#include "_support.h"

enum { M = 560, N = 600, D = 230 };

static void measure(int m, int n, int d, float a[M][D], float b[N][D], float distance[M][N])
{
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            distance[i][j] = 0;
            for (int k = 0; k < d; k++)
                distance[i][j] += (a[i][k] - b[j][k]) * (a[i][k] - b[j][k]);
        }
}

int main(void)
{
    void *a = floats(M * D), *b = floats(N * D), *distance = floats(M * N);
    measure(M, N, D, a, b, distance);
    print_checksum(distance, sizeof(float) * M * N);
    return 0;
}
