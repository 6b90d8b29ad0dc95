/* Usage: picture [SIDE]. Prints a checksum of each stage's result, and on stderr its time. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "picture.h"

static double now(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void report(const char *stage, double start, const struct image *image)
{
    fprintf(stderr, "%s %.6f\n", stage, now() - start);
    uint32_t hash = 1;
    for (int i = 0; i < image->width * image->height; i++) {
        uint32_t bits;
        memcpy(&bits, &image->pixels[i], sizeof bits);
        hash = (hash << 7 | hash >> 25) * 2654435761u + bits;
    }
    printf("%s %08x\n", stage, (unsigned)hash);
}

int main(int argc, char **argv)
{
    int side = argc > 1 ? atoi(argv[1]) : 1200;
    if (side < 1 || side > 10000) {
        fputs("picture: the side must be from 1 to 10000\n", stderr);
        return 2;
    }
    struct image image = {side, side, calloc((size_t)side * side, sizeof(float))};
    struct image spare = {side, side, calloc((size_t)side * side, sizeof(float))};
    if (!image.pixels || !spare.pixels) {
        fputs("picture: out of memory\n", stderr);
        return 1;
    }

    struct view view = {-2.1f, -1.4f, 2.8f};
    double start = now();
    render_mandelbrot(&image, &view, 1000);
    report("mandelbrot", start, &image);

    start = now();
    for (int pass = 0; pass < 4; pass++)
        blur(&image, &spare, 8);
    report("blur", start, &image);

    start = now();
    multiply(spare.pixels, image.pixels, image.pixels, side);
    report("product", start, &spare);

    free(image.pixels);
    free(spare.pixels);
    return 0;
}
