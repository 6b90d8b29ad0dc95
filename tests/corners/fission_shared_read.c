/* Both parts of a split loop make one load, and the ordered part writes its bytes. */
#include "common.h"

KERNEL void f(double *acc, const double *x, double *out, int n)
{
    for (int i = 1; i < n; i++) {
        double v = x[i];
        acc[i] = acc[i - 1] + v;
        out[i] = v * v / (v + 2) / (v + 3) / (v + 4);
    }
}

KERNEL void g(double *acc, const double *x, double *out, int n)
{
    for (int i = 1; i < n; i++) {
        double v = x[i], s = acc[i - 1] + v;
        acc[i] = s;
        out[i] =
            s * v / (s + 2) / (v + 3) / (s + 4) / (v + 5) / (s + 6) / (v + 7) / (s + 8) / (v + 9) / (s + 10) / (s + 11);
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc;
    double *a = malloc(n * 8), *o = calloc(n, 8);
    for (int i = 0; i < n; i++)
        a[i] = i % 5;
    f(a, a, o, n);
    printf("%lu\n", hash(o, n * 8));
    g(a, a, o, n);
    printf("%lu\n", hash(o, n * 8));
}
