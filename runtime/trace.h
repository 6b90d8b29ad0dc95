/* XCC_TRACE: a timeline in the Trace Event format, which Perfetto opens. Without it, these do nothing. */
#ifndef XCC_TRACE_H
#define XCC_TRACE_H

#include "device.h"

/* A tile that the calling thread has just finished. */
INTERNAL void trace_cpu_tile(const struct xcc_loop_info *info, struct range tile, int64_t start);

INTERNAL void trace_batch(const struct xcc_loop_info *info, int worker, struct range tile,
                          const struct tile_times *times);
INTERNAL void trace_fault(const struct xcc_loop_info *info, int worker, enum fault fault);

/* Writes the file, unless this process is a fork. */
INTERNAL void trace_write(void);

#endif
