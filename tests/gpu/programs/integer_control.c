/* Jumps out of several loops at once, and constants that a shader compiler would reject where C does not. */
#include <limits.h>

#include "../../cases/check.h"

enum { N = 600 };

static NOINLINE void far_jumps(unsigned *out, const unsigned *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        unsigned x = in[i];
        for (int a = 0; a < 5; a++) {
            for (int b = 0; b < 4; b++) {
                while (x % 3) {
                    x = x / 2 + x % 2 * 3 * (x > 9);
                    if (x % 37 == 1)
                        goto next_a;
                    if (x % 101 == 2)
                        goto done;
                }
                switch (x % 5) {
                case 0:
                    x += in[i];
                    continue;
                case 1:
                    x ^= 0x55;
                    break;
                case 2:
                    goto next_a;
                }
                x = x * 7 + b;
            }
            x += 1000;
        next_a:
            x += a;
        }
        x = ~x;
    done:
        out[i] = x;
    }
}

static NOINLINE void constants(long *out, const int *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        int nothing = 0, wide = 40, x = in[i];
        unsigned all = UINT_MAX;
        out[i] = (x > INT_MIN) + (x * 4000000000L > LONG_MIN) + (all + all) * all + x / INT_MIN + x * 3L % LONG_MIN;
        if (x > 5000)
            out[i] = x / nothing + x % nothing + (x << wide);
    }
}

int main(void)
{
    unsigned *jumped = zeros(N, sizeof *jumped);
    long *folded = zeros(N, sizeof *folded);
    far_jumps(jumped, words(N, 1), N);
    constants(folded, ints(N, 2), N);
    SHOW(jumped, N);
    SHOW(folded, N);
    return 0;
}
