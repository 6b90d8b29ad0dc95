/* clang rewrites pow with a literal operand, and so must a kernel. */
#include "common.h"

int main(int argc, char **argv)
{
    long n = 50000L * argc;
    double *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y);
    float *f = malloc(n * 4);
    for (long i = 0; i < n; i++)
        x[i] = 1.0 + i / 7001.0;
    for (long i = 0; i < n; i++)
        y[i] = pow(x[i], 2);
    printf("%lu ", hash(y, n * 8));
    for (long i = 0; i < n; i++)
        y[i] = pow(x[i], -1);
    printf("%lu ", hash(y, n * 8));
    for (long i = 0; i < n; i++)
        y[i] = pow(x[i], 0.5);
    printf("%lu ", hash(y, n * 8));
    for (long i = 0; i < n; i++)
        y[i] = pow(10, x[i]);
    printf("%lu ", hash(y, n * 8));
    for (long i = 0; i < n; i++)
        y[i] = pow(8, x[i]);
    printf("%lu ", hash(y, n * 8));
    for (long i = 0; i < n; i++)
        f[i] = pow((float)x[i], 2);
    printf("%lu\n", hash(f, n * 4));
    return 0;
}
