/* A pragma forces the vectorisation of a float sum that is in a callee. */
#include "common.h"

static inline void add(float *s, const float *x, long j)
{
    *s += x[j];
}

int main(int argc, char **argv)
{
    long n = 500L * argc, m = 100 * argc;
    float *x = malloc(n * m * 4), *y = malloc(n * 4);
    for (long i = 0; i < n * m; i++)
        x[i] = 1.0f / (i % 977 + 1);
    for (long i = 0; i < n; i++) {
        float s = 0;
#pragma clang loop vectorize(enable)
        for (long j = 0; j < m; j++)
            add(&s, x, i * m + j);
        y[i] = s;
    }
    printf("%lu\n", hash(y, n * 4));
    return 0;
}
