/* flags: -ffp-contract=fast */
/* A kernel for a wider instruction set must not fuse what the user's target cannot. */
#include "common.h"

__attribute__((noinline)) void f(double *y, const double *x, long n, double a)
{
    for (long i = 0; i < n; i++) {
        double t = a * x[i];
        y[i] = t + y[i] * x[i] + x[i] * x[i];
    }
}

int main(int argc, char **argv)
{
    long n = 5000L * argc;
    double *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y);
    for (long i = 0; i < n; i++)
        x[i] = 1.0 + i / 7001.0, y[i] = -1.0 / (i + 3);
    f(y, x, n, 0.3 * argc);
    printf("%lu\n", hash(y, n * 8));
    return 0;
}
