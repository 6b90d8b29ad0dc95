/* The scheduler's side of a stay: whether and where it holds data, and what a launch inside it does. */
#ifndef XCC_VISIT_H
#define XCC_VISIT_H

#include "loop.h"
#include "stay.h"

/* As stay_visit, but null for a signal handler that has interrupted the visit. */
INTERNAL struct visit *visit_of(const struct xcc_loop *loop);

/* Hears of each member's prepared job, and may start or stop holding data. True if the job is to run there. */
INTERNAL bool visit_takes(struct visit *visit, struct loop_state *state, const struct job *job);

/* Runs it there. If that fails, the visit is settled and the job has not run. */
INTERNAL enum fault visit_runs(struct visit *visit, struct loop_state *state, struct job *job);

/* Holds data again, on the device that it has just released. */
INTERNAL void visit_resume(struct visit *visit);

#endif
