/* A flag is set to a constant at the end of each iteration. */
#include "common.h"

KERNEL void f(int *a, int n)
{
    int first = 1, i = 0;
    while (i < n) {
        a[i] = first;
        i++;
        first = 0;
    }
}

KERNEL int g(int *a, int n)
{
    int ran = 0;
    for (int i = 0; i < n; i++, ran = 1)
        a[i] = i;
    return ran;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(n, 4);
    f(a, n);
    printf("%d %d\n", a[0], a[1]);
    printf("%d\n", g(a, n));
}
