/* Pragmas let clang reorder or contract some operations. */
#include "common.h"

__attribute__((noinline)) void rows(float *y, const float *x, long n, long m)
{
    for (long i = 0; i < n; i++) {
#pragma clang fp reassociate(on)
        float s = 0;
        for (long j = 0; j < m; j++)
            s += x[i * m + j];
        y[i] = s;
    }
}

__attribute__((noinline)) void third(float *y, const float *x, long n)
{
    for (long i = 0; i < n; i++)
        y[i] = x[i] / 3.0f;
}

__attribute__((noinline)) void fused(float *y, const float *x, long n)
{
    for (long i = 0; i < n; i++) {
#pragma clang fp contract(fast)
        float t = x[i] * x[i];
        y[i] = t - x[i];
    }
}

int main(int argc, char **argv)
{
    long n = 500L * argc, m = 100 * argc;
    float *x = malloc(n * m * 4), *y = malloc(n * 4);
    for (long i = 0; i < n * m; i++)
        x[i] = 1.0f / (i % 977 + 1);
    rows(y, x, n, m);
    printf("%lu ", hash(y, n * 4));
    third(y, x, n);
    printf("%lu ", hash(y, n * 4));
    fused(y, x, n);
    printf("%lu\n", hash(y, n * 4));
    return 0;
}
