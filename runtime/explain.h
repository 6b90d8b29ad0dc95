/* The scheduler's choices in words. */
#ifndef XCC_EXPLAIN_H
#define XCC_EXPLAIN_H

#include "loop.h"

/* "as written", or "lanes on 4 threads". */
INTERNAL void explain_arrangement(struct text *text, const struct forms *forms, int arrangement);

/* Why the loop ran where it did, at the size that took the most time. One line. */
INTERNAL void explain_loop(struct text *text, struct loop_state *state);

/* At that size, in thousandths: the time as written, or of the plain form on one thread, over that of the best. Zero
 * unless one of those has been measured. */
INTERNAL int64_t explain_speedup(struct loop_state *state);

#endif
