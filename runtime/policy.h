/* Chooses how to run a loop, from how long its earlier runs took. Nothing here reads a clock
 * or starts a thread: times come in as numbers, so a simulator can drive it. */
#ifndef XCC_POLICY_H
#define XCC_POLICY_H

#include "base.h"

enum { MAX_FORMS = 8, ARRANGEMENTS = 1 + 2 * MAX_FORMS, MAX_SAMPLES = 7, SIZE_CLASSES = 63 };

/* An arrangement is the loop as written, or a form on one thread or on all. Forms are numbered
 * from 0 among those that are usable, and a higher one is expected to be faster. */
enum { AS_WRITTEN = 0 };

static inline int arrangement_of(int form, bool shared)
{
    return 1 + 2 * form + shared;
}

static inline int form_of(int arrangement)
{
    return (arrangement - 1) / 2;
}

static inline bool is_shared(int arrangement)
{
    return arrangement != AS_WRITTEN && arrangement % 2 == 0;
}

/* What there is to choose from. */
struct menu {
    int forms;
    int64_t granules[MAX_FORMS];
    int (*threads)(void); /* slow at first, so asked only about loops that threads might help */
    bool forced;          /* shared arrangements only */
    bool doubtful;        /* begin as written, however large the work */
};

struct choice {
    unsigned char arrangement;
    bool timed : 1;  /* tell policy_record how long it took */
    bool trial : 1;  /* nothing is known: run the slices of a trial, then call policy_record_trial */
    bool bypass : 1; /* as written for good, and so short that the host should stop asking */
    bool heavy : 1;  /* long enough that the host must keep asking */
};

struct sample {
    int arrangement;
    int64_t work;
    int64_t time;      /* nanoseconds, with the guard and the inspector */
    int64_t inspector; /* the inspector's part */
    bool helped;       /* more than one thread took part */
};

/* What is known about one arrangement. Times are scaled to the middle of the size class. */
struct standing {
    int64_t time; /* 0: never measured */
    int64_t due;  /* the launch from which it may challenge again */
    int losses;
};

/* The runs of one loop whose work has the same logarithm. All zeros is a new one. Any number
 * of threads may use it; one that finds it locked goes on without. */
struct size_class {
    _Atomic int32_t countdown;   /* launches that need nothing but `settled` */
    _Atomic int64_t serial_time; /* the best on one thread, roughly */
    _Atomic struct choice settled;
    _Atomic bool locked;

    bool begun, inspector_is_costly;
    int64_t work; /* of the latest sample */
    int best, measuring;
    int64_t launches, checkups;
    int64_t rested, stalled;      /* the launches of the last rest, and the time that they lost to stalls */
    int64_t crowding;             /* what stalls add to a shared run, in parts of CROWDING_UNIT */
    int64_t samples[MAX_SAMPLES]; /* of `measuring`, in rising order */
    int sample_count;
    bool warm;
    int64_t warming, waste; /* the time of the runs before that, and its excess over the best */
    struct standing standings[ARRANGEMENTS];
};

static inline int size_class_of(int64_t work)
{
    return floor_log2(max64(work, 1));
}

INTERNAL struct choice policy_choose(struct size_class *class, const struct menu *menu, int64_t work);
INTERNAL void policy_record(struct size_class *class, const struct menu *menu, const struct sample *sample);

/* Notes that a shared run, not timed, waited long for one of its threads. */
INTERNAL void policy_record_stall(struct size_class *class, int64_t time);

/* `rates` are those of a finished trial. */
INTERNAL void policy_record_trial(struct size_class *class, const struct sample *sample, const int64_t *rates);

/* Spaces out the attempts at a guard that keeps failing. All zeros is a new one. Threads that
 * race on it can only misplace an attempt. */
struct backoff {
    _Atomic int32_t failures; /* in a row */
    _Atomic int32_t skips;
    _Atomic int32_t tiny_runs; /* in a row, of the loop as written after a failure */
    _Atomic int64_t gate;      /* the largest that failed */
};

INTERNAL bool backoff_skips(struct backoff *backoff, int64_t gate);
INTERNAL void backoff_fail(struct backoff *backoff, int64_t gate);
INTERNAL void backoff_succeed(struct backoff *backoff);

/* Takes the time of the loop as written after a failure. True if the host should stop asking. */
INTERNAL bool backoff_record(struct backoff *backoff, int64_t time);

#endif
