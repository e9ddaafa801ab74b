/* The assignment step of k-means. */
#include "_support.h"

enum { POINTS = 12000, CENTRES = 150, D = 60 };

static void assign(int points, int centres, int d, double x[POINTS][D], double centre[CENTRES][D],
                   int label[POINTS])
{
    for (int p = 0; p < points; p++) {
        double least = 1e300;
        for (int c = 0; c < centres; c++) {
            double distance = 0;
            for (int k = 0; k < d; k++)
                distance += (x[p][k] - centre[c][k]) * (x[p][k] - centre[c][k]);
            if (distance < least) {
                least = distance;
                label[p] = c;
            }
        }
    }
}

int main(void)
{
    void *x = doubles(POINTS * D), *centre = doubles(CENTRES * D), *label = integers(POINTS, 1);
    assign(POINTS, CENTRES, D, x, centre, label);
    print_checksum(label, sizeof(int) * POINTS);
    return 0;
}
