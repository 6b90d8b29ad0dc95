/* flags: -fxcc-math=fast */
/* The maths library on a device comes close to the C library's, and leaves errors to the CPU. */
#include <complex.h>
#include <errno.h>
#include <math.h>

#include "check.h"

enum { N = 1000, ROWS = 12 };

/* x is in [1, 5). */
#define FORMULAS(F, r, x)                                                                                              \
    r[0] = exp##F(30 * x - 100), r[1] = log##F(x / 4), r[2] = pow##F(x, x - 3), r[3] = sin##F(19000 * x),              \
    r[4] = cos##F(-x), r[5] = tanh##F(x - 3), r[6] = atan2##F(x - 2, x - 4), r[7] = erf##F(x - 3),                     \
    r[8] = cbrt##F(x - 3), r[9] = log1p##F(x / 4096), r[10] = round##F(8 * x) + fmin##F(x, 2), r[11] = hypot##F(x, 3)

static float floats[N][ROWS];
static double doubles[N][ROWS];

APART void in_floats(const float *x)
{
    for (int i = 0; i < N; i++) /* expect: device */
        FORMULAS(f, floats[i], x[i]);
}

APART void in_doubles(const float *x)
{
    for (int i = 0; i < N; i++) /* expect: device */
        FORMULAS(, doubles[i], (double)x[i]);
}

APART void in_the_plane(double complex *restrict z, const float *restrict x)
{
    for (int i = 0; i < N; i++) { /* expect: device */
        double complex w = x[i] + (2.0 - x[i]) * I;
        z[i] = cexp(w) / (cabs(w) + carg(w) * I);
    }
}

APART void with_an_error(float *x)
{
    for (int i = 0; i < N; i++) /* expect: redone */
        x[i] = logf(x[i]);
}

int main(void)
{
    static double complex z[N];
    float *x = random_floats(N);
    in_floats(x), in_doubles(x), in_the_plane(z, x);
    for (volatile int i = 0; i < N; i++) {
        float f[ROWS];
        double d[ROWS];
        FORMULAS(f, f, x[i]), FORMULAS(, d, (double)x[i]);
        for (volatile int row = 0; row < ROWS; row++) {
            if (!(fabsf(floats[i][row] - f[row]) <= 1e-6f * fabsf(f[row])))
                printf("row %d of %a: %a, not %a\n", row, x[i], floats[i][row], f[row]);
            if (!(fabs(doubles[i][row] - d[row]) <= 2e-15 * fabs(d[row])))
                printf("row %d of %a: %a, not %a\n", row, x[i], doubles[i][row], d[row]);
        }
        double complex w = x[i] + (2.0 - x[i]) * I, wanted = cexp(w) / (cabs(w) + carg(w) * I);
        if (!(cabs(z[i] - wanted) <= 4e-15 * cabs(wanted)))
            printf("complex at %a\n", x[i]);
    }
    x[N / 2] = -1, errno = 0;
    with_an_error(x);
    printf("%d %d\n", errno == EDOM, isnan(x[N / 2]) != 0);
    return 0;
}
