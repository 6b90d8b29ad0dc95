/* The times of all loops, parallel or not, in a program that was built with -fxcc-profile. */
#ifndef XCC_TIMERS_H
#define XCC_TIMERS_H

#include "text.h"

/* Adds to a loop's entry in the run report the fields of its timer, if it has one. */
INTERNAL void timers_add_fields(struct text *text, const struct xcc_loop_info *info);

/* Adds an entry for each timer that no entry has had. */
INTERNAL void timers_add_loops(struct text *text, bool follows);

#endif
