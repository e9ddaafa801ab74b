/* All shortest paths, letting one more vertex lie between at each step. */
#include "_support.h"

enum { N = 500 };

static void shorten(int n, int d[N][N])
{
    for (int via = 0; via < n; via++)
        for (int from = 0; from < n; from++)
            for (int to = 0; to < n; to++) {
                int detour = d[from][via] + d[via][to];
                d[from][to] = detour < d[from][to] ? detour : d[from][to];
            }
}

int main(void)
{
    void *d = integers(N * N, 1000);
    shorten(N, d);
    print_checksum(d, sizeof(int) * N * N);
    return 0;
}
