/* The data that a visit keeps on a device, and the launches that it queues there. */
#ifndef XCC_STAY_DATA_H
#define XCC_STAY_DATA_H

#include "stay.h"
#include "stay_log.h"

enum { MEMOS = 32 };

/* A launch whose bytes are all resident and marked. Another with the same reaches needs no more than that. */
struct memo {
    const struct xcc_device_plan *plan;
    int64_t offset; /* in `memo_bytes`, of its reaches and then its placements */
};

struct holding {
    struct visit *visit;
    struct mirror *mirror;
    const struct xcc_host_span *spans;
    int64_t span_count;

    struct byte_set surely_written, maybe_written, changed;
    bool status_cleared;
    int64_t at_risk; /* the device's time since the last write-back */
    struct stay_log log;

    struct footprint footprint;
    struct memo memos[MEMOS];
    int memo_count;
    int64_t memos_end;
    struct block memo_bytes;
};

/* Claims the device; null if it is busy or lost. The spans must last until it is let go. */
INTERNAL struct holding *holding_open(struct visit *visit, struct device *device, const struct xcc_host_span *spans,
                                      int64_t span_count);

/* As stay_run, stay_wait, stay_fetch and stay_settle, but they may change errno. */
INTERNAL enum fault holding_run(struct holding *holding, struct job *job);
INTERNAL void holding_wait(struct holding *holding);
INTERNAL void holding_fetch(struct holding *holding, struct range bytes);
INTERNAL void holding_settle(struct holding *holding);

/* Each brings host memory up to date, lets the device go, and returns the floating-point flags that replays have
 * raised. The second calls no driver, and serves a signal handler that has interrupted any function here. */
INTERNAL uint32_t holding_close(struct holding *holding);
INTERNAL uint32_t holding_abandon(struct holding *holding);

/* The rest is for holding_run. After any fault that these return, the caller must recover. */

INTERNAL bool holding_is_dirty(const struct holding *holding);
INTERNAL void holding_forget_memos(struct holding *holding);
INTERNAL void holding_forget(struct holding *holding); /* all that is on the device, and the log */
INTERNAL void holding_recover(struct holding *holding, enum fault to_report); /* replays the log first */

/* The next report of work starts now, unless it has started. */
INTERNAL void holding_start_clock(struct holding *holding);

INTERNAL enum fault holding_await(struct holding *holding);  /* the batch that is flying */
INTERNAL enum fault holding_send(struct holding *holding);   /* the queue, once that one has ended */
INTERNAL enum fault holding_finish(struct holding *holding); /* both, to their ends */

/* Finishes, and stores the written bytes that are `within`. They still count as written. */
INTERNAL enum fault holding_store(struct holding *holding, struct range within);

/* Stores them all, and empties the log. Unless it is `keeping` the data, the caller must forget that next. */
INTERNAL enum fault holding_write_back(struct holding *holding, bool keeping);

#endif
