/* Footprints that bounds describe. Where they cover more than the loop touches, that memory is unreadable. */
#include "check.h"

APART void clamped(float *out, const float *in, int w, int h)
{
    for (int y = 0; y < h; y++) /* expect: device */
        for (int x = 0; x < w; x++) {
            float sum = 0;
            for (int dy = -2; dy <= 2; dy++) {
                int row = y + dy < 0 ? 0 : y + dy >= h ? h - 1 : y + dy;
                sum += in[row * w + (x + 1) % w];
            }
            out[y * w + x] = sum;
        }
}

APART void bordered(float *out, const float *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = (i > 0 ? in[i - 1] : 0) + (i + 1 < n ? in[i + 1] : 0);
}

APART void short_table(int *out, const unsigned char *pixels, const int *table, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = table[pixels[i]];
}

APART void optional(float *out, const float *in, const float *weights, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = weights ? in[i] * weights[i] : in[i];
}

APART void masked(int *out, const int *mask, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        if (mask[i])
            out[i] = i;
}

APART void columns(float *out, const float *cube, int frames, int pixels)
{
    for (int p = 0; p < pixels; p++) { /* expect: device */
        float sum = 0;
        for (int f = 0; f < frames; f++)
            sum += cube[(size_t)f * pixels + p];
        out[p] = sum;
    }
}

APART void triangle(float *out, const float *in, int n)
{
    for (int i = n - 1; i >= 0; i--) /* expect: device */
        for (int j = 0; j <= i; j++)
            out[i * n + j] = in[j * n + i] + in[i / 2];
}

APART void doubled(float *out, const float *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = in[i] + in[i];
}

APART void hashed(int *out, const int *table, int n)
{
    static const short primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = table[i * 2654435761u >> 26] + table[(i ^ 5) & 63] + primes[out[i] % 8];
}

int main(void)
{
    int w = 37, h = 53, n = w * h;
    float *in = random_floats(n), *out = fenced(sizeof(float) * n);
    clamped(out, in, w, h), show("clamped", out, sizeof(float) * n);
    bordered(out, in, n), show("bordered", out, sizeof(float) * n);
    optional(out, in, NULL, n), show("no weights", out, sizeof(float) * n);
    optional(out, in, in, n), show("weights", out, sizeof(float) * n);
    triangle(out, in, 41), show("triangle", out, sizeof(float) * n);
    doubled(out, out, n), show("in place", out, sizeof(float) * n);
    columns(out, random_floats(7 * n), 7, n), show("columns", out, sizeof(float) * n);

    unsigned char *pixels = fenced(n);
    for (int i = 0; i < n; i++)
        pixels[i] = next_random() % 16;
    int *numbers = fenced(sizeof(int) * n);
    short_table(numbers, pixels, random_ints(16, 1000), n), show("table", numbers, sizeof(int) * n);
    hashed(numbers, random_ints(64, 1000), n), show("hashed", numbers, sizeof(int) * n);

    /* The output has room for the first half alone, and its first page is read-only. */
    int half = 32768, *mask = fenced(sizeof(int) * 2 * half), *some = fenced(sizeof(int) * half);
    for (int i = half / 2; i < half; i++)
        mask[i] = next_random() & 1;
    mprotect(some, 65536, PROT_READ);
    masked(some, mask, 2 * half), show("masked", some, sizeof(int) * half);
    return 0;
}
