/* Height maps from several octaves of gradient noise, with a shuffled table for the
   hash. A second field of noise warps the first. argv[1] scales the work. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint8_t perm[512];

static const float gradients[8][2] = {
    { 1, 0 }, { -1, 0 }, { 0, 1 }, { 0, -1 },
    { 0.7071f, 0.7071f }, { -0.7071f, 0.7071f }, { 0.7071f, -0.7071f }, { -0.7071f, -0.7071f },
};

static uint32_t seed = 12345;

static float uniform(void)
{
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 8) / 16777216.0f;
}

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

static void shuffle_table(void)
{
    for (int i = 0; i < 256; i++) perm[i] = i;
    for (int i = 255; i > 0; i--) {
        int j = (int)(uniform() * (i + 1));
        uint8_t tmp = perm[i];
        perm[i] = perm[j];
        perm[j] = tmp;
    }
    memcpy(perm + 256, perm, 256);
}

static float fade(float t)
{
    return t * t * t * (t * (t * 6 - 15) + 10);
}

static float lerp(float a, float b, float t)
{
    return a + t * (b - a);
}

static float slope(int ix, int iy, float dx, float dy)
{
    const float *g = gradients[perm[perm[ix & 255] + (iy & 255)] & 7];
    return g[0] * dx + g[1] * dy;
}

static float noise(float x, float y)
{
    int ix = (int)floorf(x), iy = (int)floorf(y);
    float dx = x - ix, dy = y - iy, u = fade(dx), v = fade(dy);
    float top = lerp(slope(ix, iy, dx, dy), slope(ix + 1, iy, dx - 1, dy), u);
    float bottom = lerp(slope(ix, iy + 1, dx, dy - 1), slope(ix + 1, iy + 1, dx - 1, dy - 1), u);
    return lerp(top, bottom, v);
}

static float fractal(float x, float y, int octaves)
{
    float sum = 0, amplitude = 0.5f;
    for (int i = 0; i < octaves; i++) {
        sum += amplitude * noise(x, y);
        x *= 2.02f;
        y *= 2.02f;
        amplitude *= 0.5f;
    }
    return sum;
}

static void generate(float *height, int size, float left, float top, float zoom, int octaves)
{
#pragma omp parallel for
    for (int row = 0; row < size; row++)
        for (int col = 0; col < size; col++) {
            float x = left + col * zoom, y = top + row * zoom;
            float warp = fractal(x + 5.2f, y + 1.3f, octaves / 2);
            float level = fractal(x + 2 * warp, y - 2 * warp, octaves);
            height[row * size + col] = level < 0 ? 0.2f * level : level;
        }
}

int main(int argc, char **argv)
{
    double scale = argc > 1 ? atof(argv[1]) : 1.0;
    if (!(scale >= 0.01 && scale <= 64)) return 2;
    int size = (int)(700 * sqrt(scale)), octaves = 8 + size % 2;
    float *height = malloc(sizeof(float) * size * size);
    if (!height) return 1;
    shuffle_table();

    uint64_t h = 1;
    for (int chunk = 0; chunk < 12; chunk++) {
        generate(height, size, chunk % 4 * 8.0f - 16, chunk / 4 * 8.0f - 8, 8.0f / size, octaves);
        h = checksum(h, height, sizeof(float) * size * size);
    }
    printf("%016llx\n", (unsigned long long)h);
    free(height);
    return 0;
}
