/* clang folds a float function of a constant in double precision. */
#include "common.h"

#define TRY(f, c)                                                                                                      \
    {                                                                                                                  \
        float k = c;                                                                                                   \
        for (long i = 0; i < n; i++)                                                                                   \
            y[i] = f(k) * (float)i;                                                                                    \
        printf("%a ", y[1]);                                                                                           \
    }

int main(int argc, char **argv)
{
    long n = 5000L * argc;
    float *y = malloc(n * sizeof *y);
    TRY(sinhf, 0.7f)
    TRY(sinhf, 0.2f) TRY(tanhf, 0.3f) TRY(tanhf, 0.6f) TRY(log10f, 0.75f) TRY(coshf, 0.9f) TRY(sinf, 0x1.0c05ccp-1f)
        puts("");
    return 0;
}
