/* Exponential smoothing of an image: right, left and down. */
#include "_support.h"

enum { H = 900, W = 1100 };

static void smooth(int h, int w, float keep, float in[H][W], float out[H][W])
{
    for (int y = 0; y < h; y++) {
        float level = 0;
        for (int x = 0; x < w; x++) {
            level = keep * level + (1 - keep) * in[y][x];
            out[y][x] = level;
        }
    }
    for (int y = 0; y < h; y++)
        for (int x = w - 2; x >= 0; x--)
            out[y][x] = keep * out[y][x + 1] + (1 - keep) * out[y][x];
    for (int x = 0; x < w; x++)
        for (int y = 1; y < h; y++)
            out[y][x] = keep * out[y - 1][x] + (1 - keep) * out[y][x];
}

int main(void)
{
    void *in = floats(H * W), *out = floats(H * W);
    while (another_round(10))
        smooth(H, W, 0.8f, in, out);
    print_checksum(out, sizeof(float) * H * W);
    return 0;
}
