/* The data that a visit keeps on a device, and the launches that it queues there. */
#ifndef XCC_STAY_DATA_H
#define XCC_STAY_DATA_H

#include "stay.h"

struct holding;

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

#endif
