/* Sets of addresses, as sorted ranges that do not touch. */
#ifndef XCC_BYTESET_H
#define XCC_BYTESET_H

#include "memory.h"

/* All zeros is the empty set. Its memory only grows, so that a set in steady use costs no system call. */
struct byte_set {
    struct block block; /* of edges: where the first range starts, where it ends, and so on */
    int64_t count;      /* of ranges */
    bool failed;        /* for lack of memory it is wrong, as is any set made from it */
};

enum set_operation { SET_UNION, SET_COMMON, SET_MINUS };

static inline struct range set_at(const struct byte_set *set, int64_t index)
{
    const int64_t *edges = (const int64_t *)set->block.start;
    return (struct range){edges[2 * index], edges[2 * index + 1]};
}

static inline void set_clear(struct byte_set *set)
{
    set->count = 0;
    set->failed = false;
}

static inline int64_t range_size(struct range range)
{
    return range.high - range.low;
}

static inline bool range_covers(struct range outer, struct range inner)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

/* Out to multiples of a power of two. */
static inline struct range range_widened(struct range range, int64_t granule)
{
    return (struct range){range.low & -granule, (range.high + granule - 1) & -granule};
}

/* Makes a block at least this large, and keeps what it holds. On failure nothing has changed. */
INTERNAL bool block_reserve(struct block *block, int64_t bytes);

/* `range` must not start before the set's last range does. */
INTERNAL void set_append(struct byte_set *set, struct range range);

/* These change `set`. */
INTERNAL void set_apply(struct byte_set *set, enum set_operation operation, const struct byte_set *other);
INTERNAL void set_apply_range(struct byte_set *set, enum set_operation operation, struct range range);
INTERNAL void set_copy(struct byte_set *set, const struct byte_set *other);
INTERNAL void set_widen(struct byte_set *set, int64_t granule);

/* The first range that ends above `address`, or the count. */
INTERNAL int64_t set_find(const struct byte_set *set, int64_t address);
INTERNAL bool set_meets(const struct byte_set *set, struct range range);
INTERNAL int64_t set_bytes(const struct byte_set *set);

#endif
