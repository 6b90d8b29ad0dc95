/* The scan for a histogram's range must not use a count that has wrapped. */
#include "common.h"

KERNEL void f(int *h, const int *key, size_t from, size_t n)
{
    for (size_t i = from; i < n; i++)
        h[key[i]]++;
}

int main(int argc, char **argv)
{
    size_t n = 5000 * argc;
    int *k = calloc(n, 4), *h = calloc(9, 4);
    f(h, k, 0, n);
    int *volatile none = 0;
    f(h, none, (size_t)-argc, n);
    printf("%d\n", h[0]);
}
