/* Loads that follow stores, which a kernel starts early: with arrays that are apart, and that are not. */
#include "check.h"

APART void update(float *mean, float *spread, const float *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        float delta = in[i] - mean[i];
        mean[i] += delta / 3;
        spread[i] += delta * (in[i] - mean[i]);
    }
}

APART void sizes(int *out, unsigned char *bytes, const int *words, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        bytes[4 * i + 3] = i;
        out[i] = words[i];
    }
}

int main(void)
{
    enum { N = 700 };
    float *a = random_floats(N), *b = random_floats(N), *c = random_floats(N);
    update(a, b, c, N);
    update(a, a, c, N);
    update(c, b, c, N);
    show("a", a, sizeof *a * N), show("b", b, sizeof *b * N), show("c", c, sizeof *c * N);

    int *out = random_ints(N, 9), *words = random_ints(N, 9999);
    sizes(out, (unsigned char *)words, words, N);
    show("out", out, sizeof *out * N);
}
