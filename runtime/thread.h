/* The runtime's own threads. None of this is safe in a signal handler, and none is a cancellation point. */
#ifndef XCC_THREAD_H
#define XCC_THREAD_H

#include <pthread.h>

#include "base.h"

/* All zeros is none. */
struct thread {
    pthread_t id;
    bool started;
};

/* It gets a large stack, and blocks all signals but the faults. */
INTERNAL bool thread_start(struct thread *thread, void *(*function)(void *), void *argument);

/* For a thread that is about to end: no signal is handled meanwhile. Harmless if there is none. */
INTERNAL void thread_join(struct thread *thread);

/* Instead: it is never waited for. */
INTERNAL void thread_detach(struct thread *thread);

#endif
