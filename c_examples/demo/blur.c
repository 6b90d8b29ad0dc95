#include <math.h>

#include "picture.h"

enum { RADIUS = 24, TAPS = 2 * RADIUS + 1 };

static int clamp(int value, int low, int high)
{
    return value < low ? low : value > high ? high : value;
}

static void blur_rows(float *out, const float *in, const float *weights, int width, int height)
{
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            float sum = 0;
            for (int k = 0; k < TAPS; k++)
                sum += weights[k] * in[y * width + clamp(x + k - RADIUS, 0, width - 1)];
            out[y * width + x] = sum;
        }
}

static void blur_columns(float *out, const float *in, const float *weights, int width, int height)
{
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            float sum = 0;
            for (int k = 0; k < TAPS; k++)
                sum += weights[k] * in[clamp(y + k - RADIUS, 0, height - 1) * width + x];
            out[y * width + x] = sum;
        }
}

void blur(struct image *image, struct image *spare, float sigma)
{
    float weights[TAPS], total = 0;
    for (int k = 0; k < TAPS; k++) {
        float distance = (k - RADIUS) / sigma;
        weights[k] = expf(-distance * distance / 2);
        total += weights[k];
    }
    for (int k = 0; k < TAPS; k++)
        weights[k] /= total;
    blur_rows(spare->pixels, image->pixels, weights, image->width, image->height);
    blur_columns(image->pixels, spare->pixels, weights, image->width, image->height);
}
