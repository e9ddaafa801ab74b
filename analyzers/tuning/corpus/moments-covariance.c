/* The covariance of the columns of a table. */
#include "_support.h"

enum { ROWS = 620, COLUMNS = 420 };

static void covary(int rows, int columns, double x[ROWS][COLUMNS], double centre[COLUMNS],
                   double c[COLUMNS][COLUMNS])
{
    for (int a = 0; a < columns; a++) {
        centre[a] = 0;
        for (int r = 0; r < rows; r++)
            centre[a] += x[r][a] / rows;
    }
    for (int a = 0; a < columns; a++)
        for (int b = 0; b <= a; b++) {
            c[a][b] = 0;
            for (int r = 0; r < rows; r++)
                c[a][b] += (x[r][a] - centre[a]) * (x[r][b] - centre[b]);
            c[a][b] /= rows - 1;
            c[b][a] = c[a][b];
        }
}

int main(void)
{
    void *x = doubles(ROWS * COLUMNS), *centre = doubles(COLUMNS), *c = doubles(COLUMNS * COLUMNS);
    covary(ROWS, COLUMNS, x, centre, c);
    print_checksum(c, sizeof(double) * COLUMNS * COLUMNS);
    return 0;
}
