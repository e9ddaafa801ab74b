/* The cheapest order in which to merge neighbouring runs. */
#include "_support.h"

enum { N = 760 };

static void merge(int n, int price[N][N], int best[N][N])
{
    for (int first = n - 2; first >= 0; first--)
        for (int last = first + 1; last < n; last++) {
            best[first][last] = 1 << 30;
            for (int cut = first; cut < last; cut++)
                if (best[first][cut] + best[cut + 1][last] < best[first][last])
                    best[first][last] = best[first][cut] + best[cut + 1][last];
            best[first][last] += price[first][last];
        }
}

int main(void)
{
    void *price = integers(N * N, 100), *best = integers(N * N, 100);
    merge(N, price, best);
    print_checksum(best, sizeof(int) * N * N);
    return 0;
}
