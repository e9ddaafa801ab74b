/* The counts that a naive Bayes classifier learns from. */
#include "_support.h"

enum { ROWS = 9000, FEATURES = 100, CLASSES = 8, LEVELS = 16 };

static void count(int rows, int features, int x[ROWS][FEATURES], int label[ROWS],
                  int seen[CLASSES][FEATURES][LEVELS])
{
    for (int r = 0; r < rows; r++)
        for (int f = 0; f < features; f++)
            seen[label[r]][f][x[r][f]]++;
}

int main(void)
{
    void *x = integers(ROWS * FEATURES, LEVELS - 1), *label = integers(ROWS, CLASSES - 1);
    void *seen = integers(CLASSES * FEATURES * LEVELS, 1);
    while (another_round(90))
        count(ROWS, FEATURES, x, label, seen);
    print_checksum(seen, sizeof(int) * CLASSES * FEATURES * LEVELS);
    return 0;
}
