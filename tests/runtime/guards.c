/* `separate` and `touch` against brute force, and on the shapes that real loops have. */
#include "check.h"
#include "overlap.h"
#include "spans.h"

enum answer { OVERLAP, INDEPENDENT, APART };

struct axis {
    int64_t stride, count;
};

static struct xcc_region region(int64_t start, int64_t size, int64_t step, int dims, const struct axis *axes)
{
    struct xcc_region made = {INT64_MIN, INT64_MAX, start, size, step, XCC_MAY_WRITE, dims, {{0, 0}}};
    for (int k = 0; k < dims; k++) {
        made.dim[k].stride = axes[k].stride;
        made.dim[k].count = axes[k].count;
    }
    return made;
}

#define FLAT(start, size, step) region(start, size, step, 0, NULL)
#define NEST(start, size, step, ...)                                                                                   \
    region(start, size, step, LENGTH(((struct axis[]){__VA_ARGS__})), (struct axis[]){__VA_ARGS__})

static enum answer ask(struct xcc_region a, struct xcc_region b, int64_t count)
{
    struct xcc_region regions[] = {a, b};
    unsigned short second = memcmp(&a, &b, sizeof a) != 0;
    struct xcc_shape shape = {.count = count, .apart = 1, .regions = regions};
    bool apart = overlap_separate(&shape, &(struct xcc_pair){0, second, XCC_NEED_APART}, 1);
    bool independent = overlap_separate(&shape, &(struct xcc_pair){0, second, XCC_NEED_INDEPENDENT}, 1);
    CHECK(shape.apart);
    bool preferred = overlap_separate(&shape, &(struct xcc_pair){0, second, XCC_NEED_PREFER_APART}, 1);
    CHECK(preferred == (apart || independent) && (!preferred || shape.apart == apart));
    if (apart)
        return APART;
    return independent ? INDEPENDENT : OVERLAP;
}

enum { SPACE = 4096 };

/* Sets bit `iteration` in each byte that it touches. */
static void mark(uint8_t *bytes, const struct xcc_region *r, int iteration, int64_t address, int dim)
{
    for (int64_t j = 0; dim < r->dims && j < r->dim[dim].count; j++)
        mark(bytes, r, iteration, address + j * r->dim[dim].stride, dim + 1);
    for (int64_t byte = address; dim == r->dims && byte < address + r->size; byte++) {
        if (r->low <= byte && byte < r->high)
            bytes[byte] |= (uint8_t)(1 << iteration);
    }
}

static enum answer brute_force(const struct xcc_region *a, const struct xcc_region *b, int count)
{
    uint8_t of_a[SPACE] = {0}, of_b[SPACE] = {0};
    for (int i = 0; i < count; i++) {
        mark(of_a, a, i, a->start + i * a->step, 0);
        mark(of_b, b, i, b->start + i * b->step, 0);
    }
    enum answer answer = APART;
    for (int byte = 0; byte < SPACE; byte++) {
        if (of_a[byte] && of_b[byte] && __builtin_popcount(of_a[byte] | of_b[byte]) > 1)
            return OVERLAP;
        if (of_a[byte] && of_b[byte])
            answer = INDEPENDENT;
    }
    return answer;
}

static struct xcc_region random_region(void)
{
    struct axis axes[3];
    for (int k = 0; k < 3; k++)
        axes[k] =
            (struct axis){between(0, 1) ? between(-12, 12) : between(-90, 90), between(0, 40) ? between(1, 4) : 0};
    return region(SPACE / 2 + between(-30, 30), between(0, 4), between(-60, 60), (int)between(0, 3), axes);
}

static void random_pairs(void)
{
    enum { ROUNDS = 40000 };
    int seen[3] = {0}, inexact = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct xcc_region a = random_region(), b = round % 4 ? random_region() : a;
        b.step = round % 3 ? b.step : a.step;
        bool clipped = round % 7 == 0;
        if (clipped) {
            a.low = SPACE / 2 + between(-100, 20);
            a.high = a.low + between(-5, 150);
        }
        int count = (int)between(1, 8);
        enum answer truth = brute_force(&a, &b, count), answer = ask(a, b, count);
        CHECK(answer <= truth);
        inexact += !clipped && answer != truth;
        seen[truth]++;
    }
    printf("inexact: %d of %d\n", inexact, ROUNDS);
    CHECK(inexact <= ROUNDS / 1000 && seen[OVERLAP] > 1000 && seen[INDEPENDENT] > 1000 && seen[APART] > 1000);
}

