/* The scan for a histogram's range must not use an unsigned index that has wrapped. */
#include "common.h"

KERNEL void f(int *h, const int *key, unsigned a, unsigned b, unsigned n)
{
    for (unsigned i = 0; i < n; i++)
        h[key[a - b + i]]++;
}

int main(int argc, char **argv)
{
    unsigned n = 5000 * argc;
    int *k = calloc(n + 9, 4), *h = calloc(9, 4);
    f(h, k, 0x7fffffffu + argc, 0x7ffffffeu + argc, n);
    printf("%d\n", h[0]);
}
