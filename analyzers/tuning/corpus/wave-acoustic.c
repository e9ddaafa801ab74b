/* Sound in two dimensions: pressure and velocity on a staggered grid. */
#include "_support.h"

enum { H = 540, W = 620, STEPS = 150 };

static void propagate(int steps, int h, int w, double p[H][W], double vx[H][W], double vy[H][W])
{
    for (int t = 0; t < steps; t++) {
        for (int y = 0; y < h; y++)
            for (int x = 0; x < w - 1; x++)
                vx[y][x] -= 0.4 * (p[y][x + 1] - p[y][x]);
        for (int y = 0; y < h - 1; y++)
            for (int x = 0; x < w; x++)
                vy[y][x] -= 0.4 * (p[y + 1][x] - p[y][x]);
        for (int y = 1; y < h; y++)
            for (int x = 1; x < w; x++)
                p[y][x] -= 0.4 * (vx[y][x] - vx[y][x - 1] + vy[y][x] - vy[y - 1][x]);
    }
}

int main(void)
{
    void *p = doubles(H * W), *vx = doubles(H * W), *vy = doubles(H * W);
    propagate(STEPS, H, W, p, vx, vy);
    print_checksum(p, sizeof(double) * H * W);
    return 0;
}
