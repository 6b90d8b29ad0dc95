/* One sweep over the edges of two sets gives their union, their common part or their difference. */
#include "byteset.h"

#include <string.h>

bool block_reserve(struct block *block, int64_t bytes)
{
    if (bytes <= block->bytes)
        return true;
    struct block larger = memory_borrow(max64(bytes, 2 * block->bytes));
    if (!larger.start)
        return false;
    struct block smaller = *block;
    if (smaller.start)
        memcpy(larger.start, smaller.start, (size_t)smaller.bytes);
    *block = larger;
    memory_return(&smaller);
    return true;
}

static int64_t *reserve_edges(struct byte_set *set, int64_t ranges)
{
    if (block_reserve(&set->block, ranges * (int64_t)sizeof(struct range)))
        return (int64_t *)set->block.start;
    set->failed = true;
    return NULL;
}

void set_append(struct byte_set *set, struct range range)
{
    int64_t *edges = range.low < range.high ? reserve_edges(set, set->count + 1) : NULL;
    if (!edges)
        return;
    int64_t *end = edges + 2 * set->count;
    if (set->count > 0 && range.low <= end[-1]) {
        end[-1] = max64(end[-1], range.high);
    } else {
        end[0] = range.low;
        end[1] = range.high;
        set->count++;
    }
}

static bool set_keeps(enum set_operation operation, bool in_first, bool in_second)
{
    if (operation == SET_UNION)
        return in_first || in_second;
    return in_first && in_second == (operation == SET_COMMON);
}

/* The result is built behind the set's own edges, and then takes their place. */
static void sweep_edges(struct byte_set *set, enum set_operation operation, const int64_t *theirs, int64_t ranges)
{
    if (ranges == 0 && operation == SET_COMMON)
        set->count = 0;
    int64_t *ours = ranges > 0 ? reserve_edges(set, 2 * set->count + ranges) : NULL;
    if (!ours)
        return;
    int64_t our_end = 2 * set->count;
    int64_t their_end = 2 * ranges;
    int64_t *result = ours + our_end;
    int64_t made = 0;
    for (int64_t i = 0, j = 0; i < our_end || j < their_end;) {
        int64_t edge = min64(i < our_end ? ours[i] : INT64_MAX, j < their_end ? theirs[j] : INT64_MAX);
        i += i < our_end && ours[i] == edge;
        j += j < their_end && theirs[j] == edge;
        if (set_keeps(operation, i % 2, j % 2) != made % 2)
            result[made++] = edge;
    }
    memmove(ours, result, (size_t)made * sizeof *ours);
    set->count = made / 2;
}

void set_apply(struct byte_set *set, enum set_operation operation, const struct byte_set *other)
{
    set->failed |= other->failed;
    sweep_edges(set, operation, (const int64_t *)other->block.start, other->count);
}

void set_apply_range(struct byte_set *set, enum set_operation operation, struct range range)
{
    sweep_edges(set, operation, (const int64_t[]){range.low, range.high}, range.low < range.high);
}

void set_copy(struct byte_set *set, const struct byte_set *other)
{
    set_clear(set);
    set_apply(set, SET_UNION, other);
}

void set_widen(struct byte_set *set, int64_t granule)
{
    int64_t count = set->count;
    set->count = 0;
    for (int64_t i = 0; i < count; i++)
        set_append(set, range_widened(set_at(set, i), granule));
}

int64_t set_find(const struct byte_set *set, int64_t address)
{
    int64_t first = 0;
    for (int64_t end = set->count; first < end;) {
        int64_t middle = (first + end) / 2;
        if (set_at(set, middle).high > address)
            end = middle;
        else
            first = middle + 1;
    }
    return first;
}

bool set_meets(const struct byte_set *set, struct range range)
{
    int64_t index = set_find(set, range.low);
    return index < set->count && ranges_meet(set_at(set, index), range);
}

int64_t set_bytes(const struct byte_set *set)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < set->count; i++)
        bytes = capped_sum(bytes, range_size(set_at(set, i)));
    return bytes;
}
