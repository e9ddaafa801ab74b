/* Multiplies the last mode of a tensor by a matrix, in place, through one spare fibre. */
#include "_support.h"

enum { X = 60, Y = 66, Z = 150 };

static void transform(int nx, int ny, int nz, double t[X][Y][Z], double basis[Z][Z], double fibre[Z])
{
    for (int x = 0; x < nx; x++)
        for (int y = 0; y < ny; y++) {
            for (int z = 0; z < nz; z++) {
                fibre[z] = 0;
                for (int k = 0; k < nz; k++)
                    fibre[z] += t[x][y][k] * basis[k][z];
            }
            for (int z = 0; z < nz; z++)
                t[x][y][z] = fibre[z];
        }
}

int main(void)
{
    void *t = doubles(X * Y * Z), *basis = doubles(Z * Z), *fibre = doubles(Z);
    transform(X, Y, Z, t, basis, fibre);
    print_checksum(t, sizeof(double) * X * Y * Z);
    return 0;
}
