/* Measures formulas against the C library's long double functions. test_maths.py writes the table.
 * For each it prints the largest error in units of the last place, how many easy arguments it gave up on,
 * and for how many it should have given up, since the library sets errno or has no finite result. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "programs/operands.h"

struct function {
    const char *name;
    int width;
    int (*formula)(double x, double y, long double *result); /* false if it gave up */
    long double (*library)(double x, double y), (*precise)(long double x, long double y);
    double low[2], high[2]; /* of the easy arguments */
    int error_grows;        /* with the second argument */
};

extern const struct function functions[];

static double between(double low, double high)
{
    double x = low + (high - low) * (double)(random_bits() >> 11) * 0x1p-53;
    double near = random_in(0, 3) ? ldexp(x, -random_in(0, 30)) : round(x * 0.6366) * M_PI_2;
    return random_in(0, 1) && near >= low && near <= high ? near : x;
}

static double units(const struct function *f, long double got, long double wanted)
{
    int places = f->width == 32 ? 23 : 52, least = f->width == 32 ? -126 : -1022;
    int exponent = wanted == 0 || ilogbl(wanted) < least ? least : ilogbl(wanted);
    return isfinite(got) ? (double)(fabsl(got - wanted) / ldexpl(1, exponent - places)) : INFINITY;
}

int main(int argc, char **argv)
{
    for (const struct function *f = functions; f->name; f++) {
        double worst = 0;
        long declined = 0, missed = 0;
        for (long i = 0; i < atol(argv[1]); i++) {
            int easy = i % 2;
            uint64_t bits[3];
            random_operands(f->width, bits);
            double x[2];
            for (int k = 0; k < 2; k++) {
                x[k] = easy ? between(f->low[k], f->high[k]) : f->width == 32 ? as_float(bits[k]) : as_double(bits[k]);
                x[k] = f->width == 32 ? (float)x[k] : x[k];
            }
            long double got = 0;
            if (!f->formula(x[0], x[1], &got)) {
                declined += easy;
                continue;
            }
            errno = 0;
            long double usual = f->library(x[0], x[1]);
            missed += errno || !isfinite(usual);
            double error = units(f, got, f->precise(x[0], x[1]));
            worst = fmax(worst, f->error_grows ? error / (1 + fabs(x[1])) : error);
        }
        printf("%s %g %ld %ld\n", f->name, worst, declined, missed);
    }
    return 0;
}
