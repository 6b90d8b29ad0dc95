/* An object is reached through a weak reference. */
#include "common.h"

static long zone __attribute__((weakref("timezone")));

int main(int argc, char **argv)
{
    long n = 5000L * argc, *a = calloc(n, sizeof *a);
    for (long i = 0; i < n; i++)
        a[i] = i + zone;
    printf("%lu\n", hash(a, n * sizeof *a));
    return 0;
}
