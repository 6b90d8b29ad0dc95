/* A function's symbol is not its name. */
#include "common.h"

__attribute__((overloadable)) static long twice(long x)
{
    return 2 * x;
}

__attribute__((noinline)) void map(long *a, long n, long (*f)(long))
{
    for (long i = 0; i < n; i++)
        a[i] = f(i);
}

int main(int argc, char **argv)
{
    long n = 5000L * argc, *a = calloc(n, sizeof *a);
    map(a, n, twice);
    printf("%lu\n", hash(a, n * sizeof *a));
    return 0;
}
