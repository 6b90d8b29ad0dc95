/* fmin over zeros of both signs, with the running minimum on either side. */
#include "common.h"

KERNEL double f(const double *a, int n)
{
    double m = 1;
    for (int i = 0; i < n; i++)
        m = fmin(m, a[i]);
    return m;
}

KERNEL double g(const double *a, int n)
{
    double m = 1;
    for (int i = 0; i < n; i++)
        m = fmin(a[i], m);
    return m;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc;
    double *a = malloc(n * 8);
    for (int i = 0; i < n; i++)
        a[i] = i < 100 ? 0.0 : -0.0;
    printf("%g %g\n", f(a, n), g(a, n));
}
