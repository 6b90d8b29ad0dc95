/* Footprints that only the data tells: gathers, scatters, sparse rows, tables of pointers and lists. */
#include "check.h"

struct node {
    struct node *next;
    int value;
};

APART void gather(float *out, const float *in, const int *at, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[i] = in[at[i]];
}

APART void scatter(float *out, const float *in, const int *at, int n)
{
    for (int i = 0; i < n; i++) /* expect: device */
        out[at[i]] = in[i];
}

APART void sparse(float *y, const int *starts, const int *columns, const float *values, const float *x, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        float sum = 0;
        for (int k = starts[i]; k < starts[i + 1]; k++)
            sum += values[k] * x[columns[k]];
        y[i] = sum;
    }
}

APART void reversed_rows(float **out, float **in, int rows, int width)
{
    for (int y = 0; y < rows; y++) /* expect: device */
        for (int x = 0; x < width; x++)
            out[y][x] = in[y][width - 1 - x] + in[0][x];
}

APART void lists(int *sums, struct node **heads, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        int sum = 0;
        for (const struct node *node = heads[i]; node; node = node->next)
            sum += node->value;
        sums[i] = sum;
    }
}

APART void either(float *out, const float *even, const float *odd, int n)
{
    for (int i = 0; i < n; i++) { /* expect: device */
        const float *from = i & 1 ? odd : even;
        out[i] = from[i / 2];
    }
}

int main(void)
{
    int n = 1500, width = 45, rows = 40;
    float *in = random_floats(n), *out = fenced(sizeof(float) * n);
    int *at = random_ints(n, n);
    gather(out, in, at, n), show("gather", out, sizeof(float) * n);
    for (int i = 0; i < n; i++)
        at[i] = i * 7 % n;
    scatter(out, in, at, n), show("scatter", out, sizeof(float) * n);
    either(out, random_floats(n / 2), random_floats(n / 2), n), show("either", out, sizeof(float) * n);

    /* An unreadable page lies between the elements that are read. */
    int third = 16384, *apart = random_ints(n, third);
    float *holed = random_floats(3 * third);
    for (int i = 0; i < n; i += 2)
        apart[i] += 2 * third;
    mprotect(holed + third, sizeof(float) * third, PROT_NONE);
    gather(out, holed, apart, n), show("holed", out, sizeof(float) * n);

    int *starts = fenced(sizeof(int) * (n + 1));
    for (int i = 0; i < n; i++)
        starts[i + 1] = starts[i] + next_random() % 6;
    sparse(out, starts, random_ints(starts[n], n), random_floats(starts[n]), in, n);
    show("sparse", out, sizeof(float) * n);

    float *from[rows], *to[rows];
    for (int y = 0; y < rows; y++)
        from[y] = random_floats(width), to[y] = y % 2 ? fenced(sizeof(float) * width) : malloc(sizeof(float) * width);
    reversed_rows(to, from, rows, width);
    for (int y = 0; y < rows; y += 13)
        show("row", to[y], sizeof(float) * width);

    struct node **heads = calloc(n, sizeof *heads);
    for (int k = 0; k < 3 * n; k++) {
        struct node *node = malloc(sizeof *node), **head = &heads[next_random() % n];
        *node = (struct node){*head, k};
        *head = node;
    }
    lists(at, heads, n), show("lists", at, sizeof(int) * n);
    return 0;
}
