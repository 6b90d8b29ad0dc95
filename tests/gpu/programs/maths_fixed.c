/* Functions whose results IEEE 754 fixes need no -fxcc-math=fast. */
#include <complex.h>
#include <errno.h>
#include <math.h>

#include "check.h"

enum { N = 1000 };

static float floats[N][3];
static double doubles[N][3];
static long longs[N][2];
static double complex products[N];

APART void easy(const float *x)
{
    for (int i = 0; i < N; i++) { /* expect: device */
        float f = 512 * (x[i] - 3);
        floats[i][0] = fmodf(f, x[i] / 7), floats[i][1] = ldexpf(f, i % 80 - 40), floats[i][2] = fdimf(f, x[i]);
        doubles[i][0] = fmod(f * 1e9, x[i] / 7.0), doubles[i][1] = ldexp(f, i - 500), doubles[i][2] = logb(x[i]);
        longs[i][0] = lrintf(f), longs[i][1] = lround(f);
    }
}

APART void squares(const float *x)
{
    for (int i = 0; i < N; i++) /* expect: device */
        products[i] = (x[i] + 0.1 * I) * (0.3 + x[i] * I);
}

APART void by_zero(float *x)
{
    for (int i = 0; i < N; i++) /* expect: redone */
        x[i] = isnan(fmodf(x[i], i - N / 2));
}

int main(void)
{
    float *x = random_floats(N);
    easy(x), squares(x), by_zero(x);
    printf("%d\n", errno == EDOM);
    show("floats", floats, sizeof floats), show("doubles", doubles, sizeof doubles), show("longs", longs, sizeof longs);
    show("products", products, sizeof products), show("by zero", x, N * sizeof *x);
    return 0;
}
