/* The program defines memset and memcpy, which launches call. */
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

void *memset(void *p, int c, size_t n)
{
    unsigned char *b = p;
    for (size_t i = 0; i < n; i++)
        b[i] = c;
    return p;
}

void *memcpy(void *restrict p, const void *restrict q, size_t n)
{
    unsigned char *b = p;
    const unsigned char *s = q;
    for (size_t i = 0; i < n; i++)
        b[i] = s[i];
    return p;
}

int main(int argc, char **argv)
{
    long n = 5000000L * argc;
    char *a = malloc(n), *b = malloc(n);
    for (int k = 0; k < 20; k++) {
        memset(a, k, n);
        memcpy(b, a, n);
        printf("%d", b[k]);
    }
    printf(" %lu\n", hash(b, n));
    return 0;
}
