/* An external object's symbol is not its name. */
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long hash(const void *p, size_t n)
{
    unsigned long h = 5381;
    while (n--)
        h = h * 33 + ((const unsigned char *)p)[n];
    return h;
}

#pragma redefine_extname zone timezone
extern long zone;
extern int light __asm__("day"
                         "light");

int main(int argc, char **argv)
{
    long n = 5000L * argc, *a = calloc(n, sizeof *a);
    for (long i = 0; i < n; i++)
        a[i] = i + zone;
    for (long i = 0; i < n; i++)
        a[i] += light;
    printf("%lu\n", hash(a, n * sizeof *a));
    return 0;
}
