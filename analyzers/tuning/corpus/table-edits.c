/* The edit distance between two sequences. */
#include "_support.h"

enum { M = 1400, N = 1500 };

static void align(int m, int n, int a[M], int b[N], int cost[M][N])
{
    for (int i = 1; i < m; i++)
        for (int j = 1; j < n; j++) {
            int change = cost[i - 1][j - 1] + (a[i] != b[j]);
            int gap = 1 + (cost[i - 1][j] < cost[i][j - 1] ? cost[i - 1][j] : cost[i][j - 1]);
            cost[i][j] = change < gap ? change : gap;
        }
}

int main(void)
{
    void *a = integers(M, 4), *b = integers(N, 4), *cost = integers(M * N, 9);
    while (another_round(16))
        align(M, N, a, b, cost);
    print_checksum(cost, sizeof(int) * M * N);
    return 0;
}
