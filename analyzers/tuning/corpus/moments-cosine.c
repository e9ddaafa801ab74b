/* Scales the columns of a table to unit length, then finds the cosine of each pair. */
#include <math.h>

#include "_support.h"

enum { ROWS = 580, COLUMNS = 460 };

static void compare(int rows, int columns, double x[ROWS][COLUMNS], double length[COLUMNS],
                    double cosine[COLUMNS][COLUMNS])
{
    for (int a = 0; a < columns; a++) {
        length[a] = 0;
        for (int r = 0; r < rows; r++)
            length[a] += x[r][a] * x[r][a];
        length[a] = sqrt(length[a]);
    }
    for (int r = 0; r < rows; r++)
        for (int a = 0; a < columns; a++)
            x[r][a] /= length[a];
    for (int a = 0; a < columns; a++)
        for (int b = a + 1; b < columns; b++) {
            cosine[a][b] = 0;
            for (int r = 0; r < rows; r++)
                cosine[a][b] += x[r][a] * x[r][b];
        }
}

int main(void)
{
    void *x = doubles(ROWS * COLUMNS), *length = doubles(COLUMNS), *cosine = doubles(COLUMNS * COLUMNS);
    compare(ROWS, COLUMNS, x, length, cosine);
    print_checksum(cosine, sizeof(double) * COLUMNS * COLUMNS);
    return 0;
}
