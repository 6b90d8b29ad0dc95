/* Which workers run a loop. It reads no clock. */
#ifndef XCC_PLACEMENT_H
#define XCC_PLACEMENT_H

#include "crew.h"
#include "curve.h"

/* The runs of one loop whose count, and whose work for each iteration, have the same logarithms. */
struct site {
    struct site *next;
    int64_t count, work; /* of its first run */
    struct curve curves[MAX_WORKERS];
};

/* Adds one to the list if need be. Null if there is no memory. */
INTERNAL struct site *site_for(struct site **list, int64_t count, int64_t work);

#endif
