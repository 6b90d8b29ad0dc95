/* Workers by number, and sets of them. */
#ifndef XCC_CREW_H
#define XCC_CREW_H

#include "base.h"

/* The others are devices, numbered by fleet.c. */
enum { CPU_WORKER = 0, MAX_WORKERS = 16 };

/* A bit for each worker. */
typedef uint32_t crew_set;
enum { CPU_CREW = 1 << CPU_WORKER };

static inline crew_set crew_of(int worker)
{
    return (crew_set)1 << worker;
}

static inline crew_set devices_in(crew_set crew)
{
    return crew & ~(crew_set)CPU_CREW;
}

/* The lowest member from `from` on, or MAX_WORKERS. */
static inline int crew_next(crew_set crew, int from)
{
    return __builtin_ctz((crew | crew_of(MAX_WORKERS)) >> from) + from;
}

static inline bool is_one_worker(crew_set crew)
{
    return crew && !(crew & (crew - 1));
}

// NOLINTBEGIN(bugprone-macro-parentheses): `worker` is being declared
#define FOR_EACH_WORKER(worker, crew)                                                                                  \
    for (int worker = crew_next(crew, 0); (worker) < MAX_WORKERS; (worker) = crew_next(crew, (worker) + 1))
// NOLINTEND(bugprone-macro-parentheses)

#endif
