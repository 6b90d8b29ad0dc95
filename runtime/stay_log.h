/* The launches of a stay whose writes are not in host memory yet, so that a CPU can run them again. */
#ifndef XCC_STAY_LOG_H
#define XCC_STAY_LOG_H

#include "transfer.h"

/* All zeros to begin with. A signal handler that interrupts any change of it may replay it. */
struct stay_log {
    struct block entries;
    int64_t bytes;
    struct workbench bench; /* fits every job in the log, so that a replay cannot fail */
    uint32_t raised;        /* floating-point flags of the replays so far */
};

/* Sets aside the memory to add a job and to replay it. False if there is none, even in an empty log. */
INTERNAL bool log_prepare(struct stay_log *log, const struct job *job);
INTERNAL bool log_has_room(const struct stay_log *log, const struct job *job);

/* Before the job's results are merged into its frame. */
INTERNAL void log_add(struct stay_log *log, const struct job *job);

/* Runs the launches in order, for their writes alone, and empties the log. Returns how many there were. */
INTERNAL int64_t log_replay(struct stay_log *log);

#endif
