/* Each int of a block is read, and later overwritten by a float. */
#include "common.h"

KERNEL void f(float *out, const int *in, const int *idx, int n)
{
    for (int i = 0; i < n; i++)
        out[i] = in[idx[i]] * 0.5f;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = malloc(2 * n * 4), *idx = malloc(n * 4);
    for (int i = 0; i < 2 * n; i++)
        a[i] = i;
    for (int i = 0; i < n; i++)
        idx[i] = 2 * i;
    f((float *)a, a, idx, n);
    printf("%lu\n", hash(a, n * 4));
}
