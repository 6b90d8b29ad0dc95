/* A launch must not cost the function its tail call. */
#include "common.h"

__attribute__((noinline)) long rounds(const long *a, long n, long left, long s)
{
    if (!left)
        return s;
    for (long i = 0; i < n; i++)
        s += a[i] ^ left;
    return rounds(a, n, left - 1, s);
}

int main(int argc, char **argv)
{
    long n = 4 * argc, *a = calloc(n, sizeof *a);
    printf("%ld\n", rounds(a, n, 3000000L * argc, 0));
    return 0;
}
