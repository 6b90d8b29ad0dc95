/* The loop sets errno and reads it through a table of pointers. */
#include "common.h"

KERNEL void f(double *y, int *bad, const double *x, int **status, int n)
{
    for (int i = 0; i < n; i++) {
        y[i] = log(x[i]);
        bad[i] = *status[i];
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *b = calloc(n, 4), **s = malloc(n * 8), sum = 0;
    double *x = malloc(n * 8), *y = malloc(n * 8);
    for (int i = 0; i < n; i++) {
        x[i] = i == 100 ? -1 : 2;
        s[i] = &errno;
    }
    errno = 0;
    f(y, b, x, s, n);
    printf("%lu\n", hash(b, n * 4));
}
