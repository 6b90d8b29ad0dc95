/* A static that is never written must stay a constant for the sequential code. */
#include "common.h"

static double scaled(float *y, long n, float k)
{
    for (long i = 0; i < n; i++)
        y[i] = i;
    for (long i = 0; i < n; i++)
        y[i] += 1;
    return tanhf(k);
}

static double exponent = 2;

int main(int argc, char **argv)
{
    long n = 50000L * argc;
    float *y = malloc(n * 4);
    double *x = malloc(n * 8), s = 0;
    printf("%a %a ", scaled(y, n, 0.3f), scaled(y, n + 0, 0.6f));
    for (long i = 0; i < n; i++)
        x[i] = exponent * i / 7001.0;
    unsigned long h = 0;
    for (long i = 0; i < n; i++) {
        double p = pow(x[i], exponent);
        h = h * 33 + hash(&p, 8);
    }
    printf("%lu\n", h);
    return 0;
}
