/* flags: -std=c99 */
/* A function of the program's has the name of a Bessel function. */
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long hash(const void *p, size_t n)
{
    unsigned long h = 5381;
    while (n--)
        h = h * 33 + ((const unsigned char *)p)[n];
    return h;
}

long calls;

static double counted(double x)
{
    calls++;
    return x + 1;
}

double y1(double) __attribute__((alias("counted")));

int main(int argc, char **argv)
{
    long n = 500000L * argc;
    double *a = calloc(n, sizeof *a);
    for (long i = 0; i < n; i++)
        a[i] = y1(i) + calls;
    printf("%ld %lu\n", calls, hash(a, n * sizeof *a));
    return 0;
}
