/* A read of the element that a search has found. Its footprint is the hull of all that the search may find. */
#include "common.h"

struct item {
    float key, value;
};

KERNEL void by_pointer(float *out, const struct item *items, int count, int n)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        const struct item *nearest = NULL;
        for (int k = 0; k < count; k++)
            if (k % 7 == i % 9)
                nearest = &items[k];
        out[i] = nearest ? sqrtf(nearest->value) + 1 : -1;
    }
}

KERNEL void by_index(float *out, const float *values, int count, int n)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        int best = -1;
        for (int k = 0; k < count; k++)
            if (k % 7 == i % 9)
                best = k;
        out[i] = values[best] + 1;
    }
}

/* A search that runs to its end leaves the pointer past all that it has looked at. */
KERNEL void past_the_end(float *out, const float *keys, int count, int n)
{
    for (int i = 0; i < n; i++) { /* expect: parallel */
        const float *at;
        for (at = keys; at < keys + count; at++)
            if (*at == -2 - i) {
                at = NULL;
                break;
            }
        out[i] = at ? *at + 1 : -1;
    }
}

int main(int argc, char **argv)
{
    int n = 3000 * argc, count = 14;
    float *memory = calloc(2 * n + 100, sizeof(float));
    for (int shift = -2; shift <= 2 * count + 2; shift++) { /* the output overlaps one end of the table, or neither */
        float *table = memory + n + 2;
        by_pointer(table + shift, (struct item *)table, count, n);
        by_pointer(table + shift - n, (struct item *)table, count, n);
        by_index(table + shift, table, count, n);
        by_index(table + shift - n, table, count, n);
        past_the_end(table + shift, table, count, n);
        printf("%lu\n", hash(memory, (2 * n + 100) * sizeof(float)));
    }
}
