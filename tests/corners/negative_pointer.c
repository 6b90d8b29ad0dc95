/* A pointer holds a negative integer. */
#include "common.h"

KERNEL void f(int *out, void **boxed, int n)
{
    for (int i = 0; i < n; i++) {
        long j;
        for (j = 0; j < (intptr_t)boxed[i]; j++)
            out[n + i] += j;
        out[i] = j;
    }
}

KERNEL void g(int *a, void *map, int n, int d)
{
    for (int i = 0; i < n; i++)
        if (map == (void *)-1)
            a[i] = a[i + d] + 1;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(2 * n, 4);
    void **b = malloc(n * 8);
    for (int i = 0; i < n; i++)
        b[i] = (void *)(intptr_t)(i % 7 - 3);
    f(a, b, n);
    printf("%lu\n", hash(a, n * 4));
    memset(a, 0, n * 8);
    g(a + 1, (void *)(intptr_t)-argc, n, -argc);
    printf("%lu\n", hash(a, n * 4));
}
