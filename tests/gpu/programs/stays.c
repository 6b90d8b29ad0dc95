/* Time loops and runs of stages, and the ways in which the host could come to see stale data, or a device. */
#include <math.h>

#include "check.h"

struct grid {
    float *now, *next;
    int n;
};

APART void relax(float *out, const float *in, int n)
{
    for (int i = 1; i < n - 1; i++) /* expect: device */
        out[i] = 0.25f * (in[i - 1] + in[i + 1]) + 0.5f * in[i];
}

APART void scale(float *values, float by, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        values[i] = values[i] * by + 1;
}

APART void add(float *out, const float *a, const float *b, int n)
{
    for (int i = 0; i < n; i++)
        out[i] = a[i] + b[i];
}

APART void swapped_in_memory(struct grid *grid, int steps)
{
    for (int t = 0; t < steps; t++) {
        relax(grid->next, grid->now, grid->n);
        float *old = grid->now;
        grid->now = grid->next, grid->next = old;
    }
}

/* A write through a slice must reach the copy of the whole, and the other way round. */
APART void slices(float *stack, float *out, int n, int frames)
{
    for (int k = 0; k < frames; k++) {
        relax(out, stack, n * frames);
        scale(stack + k * n, 0.5f, n);
        scale(stack, 0.75f, n * frames);
    }
}

/* Every third guard fails, so the host writes an array that the device has written. */
APART void failing_guard(float *a, float *b, int n, int steps)
{
    for (int t = 0; t < steps; t++) {
        scale(a, 0.5f, n);
        add(t % 3 == 1 ? a + 1 : b, a, b, n - 1);
    }
}

APART float source_term(float *a, float *b, int n, int steps)
{
    float probe = 0;
    for (int t = 0; t < steps; t++) {
        a[100] += 8;
        relax(b, a, n);
        relax(a, b, n);
        probe += b[101];
    }
    return probe;
}

/* The guard of the second loop reads what the first has left on the device. */
APART void bound_from_the_device(int *sizes, float *a, int n, int steps)
{
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++) /* expect: device */
            sizes[i] = (sizes[i] * 5 + 300) % n;
        for (int i = 0; i < sizes[7]; i++)
            a[i] += 1;
    }
}

APART int until_settled(int *values, int n)
{
    int rounds = 0;
    for (int changed = 1; changed; rounds++) {
        changed = 0;
        for (int i = 0; i < n; i++) { /* expect: device */
            changed += values[i] > 0;
            values[i] /= 3;
        }
    }
    return rounds;
}

/* The launch of the second loop takes `set.gain[0]` by value. */
APART void by_value(float *a, int n, int steps, int used)
{
    struct {
        float gain[2000];
    } set = {{1}};
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < used; i++)
            set.gain[i] += a[i] / 8;
        for (int i = 0; i < n; i++)
            a[i] = a[i] * 0.5f + set.gain[0];
    }
}

/* Likewise, though only the loop's own analysis sees that the subscript is constant. */
APART void by_value_in_disguise(float *a, int n, int steps)
{
    float gain[2000] = {1};
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++)
            gain[i] += a[i] / 8;
        for (int i = 0; i < n; i++) {
            int which = 2;
            a[i] = a[i] * 0.5f + gain[which];
        }
    }
}

struct samples {
    float at[1200];
};

APART struct samples sampled(const float *a, int n)
{
    struct samples result;
    for (int i = 0; i < n; i++)
        result.at[i] = a[i] / 4;
    return result;
}

/* The callee's loop writes a temporary of the caller's, which the host then copies. */
APART void returned(float *a, int n, int steps)
{
    struct samples last = {{1}};
    for (int t = 0; t < steps; t++) {
        for (int i = 0; i < n; i++)
            a[i] += last.at[i];
        last = sampled(a, n);
    }
}

APART void short_lived(float *a, int n, int steps)
{
    for (int t = 0; t < steps; t++) {
        float middle[2000] = {0};
        relax(middle, a, n);
        relax(a, middle, n);
    }
}

/* In the last step the first loop gives up, and the second would never end on the zeros that this leaves. */
APART void after_giving_up(int *out, int *middle, const float *in, int n)
{
    for (int t = 0; t < 4; t++) {
        float start = t < 3 ? -1e6f : -2147483648.0f;
        for (int i = 0; i < n; i++)
            middle[i] = (int)(start + 0 * in[i]) / -65536;
        for (int i = 0; i < n; i++) {
            for (unsigned value = middle[i]; value != 1; out[i] = out[i] * 3 % 1001 + 1)
                value = value & 1 ? 3 * value + 1 : value / 2;
            middle[i] = 0;
        }
    }
}

APART void overflowing(float *a, int n, int steps)
{
    for (int t = 0; t < steps; t++)
        for (int i = 0; i < n; i++)
            a[i] = a[i] * a[i] - t;
}

int main(void)
{
    int n = 1200, frames = 5;
    size_t bytes = sizeof(float) * n;
    float *a = random_floats(n), *b = random_floats(n), *stack = random_floats(n * frames);
    float *out = fenced(bytes * frames);
    struct grid grid = {a, b, n};
    swapped_in_memory(&grid, 7), show("swapped", grid.now, bytes);
    slices(stack, out, n, frames), show("slices", stack, bytes * frames), show("out", out, bytes * frames);
    printf("%a\n", source_term(a, b, n, 6));
    bound_from_the_device(random_ints(n, n), a, n, 6), show("bound", a, bytes);
    printf("%d\n", until_settled(random_ints(n, 5000), n));
    by_value(a, n, 4, n), show("by value", a, bytes);
    by_value_in_disguise(a, n, 4), show("in disguise", a, bytes);
    returned(a, n, 4), show("returned", a, bytes);
    short_lived(a, n, 3), show("short-lived", a, bytes);
    failing_guard(a, b, n, 7), show("guard", a, bytes), show("other", b, bytes);

    relax(b, a, n);
    scale(b, 0.001f, n);
    relax(a, b, n);
    show("stages", a, bytes);

    int *steps = fenced(bytes);
    after_giving_up(steps, fenced(bytes), a, n), show("steps", steps, bytes);

    a = random_floats(n);
    overflowing(a, n, 9), show("overflowing", a, bytes);
    return 0;
}
