/* flags: -std=gnu89 */
/* `register` is the whole type. */
#include "common.h"

int i = 7, j;
static void fill(a, n) int *a;
int n;
{
    register i;
    for (i = 0; i < n; i++)
        a[i] = i * 3;
}
static int other(a, n)
int *a;
int n;
{
    register j;
    int k;
    j = 42;
    for (k = 0; k < n; k++)
        a[k] += k;
    return j;
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(n, sizeof *a);
    fill(a, n);
    other(a, n);
    printf("%d %d %lu\n", i, j, hash(a, n * sizeof *a));
    return 0;
}
