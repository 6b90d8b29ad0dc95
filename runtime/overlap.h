/* The part of a guard that compares footprints. */
#ifndef XCC_OVERLAP_H
#define XCC_OVERLAP_H

#include "base.h"

/* The service `separate` of xcc_abi.h. */
INTERNAL int overlap_separate(struct xcc_shape *shape, const struct xcc_pair *pairs, xcc_i64 count);

struct hull {
    struct range bytes; /* covers the footprint over all iterations; empty if that is */
    bool regular;       /* the lattice is valid and spans under 2^57 bytes, so a few of its terms add safely */
};

INTERNAL struct hull overlap_hull(const struct xcc_region *region, int64_t iterations);

#endif
