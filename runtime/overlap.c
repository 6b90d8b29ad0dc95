/* Decides whether two footprints share a byte.
 *
 * Most pairs are different arrays, which their hulls settle. Otherwise the two share a byte
 * exactly if the difference of their addresses can be small:
 *
 *     low <= sum(stride[k] * x[k]) <= high,   0 <= x[k] <= last[k].
 *
 * That is NP-hard in general. But in real arrays each stride exceeds what the smaller ones
 * can reach, so a search from the largest stride down has a candidate or two at each level.
 * A search that runs out of steps answers "may overlap". */
#include "overlap.h"

enum { MAX_TERMS = 2 * XCC_MAX_DIMS + 2, SEARCH_STEPS = 256 };

/* No sum of MAX_TERMS + 4 numbers under twice this overflows. */
#define REGULAR_LIMIT (INT64_C(1) << 57)

/* A coupled term stands for a number of iterations, and two such add up to `last` at most. */
enum coupling { UNCOUPLED, COUPLED, COUPLED_MIRRORED };

struct term {
    int64_t stride, last;
    int64_t reach; /* the largest sum of the terms after this one */
    enum coupling coupling;
};

/* The terms have positive strides, in falling order. */
struct question {
    int64_t low, high;
    int count, steps_left;
    struct term terms[MAX_TERMS];
};

/* Grows `bytes` by an index in [0, count). False if that overflows. */
static bool sweep(struct range *bytes, int64_t stride, int64_t count)
{
    int64_t reach = 0;
    if (__builtin_mul_overflow(stride, count - 1, &reach))
        return false;
    if (reach < 0)
        return !__builtin_add_overflow(bytes->low, reach, &bytes->low);
    return !__builtin_add_overflow(bytes->high, reach, &bytes->high);
}

struct hull overlap_hull(const struct xcc_region *region, int64_t iterations)
{
    const struct hull empty = {{0, 0}, false};
    const struct hull unknown = {{region->low, region->high}, false};
    if (region->size <= 0 || iterations <= 0)
        return empty;
    if (region->dims < 0 || region->dims > XCC_MAX_DIMS)
        return unknown;

    struct range bytes = {region->start, 0};
    bool fits = !__builtin_add_overflow(region->start, region->size, &bytes.high);
    fits = fits && sweep(&bytes, region->step, iterations);
    for (int k = 0; k < region->dims; k++) {
        if (region->dim[k].count <= 0)
            return empty;
        fits = fits && sweep(&bytes, region->dim[k].stride, region->dim[k].count);
    }
    if (!fits)
        return unknown;
    return (struct hull){
        .bytes = {max64(bytes.low, region->low), min64(bytes.high, region->high)},
        .regular = (uint64_t)bytes.high - (uint64_t)bytes.low < (uint64_t)REGULAR_LIMIT,
    };
}

static void add_constant(struct question *question, int64_t constant)
{
    question->low -= constant;
    question->high -= constant;
}

/* Adds stride * x for x in [0, last]. A negative stride counts down from `last` instead. */
static void add_term(struct question *question, int64_t stride, int64_t last, enum coupling coupling)
{
    if (stride == 0 || last == 0)
        return;
    if (stride < 0) {
        add_constant(question, stride * last);
        stride = -stride;
        coupling = coupling == COUPLED ? COUPLED_MIRRORED : coupling;
    }
    struct term *terms = question->terms;
    for (int k = 0; k < question->count && coupling == UNCOUPLED; k++) {
        if (terms[k].stride == stride && terms[k].coupling == UNCOUPLED) {
            terms[k].last += last;
            return;
        }
    }
    int place = question->count++;
    for (; place > 0 && terms[place - 1].stride < stride; place--)
        terms[place] = terms[place - 1];
    terms[place] = (struct term){.stride = stride, .last = last, .coupling = coupling};
}

/* Asks whether an address of `a` minus one of `b` lets their bytes meet, leaving out the iterations. */
static void pose(struct question *question, const struct xcc_region *a, const struct xcc_region *b)
{
    question->low = 1 - a->size;
    question->high = b->size - 1;
    question->count = 0;
    question->steps_left = SEARCH_STEPS;
    add_constant(question, a->start - b->start);
    for (int k = 0; k < a->dims; k++)
        add_term(question, a->dim[k].stride, a->dim[k].count - 1, UNCOUPLED);
    for (int k = 0; k < b->dims; k++) {
        if (b->dim[k].count > 1)
            add_term(question, -b->dim[k].stride, b->dim[k].count - 1, UNCOUPLED);
    }
}

/* Whether [low, high], with high >= 0, holds a multiple of the gcd of the strides from `level` on. */
static bool gcd_allows(const struct question *question, int level, int64_t low, int64_t high)
{
    int64_t gcd = 0;
    for (int k = level; k < question->count; k++) {
        for (int64_t other = question->terms[k].stride; other != 0;) {
            int64_t remainder = gcd % other;
            gcd = other;
            other = remainder;
        }
    }
    return gcd == 0 || high - high % gcd >= low;
}

/* Whether the terms from `level` on may add up to something in [low, high], when the coupled
 * ones among them have `spent` fewer iterations to share. */
