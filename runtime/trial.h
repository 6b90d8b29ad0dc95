/* Steers the first run of a size class, which may be the only one, by timing slices of it.
 * Like the policy, it reads no clock. */
#ifndef XCC_TRIAL_H
#define XCC_TRIAL_H

#include "policy.h"

enum trial_stage { TRIAL_SCOUT, TRIAL_LEAD, TRIAL_RIVAL, TRIAL_LEAD_AGAIN, TRIAL_REST };

struct trial {
    /* The slice to run now; empty at the end, when `arrangement` is the one that won. */
    struct range iterations;
    int arrangement;

    int64_t rates[ARRANGEMENTS]; /* each one's time for some fixed number of iterations, or 0 */
    const struct menu *menu;
    int64_t count;
    enum trial_stage stage;
};

INTERNAL void trial_start(struct trial *trial, const struct menu *menu, int64_t count, int64_t work);

/* Right after `trial_start`: the highest form is to run it all, on all threads. */
INTERNAL void trial_skip(struct trial *trial);

/* Takes the time of the slice that has just run, and sets the next. */
INTERNAL void trial_advance(struct trial *trial, int64_t time);

#endif
