/* flags: -fxcc-workers=cpu */
/* The inspector does the work of these loops into a buffer. In place, it must leave memory as it found it;
   and the exception flags of work that it has done must stay raised. */
#include <fenv.h>
#include <stdio.h>

enum { N = 3000, BANDS = 5 };
static int start[N + 1], column[N * BANDS];
static double value[N * BANDS], x[2 * N], y[N], z[N];

__attribute__((noinline)) static void product(double *out, const double *in, const int *row, const int *at, int n)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        double sum = 0;
        for (int k = row[i]; k < row[i + 1]; k++)
            sum += value[k] / in[at[k]];
        out[i] = sum;
    }
}

__attribute__((noinline)) static void update(double *out, double *copy, const double *in, const int *at, int n)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        out[i] *= 0.5;
        copy[i] = 1;
        for (int k = start[i]; k < start[i + 1]; k++)
            out[i] += in[at[k]];
    }
}

static void show(void)
{
    double total = 0;
    for (int i = 0; i < N; i++)
        total = total * 0.99 + x[i] + 2 * x[N + i] + 3 * y[i] + 5 * z[i];
    printf("%a\n", total);
}

int main(void)
{
    for (int i = 0, k = 0; i < N; i++) {
        x[i] = x[N + i] = 1 + i % 7;
        for (int band = 0; band < i % (BANDS + 1); band++, k++)
            column[k] = (i + 37 * band) % N, value[k] = 1 + band;
        start[i + 1] = k;
    }
    product(y, x, start, column, N), show();
    product(x + N - 1, x, start, column, N), show(); /* only the last element that is read is written */
    product(x + N, x, start, column, N), show();
    update(y, z, x, column, N), show();
    update(y, y, x, column, N), show();
    update(x, z, x, column, N), show();
    for (int i = 0; i < N; i++)
        x[i] = i != N / 2 + 1;
    feclearexcept(FE_ALL_EXCEPT);
    product(y, x, start, column, N);
    printf("%d\n", fetestexcept(FE_DIVBYZERO) != 0);
}
