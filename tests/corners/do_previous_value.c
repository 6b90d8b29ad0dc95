/* The previous last value and the previous maximum are read after a do loop. */
#include "common.h"

KERNEL int f(const int *a, int n)
{
    int last = -1, old, i = 0;
    do {
        old = last;
        if (a[i] & 1)
            last = a[i];
    } while (++i < n);
    return old;
}

KERNEL int g(const int *a, int n)
{
    int most = -1, old, i = 0;
    do {
        old = most;
        if (a[i] > most)
            most = a[i];
    } while (++i < n);
    return old;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = malloc(n * 4);
    for (int i = 0; i < n; i++)
        a[i] = i % 17 + 1;
    printf("%d %d\n", f(a, n), g(a, n));
}
