/* A sum through a null pointer, in a loop whose unsigned start is past its bound. */
#include "common.h"

KERNEL void f(long *sum, const int *a, size_t from, size_t n)
{
    for (size_t i = from; i < n; i++)
        *sum += a[i];
}

int main(int argc, char **argv)
{
    size_t n = 5000 * argc;
    int *a = calloc(n, 4);
    long s = 0;
    f(&s, a, 0, n);
    long *volatile none = 0;
    f(none, a, (size_t)-argc, n);
    printf("%ld\n", s);
}
