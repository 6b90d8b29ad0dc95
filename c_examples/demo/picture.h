/* Renders a fractal, blurs it, and correlates its rows with its columns. */
#ifndef PICTURE_H
#define PICTURE_H

struct image {
    int width, height;
    float *pixels; /* row after row */
};

/* A square of the complex plane. */
struct view {
    float left, top, size;
};

/* Sets each pixel to the share of `limit` steps that its point takes to escape. */
void render_mandelbrot(struct image *image, const struct view *view, int limit);

/* A Gaussian blur in place. `spare` has the image's size. */
void blur(struct image *image, struct image *spare, float sigma);

/* product = a * b, for n by n matrices. */
void multiply(float *product, const float *a, const float *b, int n);

#endif
