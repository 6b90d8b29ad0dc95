/* The variable that gave an array its length is hidden at the loop. */
#include "common.h"

__attribute__((noinline)) void fill(long rows, long n, long a[][n])
{
    {
        static long n = 2;
        for (long i = 0; i < rows; i++)
            a[i][0] = i + n;
    }
}

int main(int argc, char **argv)
{
    long rows = 5000L * argc, n = 3 + argc, (*a)[n] = calloc(rows, sizeof *a);
    fill(rows, n, a);
    printf("%lu\n", hash(a, rows * sizeof *a));
    return 0;
}
