/* Loops that look like a simpler kind than they are. Each was first met in a random program. */
#include "check.h"

enum { N = 700 };

/* The guard scans `to` with the loop's own index, which is no more uniform for that. */
APART void scanned_bins(int *bins, const int *to, const int *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        bins[to[i]] += in[i] + i;
}

/* Every iteration offers its value, but the threads beyond the tile's end do not. */
APART long always_offered(int *out, const int *in, int n)
{
    long last = 0;
    for (int i = 0; i < n; i++) { /* expect: device */
        last = in[i] + 1;
        out[i] = last * 3;
    }
    return last;
}

/* The rows are independent even if the two arrays are one, but the columns are not. */
APART void mirrored(int *out, const int *in, int rows, int columns)
{
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++)
            out[y * columns + x] = in[y * columns + columns - 1 - x] + 1;
}

int main(void)
{
    int *out = random_ints(N, 9), *in = random_ints(N, 1000);
    scanned_bins(out, random_ints(N, 50), in, N);
    show("scanned_bins", out, N * sizeof *out);
    printf("%ld\n", always_offered(out, in, N));
    mirrored(in, in, N / 35, 35);
    show("mirrored", in, N * sizeof *in);
    return 0;
}
