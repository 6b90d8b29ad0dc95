/* A variable keeps its value when a jump skips its declaration. */
#include "common.h"

static long walk(long i, int m)
{
    long r = 0;
    int k = 0;
top:
    if (k)
        goto skip;
    long x = i;
skip:
    r += x;
    if (++k < m)
        goto top;
    return r;
}

int main(int argc, char **argv)
{
    long n = 5000L * argc, *a = calloc(n, sizeof *a);
    for (long i = 0; i < n; i++)
        a[i] = walk(i, argc + 2);
    printf("%ld %lu\n", a[5], hash(a, n * sizeof *a));
    return 0;
}
