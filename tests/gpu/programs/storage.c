/* Structs, copies, packed fields, and the arrays that an iteration has to itself. */
#include "check.h"

struct body {
    double mass;
    float at[3];
    short kind;
};

struct __attribute__((packed)) record {
    char tag;
    int count;
    short level;
};

static void push(struct body *body, const float *force)
{
    for (int k = 0; k < 3; k++)
        body->at[k] += force[k];
    body->kind++;
}

APART void structs(struct body *out, const struct body *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        struct body own = in[i];
        float force[3] = {1, own.at[2], own.at[0]};
        push(&own, force);
        out[i] = own;
    }
}

APART void packed(struct record *records, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        records[i].count += records[i].level = i * 77;
}

APART void copied_rows(char *out, const char *in, int rows, int width)
{
    for (int y = 0; y < rows; y++) { /* expect: device */
        memcpy(out + y * width, in + (rows - 1 - y) * width, width);
        memmove(out + y * width + 1, out + y * width, width - 3);
        memset(out + y * width + width - 2, y, 2);
    }
}

APART void medians(float *out, const float *in, int n, int depth)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        float sorted[depth];
        unsigned char order[depth];
        for (int k = 0; k < depth; k++) {
            int at = k;
            for (; at > 0 && sorted[at - 1] > in[i * depth + k]; at--)
                sorted[at] = sorted[at - 1], order[at] = order[at - 1];
            sorted[at] = in[i * depth + k], order[at] = k;
        }
        out[i] = sorted[depth / 2] + order[0];
    }
}

APART void on_the_heap(long *out, long *shared, int n, int depth)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        int *own = malloc(sizeof(int) * depth);
        for (int k = 0; k < depth; k++)
            own[k] = k * i, shared[k] = (long)i << (k + 20);
        out[i] = own[i % depth] + shared[i * 3 % depth];
        free(own);
    }
}

APART void product(float *c, const float *a, const float *b, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        for (int j = 0; j < n; j++)
            c[i * n + j] = 0;
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++)
                c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
}

/* Each inner loop is independent, but a step of the second reads other steps of the first. */
APART void two_passes(float *out, float *middle, const float *in, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        for (int j = 0; j < n; j++)
            middle[i * n + j] = in[i * n + j] * 2;
        for (int j = 0; j < n; j++)
            out[i * n + j] = middle[i * n + n - 1 - j];
    }
}

/* What is read before the inner loop is written within it. */
APART void normalised(float *rows, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        float first = rows[i * n];
        for (int j = 0; j < n; j++)
            rows[i * n + j] -= first;
    }
}

int main(void)
{
    int n = 700, side = 70;
    struct body on_stack[700], *bodies = fenced(sizeof on_stack);
    for (int i = 0; i < n; i++)
        bodies[i].at[next_random() % 3] = i, bodies[i].mass = i;
    structs(on_stack, bodies, n), show("structs", on_stack, sizeof on_stack);
    struct record *records = fenced(sizeof(struct record) * n);
    packed(records, n), show("packed", records, sizeof(struct record) * n);
    char *text = fenced(33 * 50);
    copied_rows(text, (char *)random_ints(n, 1 << 24), 50, 33), show("rows", text, 33 * 50);

    float *in = random_floats(n * 9), *out = fenced(sizeof(float) * n * 9), *other = random_floats(n * 9);
    medians(out, in, n, 9), show("medians", out, sizeof(float) * n);
    long *wide = fenced(sizeof(long) * n), shared[11];
    on_the_heap(wide, shared, n, 11), show("heap", wide, sizeof(long) * n), show("last", shared, sizeof shared);
    product(out, in, other, side), show("product", out, sizeof(float) * side * side);
    two_passes(out, other, in, side), show("passes", out, sizeof(float) * side * side);
    normalised(out, side), show("normalised", out, sizeof(float) * side * side);
    return 0;
}
