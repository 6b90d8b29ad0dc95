/* A scratch array is filled by a recurrence, from a first element that only one of the loops sets. */
#include "common.h"

KERNEL void whole(unsigned *a, unsigned *t, int n, int w)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        t[0] = a[i];
        for (int j = 1; j < w; j++)
            t[j] = t[j - 1] * 3 + j;
        a[i] = t[w - 1] ^ t[w / 2];
    }
}

KERNEL void stale(unsigned *a, unsigned *t, int n, int w)
{
    for (int i = 0; i < n; i++) {
        for (int j = 1; j < w; j++)
            t[j] = t[j - 1] * 3 + a[i];
        t[0] = a[i] = t[w - 1];
    }
}

int main(int argc, char **argv)
{
    int n = 3000 * argc, w = 9 * argc;
    unsigned *a = calloc(n, sizeof *a), *t = calloc(w, sizeof *t);
    for (int i = 0; i < n; i++)
        a[i] = i * i;
    whole(a, t, n, w);
    printf("%lu %lu\n", hash(a, n * sizeof *a), hash(t, w * sizeof *t));
    stale(a, t, n, w);
    printf("%lu %lu\n", hash(a, n * sizeof *a), hash(t, w * sizeof *t));
}
