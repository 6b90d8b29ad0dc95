/* A shared address is computed from the distance between two private pointers. */
#include "common.h"

KERNEL void g(char *out, int *seen, const char *in, int n)
{
    for (int i = 0; i < n; i++) {
        char t[16];
        memcpy(t, in + 16L * i, 16);
        char *q = t[i & 7] > 4 ? t + 3 : t + 9;
        out[16L * i + 9] = 5;
        out[16L * i + (q - t)] = 1;
        seen[i] = out[16L * i + 9];
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *s = calloc(n, 4);
    char *a = calloc(n, 16), *b = calloc(n, 16);
    g(a, s, b, n);
    printf("%lu\n", hash(s, n * 4));
}
