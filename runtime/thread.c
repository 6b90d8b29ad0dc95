/* Signals are blocked while a thread is started or joined, so a handler that jumps away never loses track of a thread.
 */
#include "thread.h"

#include <signal.h>
#include <sys/resource.h>

/* Twice the main thread's, since a kernel may hold more private data than the original does. */
static size_t stack_bytes(void)
{
    enum { LEAST = 8 << 20, MOST = 256 << 20 };
    struct rlimit limit = {LEAST, LEAST};
    getrlimit(RLIMIT_STACK, &limit);
    return 2 * (size_t)max64(limit.rlim_cur < MOST ? (int64_t)limit.rlim_cur : MOST, LEAST);
}

/* A new thread inherits the mask. A fault must stay deliverable, or it would bypass the program's handler. */
static void block_asynchronous_signals(sigset_t *previous)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, previous);
}

bool thread_start(struct thread *thread, void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, stack_bytes());
    sigset_t mask;
    block_asynchronous_signals(&mask);
    bool started = pthread_create(&thread->id, &attributes, function, argument) == 0;
    thread->started = started;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void thread_join(struct thread *thread)
{
    if (!thread->started)
        return;
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_join(thread->id, NULL);
    thread->started = false;
    pthread_setcancelstate(cancel_state, &cancel_state);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void thread_detach(struct thread *thread)
{
    pthread_detach(thread->id);
    thread->started = false;
}
