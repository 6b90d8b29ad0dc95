/* flags: -ffast-math */
/* Such a link makes the CPU flush subnormals, which must not keep inexact kernels off devices. */
#include "check.h"

APART void doubled(float *out, const float *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = 2 * in[i];
}

int main(void)
{
    float *out = fenced(sizeof(float) * 1000);
    doubled(out, random_floats(1000), 1000), show("doubled", out, sizeof(float) * 1000);
    return 0;
}
