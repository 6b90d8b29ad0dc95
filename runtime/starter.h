/* Starts drivers and compiles kernels on a thread of its own, while the CPU works. For the holder of the claim. */
#ifndef XCC_STARTER_H
#define XCC_STARTER_H

#include "loop.h"

/* How long it would take to ready these devices for a loop; all that there may be, if there is no census yet. */
INTERNAL int64_t starter_estimate(const struct loop_state *state, crew_set devices);

/* For anyone. It takes a core, so a timing that it overlaps says little. */
INTERNAL bool starter_is_busy(void);
INTERNAL bool starter_has_run_since(int64_t time);

/* Readies the devices for each loop, or takes the census and readies its cards. The list must last. False in a
 * signal handler, or if it is busy. */
INTERNAL bool starter_start(struct xcc_loop *const *loops, int count, crew_set devices);

#endif
