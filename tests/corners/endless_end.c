/* The largest address serves as a bound that is never met. */
#include "common.h"

KERNEL void f(int *out, const char *text, const char *end, int n, int m)
{
    for (int i = 0; i < n; i++) {
        int s = 0, k = 0;
        for (const char *p = text; k < m && p < end; p++, k++)
            s += *p + i;
        out[i] = s;
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(n, 4);
    f(a, "abcdefgh", (const char *)(uintptr_t)-argc, n, 8 * argc);
    printf("%lu\n", hash(a, n * 4));
}
