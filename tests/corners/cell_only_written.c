/* The same, with a store that reads nothing first. */
#include "common.h"

KERNEL void f(int *set, const int *get, const int *table, int *out, int n)
{
    for (int i = 0; i < n; i++) {
        *set = i & 3;
        out[i] = table[*get] + i;
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *o = calloc(n, 4), t[4] = {1, 2, 3, 4}, slot = -2000000000;
    int *volatile p = &slot;
    f(p, p, t, o, n);
    printf("%lu\n", hash(o, n * 4));
}
