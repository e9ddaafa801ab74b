/* Slides a patch over an image, summing absolute differences. */
#include <stdlib.h>

#include "_support.h"

enum { H = 360, W = 400, K = 44 };

static void match(int h, int w, int size, int image[H][W], int patch[K][K], int score[H][W])
{
    for (int y = 0; y <= h - size; y++)
        for (int x = 0; x <= w - size; x++) {
            int sum = 0;
            for (int i = 0; i < size; i++)
                for (int j = 0; j < size; j++)
                    sum += abs(image[y + i][x + j] - patch[i][j]);
            score[y][x] = sum;
        }
}

int main(void)
{
    void *image = integers(H * W, 255), *patch = integers(K * K, 255), *score = integers(H * W, 1);
    match(H, W, K, image, patch, score);
    print_checksum(score, sizeof(int) * H * W);
    return 0;
}
