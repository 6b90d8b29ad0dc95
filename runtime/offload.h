/* Brings devices into a launch. One launch of the process has them at a time, and others go on without. */
#ifndef XCC_OFFLOAD_H
#define XCC_OFFLOAD_H

#include "placement.h"
#include "share.h"

struct offload {
    struct sharing sharing;
    struct site *site; /* null once it is closed */
};

/* For a loop with a list of workers: false if none of its devices will ever run it. */
INTERNAL bool offload_is_possible(struct loop_state *state);

/* Those of `devices` that can run the loop. Slow the first time, and not for a signal handler. */
INTERNAL crew_set offload_ready(struct loop_state *state, crew_set devices);

/* True if the devices of the loop's list are to take part in a prepared job. */
INTERNAL bool offload_listed(struct offload *offload, struct loop_state *state, struct job *job);

/* In place of the CPU worker's `run`. */
INTERNAL void offload_run(struct offload *offload, const struct slice *slice);

/* Must follow a true result. Harmless if it is repeated. */
INTERNAL void offload_close(struct offload *offload);

#endif
