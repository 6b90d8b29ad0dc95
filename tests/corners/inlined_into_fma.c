/* A loop is inlined into, or cloned for, a target that fuses multiply and add. */
#include "common.h"

static inline __attribute__((always_inline)) void body(double *y, const double *x, long n, double a)
{
    for (long i = 0; i < n; i++)
        y[i] += a * x[i];
}

__attribute__((target("avx2,fma"), noinline)) void fast(double *y, const double *x, long n, double a)
{
    body(y, x, n, a);
}

__attribute__((target_clones("arch=x86-64-v3", "default"))) void cloned(double *y, const double *x, long n, double a)
{
    for (long i = 0; i < n; i++)
        y[i] += a * x[i];
}

int main(int argc, char **argv)
{
    long n = 5000L * argc;
    double *x = malloc(n * sizeof *x), *y = malloc(n * sizeof *y), *z = malloc(n * sizeof *z);
    for (long i = 0; i < n; i++)
        x[i] = 1.0 + i / 7001.0, z[i] = y[i] = -1.0 / (i + 3);
    if (__builtin_cpu_supports("fma"))
        fast(y, x, n, 0.3 * argc);
    cloned(z, x, n, 0.3 * argc);
    printf("%lu %lu\n", hash(y, n * 8), hash(z, n * 8));
    return 0;
}
