/* Sums over every rectangle that starts at the corner: along rows, then down columns. */
#include "_support.h"

enum { H = 1000, W = 1100 };

static void integrate(int h, int w, int image[H][W], int sum[H][W])
{
    for (int y = 0; y < h; y++) {
        sum[y][0] = image[y][0];
        for (int x = 1; x < w; x++)
            sum[y][x] = sum[y][x - 1] + image[y][x];
    }
    for (int x = 0; x < w; x++)
        for (int y = 1; y < h; y++)
            sum[y][x] += sum[y - 1][x];
}

int main(void)
{
    void *image = integers(H * W, 255), *sum = integers(H * W, 1);
    while (another_round(26))
        integrate(H, W, image, sum);
    print_checksum(sum, sizeof(int) * H * W);
    return 0;
}
