/* A long guard that also rounds an invariant float. */
#include "common.h"

KERNEL void spread(float *restrict out, float *const *in, const float *level, int n, int w)
{
    for (int i = 0; i < n; i++)
        out[i * w] = floorf(*level)
            + in[0][i * w + 0] * in[0][(n - i) * (w + 0)]
            + in[1][i * w + 1] * in[1][(n - i) * (w + 1)]
            + in[2][i * w + 2] * in[2][(n - i) * (w + 2)]
            + in[3][i * w + 3] * in[3][(n - i) * (w + 3)]
            + in[4][i * w + 4] * in[4][(n - i) * (w + 4)]
            + in[5][i * w + 5] * in[5][(n - i) * (w + 5)]
            + in[6][i * w + 6] * in[6][(n - i) * (w + 6)]
            + in[7][i * w + 7] * in[7][(n - i) * (w + 7)];
}

int main(int argc, char **argv)
{
    int n = 500 * argc, w = 2 * argc;
    float *data = calloc(20 * n, sizeof *data), *out = calloc(n * w, sizeof *out), level = 2.5f * argc, *in[8];
    for (int k = 0; k < 8; k++)
        in[k] = data + k;
    spread(out, in, &level, n, w);
    printf("%lu\n", hash(out, n * w * sizeof *out));
}
