/* What is known of an inner search's index holds only if the search ran. */
#include "common.h"

KERNEL void f(int *a, const int *c, int n, int m, int d)
{
    for (int i = 0; i < n; i++) {
        int x = 0;
        for (int j = 0; j < m; j++)
            if (c[j] == i) {
                x = j;
                break;
            }
        a[i] = a[i + d + x] + 1;
    }
}

int main(int argc, char **argv)
{
    int n = 5000 * argc, *a = calloc(2 * n + 2, 4), *c = calloc(n, 4);
    f(a + 1, c, n, argc - 1, -argc);
    printf("%lu\n", hash(a, n * 4));
}
