/* Bytes and shorts share words with those of other threads, and with bytes that the loop leaves alone. */
#include "../../cases/check.h"

enum { N = 1001 };

struct pixel {
    unsigned char red, green, blue;
};

static NOINLINE void some_channels(struct pixel *image, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        image[i].red = image[i].green + 200;
        if (image[i].blue & 1)
            image[i].blue = ~image[i].red;
    }
}

static NOINLINE void alternate_shorts(short *out, const signed char *in, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[2 * i] = in[i] * in[n - 1 - i];
}

/* Each thread reads back the bytes that it stored. */
static NOINLINE void private_bytes(unsigned char *out, const unsigned char *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        unsigned char seen[7] = {0};
        for (int k = 0; k < 9; k++)
            seen[in[i + k] % 7] += in[i + k];
        out[i] = seen[in[i] % 7] ^ seen[i % 7];
    }
}

int main(void)
{
    unsigned char *data = bytes(4 * N + 8, 1), *in = bytes(N + 9, 2);
    for (int start = 0; start < 4; start++) {
        some_channels((struct pixel *)(data + start), N - start);
        SHOW(data, 4 * N + 8);
        private_bytes(data + start, in, N);
        SHOW(data, 4 * N + 8);
    }
    short *shorts = (short *)words(N + 1, 3);
    alternate_shorts(shorts + 1, (signed char *)in, N);
    SHOW(shorts, 2 * N + 2);
    return 0;
}
