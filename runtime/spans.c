/* Collects spans, sorts them by address, and looks for a conflict in one sweep. */
#include "spans.h"

#include <string.h>

#include "overlap.h"

static bool make_room(struct xcc_spans *spans)
{
    struct block larger = {0};
    if (spans->count < MAX_SPANS && !spans->incomplete)
        larger = memory_borrow(2 * spans->block.bytes);
    if (!larger.start) {
        spans->incomplete = true;
        return false;
    }
    if (spans->block.start)
        memcpy(larger.start, spans->block.start, (size_t)spans->block.bytes);
    memory_return(&spans->block);
    spans->block = larger;
    return true;
}

void spans_touch(struct xcc_spans *spans, xcc_i64 iteration, xcc_i64 low, xcc_i64 high, int mode)
{
    if (low >= high)
        return;
    bool written = mode != XCC_READ;
    if (spans->count > 0) {
        struct span *last = &spans_items(spans)[spans->count - 1];
        spans->unsorted |= low < last->bytes.low;
        if (last->iteration == iteration && last->written == written && low <= last->bytes.high &&
            last->bytes.low <= high) {
            last->bytes = (struct range){min64(low, last->bytes.low), max64(high, last->bytes.high)};
            return;
        }
    }
    if (spans->count * (int64_t)sizeof(struct span) < spans->block.bytes || make_room(spans))
        spans_items(spans)[spans->count++] = (struct span){{low, high}, iteration, written};
}

static void insertion_sort(struct span *items, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        struct span moved = items[i];
        int64_t place = i;
        for (; place > 0 && items[place - 1].bytes.low > moved.bytes.low; place--)
            items[place] = items[place - 1];
        items[place] = moved;
    }
}

/* Orders as `low` does, but unsigned. */
static uint64_t sort_key(const struct span *span)
{
    return (uint64_t)span->bytes.low ^ UINT64_C(1) << 63;
}

static void sort_by_byte(struct span *to, const struct span *from, int64_t count, int shift)
{
    uint32_t places[257] = {0};
    for (int64_t i = 0; i < count; i++)
        places[(sort_key(&from[i]) >> shift & 0xff) + 1]++;
    for (int digit = 0; digit < 256; digit++)
        places[digit + 1] += places[digit];
    for (int64_t i = 0; i < count; i++)
        to[places[sort_key(&from[i]) >> shift & 0xff]++] = from[i];
}

/* Visits only the bits in which the addresses differ, which are few. */
static bool radix_sort(struct xcc_spans *spans)
{
    struct block other = memory_borrow(spans->block.bytes);
    if (!other.start)
        return false;
    uint64_t varying = 0;
    for (int64_t i = 1; i < spans->count; i++)
        varying |= sort_key(&spans_items(spans)[i]) ^ sort_key(&spans_items(spans)[0]);
    while (varying) {
        int shift = __builtin_ctzll(varying);
        struct block sorted = other;
        sort_by_byte((struct span *)sorted.start, spans_items(spans), spans->count, shift);
        other = spans->block;
        spans->block = sorted;
        varying &= ~(UINT64_C(0xff) << shift);
    }
    memory_return(&other);
    return true;
}

bool spans_sort(struct xcc_spans *spans)
{
    enum { FEW = 48 };
    if (spans->incomplete)
        return false;
    if (spans->unsorted && spans->count <= FEW)
        insertion_sort(spans_items(spans), spans->count);
    else if (spans->unsorted && !radix_sort(spans))
        return false;
    spans->unsorted = false;
    return true;
}

/* How far some spans reach: the furthest end, its iteration, and the furthest of any other iteration. */
struct frontier {
    int64_t high, iteration, others_high;
};

static bool crosses(const struct frontier *frontier, const struct span *span)
{
    return span->bytes.low < (span->iteration == frontier->iteration ? frontier->others_high : frontier->high);
}

static void advance(struct frontier *frontier, const struct span *span)
{
    if (span->iteration == frontier->iteration)
        frontier->high = max64(frontier->high, span->bytes.high);
    else if (span->bytes.high > frontier->high)
        *frontier = (struct frontier){span->bytes.high, span->iteration, frontier->high};
    else
        frontier->others_high = max64(frontier->others_high, span->bytes.high);
}

/* Expects the spans sorted. */
static bool conflicts_with_region(const struct xcc_spans *spans, const struct xcc_region *region)
{
    const struct span *items = spans_items(spans);
    for (int64_t i = 0; i < spans->count && items[i].bytes.low < region->high; i++) {
        if (items[i].bytes.high > region->low && (items[i].written || region->mode != XCC_READ))
            return true;
    }
    return false;
}

bool spans_independent(struct xcc_spans *spans, const struct xcc_shape *shape, int region_count)
{
    if (!spans_sort(spans))
        return false;
    struct frontier all = {INT64_MIN, 0, INT64_MIN};
    struct frontier writes = all;
    for (int64_t i = 0; i < spans->count; i++) {
        const struct span *span = &spans_items(spans)[i];
        if (crosses(span->written ? &all : &writes, span))
            return false;
        advance(&all, span);
        if (span->written)
            advance(&writes, span);
    }
    for (int k = 0; k < region_count; k++) {
        const struct xcc_region *region = &shape->regions[k];
        struct range hull = overlap_hull(region, shape->count).bytes;
        int64_t reach = region->mode == XCC_READ ? writes.high : all.high;
        if (hull.low < hull.high && region->low < reach && conflicts_with_region(spans, region))
            return false;
    }
    return true;
}

void spans_free(struct xcc_spans *spans)
{
    memory_return(&spans->block);
    *spans = (struct xcc_spans){0};
}
