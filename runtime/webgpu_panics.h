/* Survives the panics of a library that is written in Rust. */
#ifndef XCC_WEBGPU_PANICS_H
#define XCC_WEBGPU_PANICS_H

#include "base.h"

/* Prepares the library that holds the function at this address. Called once. False if that failed. */
INTERNAL bool panics_divert(uintptr_t function);

/* Calls `work`, in which the library prints nothing. False if it panicked: the call was then abandoned,
 * with whatever locks it held. Any number of threads may be here at once. */
INTERNAL bool panics_survive(void (*work)(void *), void *context);

#endif