static bool may_reach(struct question *question, int level, int64_t low, int64_t high, int64_t spent)
{
    if (high < 0)
        return false;
    if (level >= question->count)
        return low <= 0;
    const struct term *term = &question->terms[level];
    int64_t first = low > term->reach ? divide_up(low - term->reach, term->stride) : 0;
    int64_t last = min64(term->last, high / term->stride);
    if (term->coupling == COUPLED)
        last = min64(last, term->last - spent);
    if (term->coupling == COUPLED_MIRRORED)
        first = max64(first, spent);
    if (last - first > 2 && !gcd_allows(question, level, low, high))
        return false;

    for (int64_t x = first; x <= last; x++) {
        int64_t used = term->coupling == COUPLED_MIRRORED ? term->last - x : x;
        int64_t sum = x * term->stride;
        if (--question->steps_left < 0 ||
            may_reach(question, level + 1, low - sum, high - sum, term->coupling == UNCOUPLED ? spent : used))
            return true;
    }
    return false;
}

static bool may_be_solvable(struct question *question)
{
    /* A stride no wider than the window leaves no gap, so its term only widens the window. */
    for (; question->count > 0; question->count--) {
        const struct term *least = &question->terms[question->count - 1];
        if (least->coupling != UNCOUPLED || least->stride > question->high - question->low + 1)
            break;
        question->low -= least->stride * least->last;
    }
    int64_t reach = 0;
    for (int k = question->count; k > 0; k--) {
        struct term *term = &question->terms[k - 1];
        term->reach = reach;
        reach += term->stride * term->last;
    }
    return may_reach(question, 0, question->low, question->high, 0);
}

/* In any two iterations, equal or not. */
static bool may_meet(const struct xcc_region *a, const struct xcc_region *b, int64_t iterations)
{
    struct question question;
    pose(&question, a, b);
    if (iterations > 1) {
        add_term(&question, a->step, iterations - 1, UNCOUPLED);
        add_term(&question, -b->step, iterations - 1, UNCOUPLED);
    }
    return may_be_solvable(&question);
}

/* With `b` in iteration i and `a` in iteration i + 1 + d, where i + d <= iterations - 2. With
 * equal steps, i drops out. */
static bool may_meet_later(const struct xcc_region *a, const struct xcc_region *b, int64_t iterations)
{
    if (iterations < 2)
        return false;
    enum coupling coupling = a->step == b->step ? UNCOUPLED : COUPLED;
    struct question question;
    pose(&question, a, b);
    add_constant(&question, a->step);
    add_term(&question, a->step, iterations - 2, coupling);
    add_term(&question, a->step - b->step, iterations - 2, coupling);
    return may_be_solvable(&question);
}

static bool same_lattice(const struct xcc_region *a, const struct xcc_region *b)
{
    bool same = a->start == b->start && a->size == b->size && a->step == b->step && a->dims == b->dims;
    for (int k = 0; same && k < a->dims; k++)
        same = a->dim[k].stride == b->dim[k].stride && a->dim[k].count == b->dim[k].count;
    return same;
}

/* The usual case of a footprint against itself: each iteration's bytes end before the next one's begin. */
static bool steps_past_itself(const struct xcc_region *region)
{
    struct range bytes = {0, region->size};
    for (int k = 0; k < region->dims; k++)
        sweep(&bytes, region->dim[k].stride, region->dim[k].count);
    return region->step >= bytes.high - bytes.low || region->step <= bytes.low - bytes.high;
}

static bool meets_need(struct xcc_shape *shape, struct xcc_pair pair)
{
    const struct xcc_region *a = &shape->regions[pair.first];
    const struct xcc_region *b = &shape->regions[pair.second];
    int64_t iterations = shape->count;
    if (!ranges_meet((struct range){a->low, a->high}, (struct range){b->low, b->high}))
        return true;
    struct hull hull_a = overlap_hull(a, iterations);
    struct hull hull_b = a == b ? hull_a : overlap_hull(b, iterations);
    if (!ranges_meet(hull_a.bytes, hull_b.bytes))
        return true;

    /* Regular hulls that meet have starts under 2 * REGULAR_LIMIT apart. */
    if (!hull_a.regular || !hull_b.regular)
        return false;
    bool same = same_lattice(a, b);
    if (!same && (pair.need != XCC_NEED_INDEPENDENT || a->step != b->step) && !may_meet(a, b, iterations))
        return true;
    if (pair.need != XCC_NEED_INDEPENDENT && pair.need != XCC_NEED_PREFER_APART)
        return false;
    if (pair.need == XCC_NEED_PREFER_APART)
        shape->apart = 0;
    if (same)
        return steps_past_itself(a) || !may_meet_later(a, a, iterations);
    return !may_meet_later(a, b, iterations) && !may_meet_later(b, a, iterations);
}

int overlap_separate(struct xcc_shape *shape, const struct xcc_pair *pairs, xcc_i64 count)
{
    for (int64_t i = 0; i < count; i++) {
        if (!meets_need(shape, pairs[i]))
            return 0;
    }
    return 1;
}
