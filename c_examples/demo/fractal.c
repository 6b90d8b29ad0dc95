#include "picture.h"

static int escape_time(float re, float im, int limit)
{
    float x = 0, y = 0;
    int steps = 0;
    while (steps < limit && x * x + y * y <= 4) {
        float next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
        steps++;
    }
    return steps;
}

void render_mandelbrot(struct image *image, const struct view *view, int limit)
{
    float step = view->size / image->width;
    for (int y = 0; y < image->height; y++)
        for (int x = 0; x < image->width; x++) {
            int steps = escape_time(view->left + x * step, view->top + y * step, limit);
            image->pixels[y * image->width + x] = (float)steps / limit;
        }
}