static void real_shapes(void)
{
    const int64_t p = 0x7f0000001000, w = 100003, h = 70001, n = 1000000;
    CHECK(ask(FLAT(p, 4, 4), FLAT(p + 4 * n, 4, 4), n) == APART);
    CHECK(ask(FLAT(p, 4, 4), FLAT(p + 4 * n - 1, 4, 4), n) == OVERLAP);
    CHECK(ask(FLAT(p, 4, 4), FLAT(p, 4, 4), n) == INDEPENDENT);
    CHECK(ask(FLAT(p, 4, -4), FLAT(p, 4, -4), n) == INDEPENDENT);
    CHECK(ask(FLAT(p, 4, 4), FLAT(p + 4, 4, 4), n) == OVERLAP);
    CHECK(ask(FLAT(p, 4, 0), FLAT(p, 4, 0), 2) == OVERLAP);

    /* Fields of structs, and steps that differ. */
    CHECK(ask(FLAT(p, 4, 12), FLAT(p + 4, 8, 12), n) == APART);
    CHECK(ask(FLAT(p, 4, 8), FLAT(p + 4, 4, 16), n) == APART);
    CHECK(ask(FLAT(p, 4, 8), FLAT(p, 4, 16), n) == OVERLAP);
    CHECK(ask(FLAT(p, 4, 8), FLAT(p + 8 * n + 4, 4, -8), n) == APART);

    for (int64_t extra = 0; extra < 2; extra++) {
        enum answer expected = extra ? OVERLAP : INDEPENDENT;
        struct xcc_region rows = NEST(p, 4, 4 * w, {4, w + extra});
        struct xcc_region upwards = NEST(p, 4, -4 * w, {-4, w + extra});
        struct xcc_region columns = NEST(p, 4, 4, {4 * h, w});
        CHECK(ask(rows, rows, h) == expected && ask(upwards, upwards, h) == expected);
        CHECK(ask(columns, columns, h + extra) == expected);
        CHECK(ask(NEST(p, 4, 4 * w, {4, w}), FLAT(p, 4, 4 * (w + 1)), w + 2 * extra) == expected); /* the diagonal */
    }

    /* Halves of rows; and the row and the column beyond a pivot. */
    CHECK(ask(NEST(p, 4, 8 * w, {4, w}), NEST(p + 4 * w, 4, 8 * w, {4, w}), h) == APART);
    CHECK(ask(FLAT(p + 4, 4, 4), FLAT(p + 4 * w, 4, 4 * w), w - 1) == APART);

    /* Four dimensions in every order, with either sign. */
    const int64_t sizes[] = {301, 57, 1009, 33}, strides[] = {8, 8 * 301, 8 * 301 * 57, 8 * 301 * 57 * 1009};
    for (int code = 0; code < 256 * 16; code++) {
        struct axis axes[4];
        int used = 0;
        for (int k = 0; k < 4; k++) {
            int dim = code >> 2 * k & 3;
            axes[k] = (struct axis){code >> (8 + k) & 1 ? -strides[dim] : strides[dim], sizes[dim]};
            used |= 1 << dim;
        }
        struct xcc_region grid = region(p, 8, axes[3].stride, 3, axes);
        if (used == 15) {
            CHECK(ask(grid, grid, axes[3].count) == INDEPENDENT);
            CHECK(ask(grid, grid, axes[3].count + 1) == ((code >> 6 & 3) == 3 ? INDEPENDENT : OVERLAP));
        }
    }
}

static int64_t extreme(void)
{
    int64_t magnitude = between(0, 3) ? INT64_C(1) << between(0, 62) : INT64_MAX - 1;
    magnitude += between(-1, 1);
    return between(0, 2) ? magnitude : -magnitude - 1;
}

