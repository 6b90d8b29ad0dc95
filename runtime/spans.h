/* The part of a guard that compares the byte ranges which an inspector reports. */
#ifndef XCC_SPANS_H
#define XCC_SPANS_H

#include "memory.h"

/* 128 MiB, and as much again while they are sorted. With more, the guard fails. */
enum { MAX_SPANS = 1 << 22 };

struct span {
    struct range bytes;
    int64_t iteration;
    bool written;
};

/* All zeros is an empty list. */
struct xcc_spans {
    struct block block;
    int64_t count;
    bool unsorted;
    bool incomplete; /* one was lost, to MAX_SPANS or for lack of memory */
};

static inline struct span *spans_items(const struct xcc_spans *spans)
{
    return (struct span *)spans->block.start;
}

/* The service `touch` of xcc_abi.h. */
INTERNAL void spans_touch(struct xcc_spans *spans, xcc_i64 iteration, xcc_i64 low, xcc_i64 high, int mode);

/* By where they start. False if the list is incomplete or there is no memory. */
INTERNAL bool spans_sort(struct xcc_spans *spans);

/* Whether the guard holds, by the rule that xcc_abi.h gives for `touch`. */
INTERNAL bool spans_independent(struct xcc_spans *spans, const struct xcc_shape *shape, int region_count);

INTERNAL void spans_free(struct xcc_spans *spans);

#endif
