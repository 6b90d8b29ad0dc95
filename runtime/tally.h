/* What each worker has done for a loop: counted for the report, and passed on to the trace. */
#ifndef XCC_TALLY_H
#define XCC_TALLY_H

#include "device.h"
#include "loop.h"

enum worker_counter { WORKER_TILES, WORKER_ITERATIONS, BYTES_UP, BYTES_DOWN, WORKER_COUNTERS };

struct tally {
    _Atomic int64_t counters[WORKER_COUNTERS];
    _Atomic int64_t faults[FAULTS];
};

/* The CPU counts its tiles by kernel, so it needs only the second. */
INTERNAL void tally_tile(struct loop_state *state, int worker, struct range tile);
INTERNAL void tally_iterations(struct loop_state *state, int worker, struct range tile);

INTERNAL void tally_fault(struct loop_state *state, int worker, enum fault fault);

/* The copies and launches of a tile, or of a stay if `tile` is empty. */
INTERNAL void tally_batch(struct loop_state *state, int worker, struct range tile, const struct tile_times *times);

#endif
