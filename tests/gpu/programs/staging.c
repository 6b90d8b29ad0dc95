/* Loops whose threads load the same elements, which a group stages, and near twins that it must not. */
#include "check.h"

struct body {
    float x, y;
    double mass;
};

APART void pulls(double *pull, const struct body *bodies, const unsigned char *kinds, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */ /* expect: barriers */
        double sum = 0;
        for (int j = 0; j < n; j++)
            if (j != i) {
                float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y;
                sum += bodies[j].mass * kinds[j] / (dx * dx + dy * dy + 1);
            }
        pull[i] = sum;
    }
}

APART void product(double *c, const double *a, const float *b, int m, int n, int p)
{
    for (int i = 0; i < m; i++) /* expect: device */ /* expect: barriers */
        for (int j = 0; j < n; j++) {
            c[i * n + j] = 1;
            for (int k = 0; k < p; k++)
                c[i * n + j] += a[i * p + k] * b[k * n + j];
        }
}

/* A third axis, a transposed operand, a load that all share, and steps that go down. */
APART void batch(int *c, const int *a, const int *b, const int *w, int count, int n, int p)
{
    for (int z = 0; z < count; z++) /* expect: device */ /* expect: barriers */
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                unsigned sum = 0;
                for (int k = p - 1; k >= 0; k--)
                    sum = sum * 3 + a[i * p + k] * b[j * p + k] + w[z * p + k];
                c[(z * n + i) * n + j] = sum;
            }
}

/* The fold's tree reuses the group's memory, and a staged value is a subscript. */
APART long nearest(const int *points, const int *sites, const int *table, int n, int count)
{
    long total = 0;
    for (int i = 0; i < n; i++) { /* expect: device */ /* expect: barriers */
        int best = 1 << 30, which = 0;
        for (int k = 0; k < count; k++)
            if (abs(points[i] - sites[k]) < best)
                best = abs(points[i] - sites[k]), which = sites[k];
        total += table[which & 63];
    }
    return total;
}

/* Most of `rare` does not exist, and neither does `unused`. */
APART void seldom(int *out, const int *flags, const int *rare, const int *unused, int n, int count, int use)
{
    for (int i = 0; i < n; i++) { /* expect: device */ /* expect: barriers */
        int sum = 0;
        for (int k = 0; k < count; k++) {
            if (flags[k] & 1)
                sum += rare[k] * i;
            if (use)
                sum += unused[k];
        }
        out[i] = sum;
    }
}

/* One thread gives up in the middle of a batch, and the others go on to the barriers. */
APART void overflows(float *out, const float *scales, const float *in, int n, int count)
{
    for (int i = 0; i < n; i++) { /* expect: redone */ /* expect: barriers */
        int sum = 0;
        for (int k = 0; k < count; k++)
            sum += scales[i] * in[k] < 1e9f ? (int)(scales[i] * in[k]) : (int)(float)(long)(in[k] * 2);
        out[i] = sum * scales[i];
    }
}

/* The test narrows what is read. */
APART void triangle(int *out, const int *in, int n, int count)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        int sum = 0;
        for (int k = 0; k < count; k++)
            if (k < i)
                sum = sum * 5u + in[k];
        out[i] = sum;
    }
}

APART void search(int *out, const int *in, int n, int count)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        int k = 0;
        for (; k < count; k++)
            if (in[k] == i)
                break;
        out[i] = k;
    }
}

int main(void)
{
    enum { N = 600 };
    struct body *bodies = fenced(sizeof *bodies * N);
    unsigned char *kinds = fenced(N);
    double *wide = fenced(sizeof(double) * 70 * 50);
    for (int i = 0; i < 70 * 50; i++) {
        wide[i] = next_random() / 7.0;
        bodies[i % N] = (struct body){next_random() % 99, next_random() % 99, wide[i]};
        kinds[i % N] = next_random();
    }
    double *out = fenced(sizeof(double) * 5000);
    for (int n = 255; n <= N; n += n < 257 ? 1 : 343) {
        pulls(out, bodies + N - n, kinds + N - n, n);
        show("pulls", out, sizeof(double) * N);
    }
    static const int shapes[][3] = {{70, 33, 50}, {16, 16, 16}, {40, 1, 17}, {2, 300, 1}, {17, 15, 0}};
    for (int k = 0; k < 5; k++) {
        int m = shapes[k][0], n = shapes[k][1], p = shapes[k][2];
        product(out, wide + 70 * 50 - m * p, random_floats(p * n + !p), m, n, p);
        show("product", out, sizeof(double) * 5000);
    }
    int *whole = (int *)out;
    batch(whole, random_ints(21 * 37, 999), random_ints(21 * 37, 999), random_ints(9 * 37, 999), 9, 21, 37);
    show("batch", whole, sizeof(int) * 9 * 21 * 21);
    printf("%ld\n", nearest(random_ints(N, 9999), random_ints(300, 9999), random_ints(64, 99), N, 300));

    int *flags = fenced(sizeof(int) * 2000);
    memcpy(flags, random_ints(50, 2), sizeof(int) * 50);
    seldom(whole, flags, random_ints(50, 99), NULL, 300, 2000, 0);
    show("seldom", whole, sizeof(int) * 300);

    float *scales = random_floats(N);
    scales[300] = 3e38f;
    overflows((float *)out, scales, random_floats(300), N, 300);
    show("overflows", out, sizeof(float) * N);
    triangle(whole, random_ints(299, 99), 300, 2000);
    show("triangle", whole, sizeof(int) * 300);
    search(whole, random_ints(400, 300), 300, 400);
    show("search", whole, sizeof(int) * 300);
}
