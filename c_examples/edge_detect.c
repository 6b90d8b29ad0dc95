/* Finds the edges in frames of 8-bit RGB video: grey levels, a Gaussian blur with
   clamped borders, Sobel gradients, and thinning. argv[1] scales the work. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int width, height;
    uint8_t *pixels;
} image;

static uint64_t checksum(uint64_t h, const void *data, size_t bytes)
{
    const unsigned char *p = data;
    uint64_t word;
    for (; bytes >= 8; p += 8, bytes -= 8) {
        memcpy(&word, p, 8);
        h = ((h << 23 | h >> 41) ^ word) * 0x9e3779b97f4a7c15u;
    }
    for (; bytes > 0; bytes--)
        h = ((h << 23 | h >> 41) ^ *p++) * 0x9e3779b97f4a7c15u;
    return h;
}

static image new_image(int width, int height, int channels)
{
    image img = { width, height, calloc((size_t)width * height, channels) };
    if (!img.pixels) exit(1);
    return img;
}

static int clamp(int v, int low, int high)
{
    return v < low ? low : v > high ? high : v;
}

static void to_grey(image *grey, const image *rgb, float exposure)
{
    int n = rgb->width * rgb->height;
    for (int i = 0; i < n; i++) {
        const uint8_t *p = rgb->pixels + 3 * i;
        float level = exposure * (0.299f * p[0] + 0.587f * p[1] + 0.114f * p[2]);
        grey->pixels[i] = level > 255 ? 255 : (uint8_t)level;
    }
}

static void convolve(image *out, const image *in, const float *kernel, int radius)
{
    int w = in->width, h = in->height, side = 2 * radius + 1;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            float sum = 0;
            for (int dy = -radius; dy <= radius; dy++)
                for (int dx = -radius; dx <= radius; dx++) {
                    int sx = clamp(x + dx, 0, w - 1), sy = clamp(y + dy, 0, h - 1);
                    sum += kernel[(dy + radius) * side + dx + radius] * in->pixels[sy * w + sx];
                }
            out->pixels[y * w + x] = (uint8_t)(sum + 0.5f);
        }
}

static void sobel(float *strength, uint8_t *direction, const image *in)
{
    int w = in->width, h = in->height;
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++) {
            const uint8_t *p = in->pixels + y * w + x;
            int gx = p[-w + 1] + 2 * p[1] + p[w + 1] - p[-w - 1] - 2 * p[-1] - p[w - 1];
            int gy = p[w - 1] + 2 * p[w] + p[w + 1] - p[-w - 1] - 2 * p[-w] - p[-w + 1];
            strength[y * w + x] = sqrtf(gx * gx + gy * gy);
            if (5 * abs(gy) < 2 * abs(gx)) direction[y * w + x] = 0;
            else if (5 * abs(gx) < 2 * abs(gy)) direction[y * w + x] = 2;
            else direction[y * w + x] = gx * gy > 0 ? 1 : 3;
        }
}

/* Keeps a pixel if it is strong, and stronger than both its neighbours across the edge. */
static int thin(image *edges, const float *strength, const uint8_t *direction, float threshold)
{
    int w = edges->width, h = edges->height, count = 0;
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++) {
            int p = y * w + x;
            float before, after;
            switch (direction[p]) {
            case 0: before = strength[p - 1]; after = strength[p + 1]; break;
            case 1: before = strength[p - w - 1]; after = strength[p + w + 1]; break;
            case 2: before = strength[p - w]; after = strength[p + w]; break;
            default: before = strength[p - w + 1]; after = strength[p + w - 1]; break;
            }
            int is_edge = strength[p] > threshold && strength[p] >= before && strength[p] > after;
            edges->pixels[p] = is_edge ? 255 : 0;
            count += is_edge;
        }
    return count;
}

int main(int argc, char **argv)
{
    double scale = argc > 1 ? atof(argv[1]) : 1.0;
    if (!(scale >= 0.01 && scale <= 64)) return 2;
    int w = (int)(1280 * sqrt(scale)), h = (int)(720 * sqrt(scale)), radius = 2 + w / 2000, side = 2 * radius + 1;
    image rgb = new_image(w, h, 3), grey = new_image(w, h, 1), smooth = new_image(w, h, 1), edges = new_image(w, h, 1);
    float *strength = calloc((size_t)w * h, sizeof(float)), *kernel = malloc(sizeof(float) * side * side), total = 0;
    uint8_t *direction = calloc((size_t)w * h, 1);
    if (!strength || !kernel || !direction) return 1;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            for (int c = 0; c < 3; c++) {
                uint32_t noise = (uint32_t)((y * w + x) * 3 + c) * 2654435761u;
                int ring = ((x - w / 2) * (x - w / 3) + (y - h / 2) * (y - h / 2) + 4000000) / 4096 % 2;
                rgb.pixels[(y * w + x) * 3 + c] = 40 + 30 * c + 90 * ring + ((noise ^ noise >> 13) * 40503u >> 27);
            }
    for (int i = 0; i < side * side; i++) {
        int dx = i % side - radius, dy = i / side - radius;
        total += kernel[i] = expf(-(dx * dx + dy * dy) / (float)(radius * radius));
    }
    for (int i = 0; i < side * side; i++) kernel[i] /= total;

    uint64_t sum = 1;
    for (int frame = 0; frame < 24; frame++) {
        to_grey(&grey, &rgb, 0.8f + 0.025f * frame);
        convolve(&smooth, &grey, kernel, radius);
        sobel(strength, direction, &smooth);
        int count = thin(&edges, strength, direction, 60);
        sum = checksum(sum + count, edges.pixels, (size_t)w * h);
    }
    printf("%016llx\n", (unsigned long long)sum);
    free(rgb.pixels); free(grey.pixels); free(smooth.pixels); free(edges.pixels);
    free(strength); free(direction); free(kernel);
    return 0;
}
