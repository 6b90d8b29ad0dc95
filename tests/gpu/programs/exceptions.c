/* What a device cannot do, the CPU must: raise a flag, set errno, or read at an odd address. */
#include <errno.h>
#include <fenv.h>
#include <math.h>

#include "check.h"

APART void overflow_in_a_comparison(int *out, const float *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: redone */
        out[i] = in[i] * in[i] > 4;
}

APART void overflow_in_a_divisor(float *out, const float *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: redone */
        out[i] = 1 / (in[i] * in[i]);
}

APART void overflow_that_is_overwritten(float *out, const float *in, int n, int steps)
{
    for (int i = 0; i < n; i++) { /* expect: redone */
        float x = in[i];
        for (int k = 0; k < steps; k++)
            x = k == 2 ? 1 : x * x;
        out[i] = x;
    }
}

APART void unused_root(float *out, const float *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: redone */
        (void)sqrtf(100 - in[i]);
        out[i] = in[i];
    }
}

APART void infinite_start(float *out, const float *in, int n, int steps)
{
    for (int i = 0; i < n - steps; i++) { /* expect: device */
        float least = INFINITY;
        for (int k = 0; k < steps; k++)
            if (in[i + k] + 1 < least)
                least = in[i + k] + 1;
        out[i] = i % 2 ? least : -INFINITY;
    }
}

APART void odd_addresses(int *out, const char *bytes, const int *at, int n)
{
    for (int i = 0; i < n; i++) /* expect: redone */
        memcpy(&out[i], bytes + 4 * at[i], 4);
}

static void report(const char *name, const void *out, int n)
{
    printf("%d %d ", fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO), errno);
    show(name, out, 4 * n);
    feclearexcept(FE_ALL_EXCEPT), errno = 0;
}

int main(void)
{
    int n = 900, *numbers = fenced(sizeof(int) * n);
    float *in = random_floats(n), *out = fenced(sizeof(float) * n);
    in[700] = 1e30f;
    report("start", out, n);
    overflow_in_a_comparison(numbers, in, n), report("comparison", numbers, n);
    overflow_in_a_divisor(out, in, n), report("divisor", out, n);
    overflow_that_is_overwritten(out, in, n, 5), report("overwritten", out, n);
    unused_root(out, in, n), report("root", out, n);
    infinite_start(out, in, n, 5), report("infinite", out, n);
    odd_addresses(numbers, (char *)in + 1, random_ints(n, n - 1), n), report("odd", numbers, n);
    return 0;
}
