/* Functions of complex doubles, one of which overflows in a single iteration. */
#include <complex.h>

#include "common.h"

KERNEL void turn(double complex *z, double *size, int n)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        size[i] = cabs(z[i]) + carg(z[i]);
        z[i] = cexp(z[i]) + cpow(csqrt(z[i]), clog(z[i])) + csin(z[i]) - ccos(z[i]);
    }
}

int main(int argc, char **argv)
{
    int n = 3000 * argc;
    double complex *z = malloc(n * sizeof *z);
    double *size = malloc(n * sizeof *size);
    for (int i = 0; i < n; i++)
        z[i] = (i % 17 + 1) / 7.0 + (i % 5 - 2) * I;
    z[n / 3] = 1.5e308 + 1.5e308 * I;
    errno = 0;
    turn(z, size, n);
    printf("%d\n", errno);
    z[n / 3] = 0;
    printf("%lu %lu\n", hash(z, n * sizeof *z), hash(size, n * sizeof *size));
}
