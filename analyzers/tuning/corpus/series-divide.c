/* Divides two power series, and multiplies back. */
#include "_support.h"

enum { N = 9000 };

static void divide(int n, double top[N], double bottom[N], double quotient[N], double check[N])
{
    for (int i = 0; i < n; i++) {
        double rest = top[i];
        for (int k = 0; k < i; k++)
            rest -= quotient[k] * bottom[i - k];
        quotient[i] = rest / (bottom[0] + n);
        check[i] = 0;
        for (int k = 0; k <= i; k++)
            check[i] += quotient[k] * bottom[i - k];
    }
}

int main(void)
{
    void *top = doubles(N), *bottom = doubles(N), *quotient = doubles(N), *check = doubles(N);
    divide(N, top, bottom, quotient, check);
    print_checksum(check, sizeof(double) * N);
    return 0;
}
