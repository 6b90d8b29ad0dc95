/* The loop sets errno and reads it through a pointer. */
#include "common.h"

KERNEL void f(double *y, int *bad, const double *x, int *err, int n)
{
    for (int i = 0; i < n; i++) {
        y[i] = log(x[i]);
        bad[i] = *err;
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *b = calloc(n, 4);
    double *x = malloc(n * 8), *y = malloc(n * 8);
    for (int i = 0; i < n; i++)
        x[i] = i == 100 ? -1 : 2;
    errno = 0;
    f(y, b, x, &errno, n);
    printf("%d %d\n", b[0], b[n - 1]);
}
