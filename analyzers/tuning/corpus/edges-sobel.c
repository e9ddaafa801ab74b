/* Sobel's gradient, then a threshold. */
#include <math.h>

#include "_support.h"

enum { H = 800, W = 1000 };

static void edges(int h, int w, float in[H][W], float strength[H][W], float out[H][W])
{
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++) {
            float across = in[y - 1][x + 1] - in[y - 1][x - 1] + 2 * (in[y][x + 1] - in[y][x - 1]) +
                           in[y + 1][x + 1] - in[y + 1][x - 1];
            float down = in[y + 1][x - 1] - in[y - 1][x - 1] + 2 * (in[y + 1][x] - in[y - 1][x]) +
                         in[y + 1][x + 1] - in[y - 1][x + 1];
            strength[y][x] = fabsf(across) + fabsf(down);
        }
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++)
            out[y][x] = strength[y][x] > 1.5f ? strength[y][x] : 0;
}

int main(void)
{
    void *in = floats(H * W), *strength = floats(H * W), *out = floats(H * W);
    while (another_round(90))
        edges(H, W, in, strength, out);
    print_checksum(out, sizeof(float) * H * W);
    return 0;
}
