/* An index that one branch of a nested choice defines says nothing about the other branch. */
#include "common.h"

KERNEL void f(int *a, const int *c, int n)
{
    for (int i = 0; i < n; i++) {
        int k = i < 3000 ? 0 : (c[i] ? 2 * i : 2 * i + 1);
        a[k] = a[k] * 3 + i;
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(2 * n + 2, 4), *c = calloc(n, 4);
    f(a, c, n);
    printf("%d\n", a[0]);
}