/* The build traps on signed overflow. Both footprints hold a byte of their first iterations in common. */
static void extreme_values(void)
{
    for (int round = 0; round < 200000; round++) {
        struct xcc_region pair[2];
        int64_t start = extreme() / 2 * 2;
        for (int side = 0; side < 2; side++) {
            struct axis axes[XCC_MAX_DIMS];
            for (int k = 0; k < XCC_MAX_DIMS; k++)
                axes[k] = (struct axis){extreme() >> between(0, 8), between(0, 9) ? between(1, 3) : extreme()};
            pair[side] = region(start, between(0, 3) ? 1 : extreme(), extreme(), (int)between(0, XCC_MAX_DIMS), axes);
        }
        int64_t count = between(0, 3) ? between(1, 3) : extreme();
        bool empty = count <= 0;
        for (int side = 0; side < 2; side++) {
            empty |= pair[side].size <= 0;
            for (int k = 0; k < pair[side].dims; k++)
                empty |= pair[side].dim[k].count <= 0;
        }
        CHECK((ask(pair[0], pair[1], count) == APART) == empty);
        pair[1].start = extreme();
        ask(pair[0], pair[1], count);
    }

    /* Addresses wrap: iteration 4 is at the start again. */
    CHECK(ask(FLAT(64, 4, INT64_C(1) << 62), FLAT(64, 4, INT64_C(1) << 62), 5) == OVERLAP);
    struct xcc_region invalid = FLAT(64, 4, 4);
    invalid.dims = XCC_MAX_DIMS + 1;
    CHECK(ask(invalid, FLAT(4096, 4, 4), 2) == OVERLAP);
}

static bool conflict(struct span a, struct span b)
{
    return a.iteration != b.iteration && (a.written || b.written) && ranges_meet(a.bytes, b.bytes);
}

static void random_spans(void)
{
    int seen[2] = {0};
    for (int round = 0; round < 20000; round++) {
        struct span items[151];
        int count = (int)between(0, round % 4 ? 12 : 150);
        int64_t room = between(1, 8) * count * count + 10, iteration = 0, low = 0;
        struct xcc_spans spans = {0};
        for (int i = 0; i < count; i++) {
            iteration += between(0, 2) == 0;
            bool near = between(0, 1) && i > 0 && items[i - 1].iteration == iteration;
            low = near ? low + between(-8, 8) : (round % 5 ? between(-room, room) : low + between(2, 40));
            items[i] = (struct span){{low, low + between(-1, 8)}, iteration, between(0, 2) == 0};
            spans_touch(&spans, iteration, low, items[i].bytes.high, items[i].written);
        }
        struct xcc_region footprint = FLAT(-room, between(0, 3) ? 3 * room : 0, 0);
        footprint.low = between(-room, room - 1);
        footprint.high = footprint.low + between(-1, 9);
        footprint.mode = (int)between(0, 1);
        items[count] =
            (struct span){{footprint.low, footprint.size ? footprint.high : footprint.low}, -1, footprint.mode};

        bool expected = true;
        for (int i = 0; i <= count; i++) {
            for (int j = 0; j < i; j++)
                expected &= !conflict(items[i], items[j]);
        }
        CHECK(spans_independent(&spans, &(struct xcc_shape){.count = iteration + 1, .regions = &footprint}, 1) ==
              expected);
        spans_free(&spans);
        seen[expected]++;
    }
    CHECK(seen[0] > 2000 && seen[1] > 2000);
}

static void too_many_spans(void)
{
    struct xcc_spans spans = {0};
    struct xcc_shape shape = {.count = MAX_SPANS + 1};
    for (int64_t i = 0; i < MAX_SPANS; i++) {
        spans_touch(&spans, i, 8 * i, 8 * i + 4, XCC_MAY_WRITE);
        spans_touch(&spans, i, 8 * i + 4, 8 * i + 8, XCC_MAY_WRITE);
    }
    CHECK(spans_independent(&spans, &shape, 0));
    spans_touch(&spans, MAX_SPANS, -8, -4, XCC_READ);
    CHECK(!spans_independent(&spans, &shape, 0));
    spans_free(&spans);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {SCENARIO(random_pairs), SCENARIO(real_shapes), SCENARIO(extreme_values),
                                                SCENARIO(random_spans), SCENARIO(too_many_spans)};
    return run_scenario(scenarios, LENGTH(scenarios), argv[argc - 1]);
}
