/* An inner loop's bound is in a scratch array that the inner loop changes. */
#include "common.h"

KERNEL void f(int *out, int *t, int n)
{
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 4; j++)
            t[j] = 10 + (i + j) % 7;
        int k;
        for (k = 0; k < t[i & 3]; k++)
            t[i & 3]--;
        out[i] = k;
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(n, 4), *t = calloc(4, 4);
    f(a, t, n);
    printf("%lu\n", hash(a, n * 4));
}
