/* XCC_CHECK=verify: runs the kernels, undoes them, and compares when the original has run.
 * One loop of the process is verified at a time. */
#ifndef XCC_VERIFY_H
#define XCC_VERIFY_H

#include "worker.h"

/* False while another launch is being verified. True obliges the caller to end with
 * verify_release, or with verify_undo and then verify_compare. */
INTERNAL bool verify_claim(const struct xcc_loop *loop, const void *frame);
INTERNAL void verify_release(void);

/* Copies what an opened and inspected job may write. `stack_top` is where the runtime's own
 * frames begin. False if that is too much, or there is no memory. */
INTERNAL bool verify_snapshot(const struct job *job, const void *stack_top);

/* After the kernels: keeps their results, with the errno that they would leave, and puts back the old bytes. */
INTERNAL void verify_undo(const struct job *job, int error);

/* After the original: aborts at a difference. */
INTERNAL void verify_compare(const xcc_u64 *outputs, int error);

#endif
