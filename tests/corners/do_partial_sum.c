/* A sum's value from before the last iteration is read after a do loop. */
#include "common.h"

KERNEL long f(const int *a, int n)
{
    long s = 0, old;
    int i = 0;
    do {
        old = s;
        s += a[i];
    } while (++i < n);
    return old;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = malloc(n * 4);
    for (int i = 0; i < n; i++)
        a[i] = i % 17 + 1;
    printf("%ld\n", f(a, n));
}
