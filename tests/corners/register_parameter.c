/* A register parameter comes before a struct that the parameter list defines. */
#include "common.h"

static void fill(register long *a, register long n, struct { int k; } * unused)
{
    for (long i = 0; i < n; i++)
        a[i] = i;
}

int main(int argc, char **argv)
{
    long n = 5000L * argc, *a = malloc(n * 8);
    fill(a, n, 0);
    printf("%lu\n", hash(a, n * 8));
    return 0;
}
