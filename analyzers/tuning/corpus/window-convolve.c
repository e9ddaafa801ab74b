/* Convolves an image with a square filter whose size is known only at run time. */
#include "_support.h"

enum { H = 700, W = 760, K = 13 };

static void convolve(int h, int w, int size, float in[H][W], float filter[K][K], float out[H][W])
{
    for (int y = 0; y <= h - size; y++)
        for (int x = 0; x <= w - size; x++) {
            out[y][x] = 0;
            for (int i = 0; i < size; i++)
                for (int j = 0; j < size; j++)
                    out[y][x] += filter[i][j] * in[y + i][x + j];
        }
}

int main(void)
{
    void *in = floats(H * W), *filter = floats(K * K), *out = floats(H * W);
    convolve(H, W, K - 1 + another_round(1), in, filter, out);
    print_checksum(out, sizeof(float) * H * W);
    return 0;
}
