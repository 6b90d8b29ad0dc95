/* A loop's own time leaves out that of the timed loops within it, so the largest is where to look first.
 *
 * Reading the clock would slow a short loop, so only some of its runs are timed. Within another
 * timed loop those do not count at all: that one, not the short one, is worth making parallel. */
#include "timers.h"

#include <errno.h>
#include <string.h>

#include "settings.h"
#include "system.h"

enum { SAMPLE_EVERY = 251 }; /* a prime, so as not to keep step with the program */
#define SHORTEST_TIMED (20 * MICROSECOND)

static struct xcc_timer *_Atomic latest_timer;

/* The time of the timed loops that have ended within the innermost open one; negative if none is open. */
static _Thread_local int64_t timed_within = -1;

void xcc_time_begin(struct xcc_timing *timing, struct xcc_timer *timer)
{
    int error = errno;
    const struct settings *settings = settings_get();
    if (settings && settings->report == REPORT_FILE) {
        *timing = (struct xcc_timing){.timer = timer, .outer = timed_within, .start = sys_now()};
        timed_within = 0;
    } else {
        __atomic_store_n(&timer->skips, INT64_MAX, __ATOMIC_RELAXED);
    }
    errno = error;
}

static void enlist(struct xcc_timer *timer)
{
    timer->earlier = atomic_load(&latest_timer);
    while (!atomic_compare_exchange_weak(&latest_timer, &timer->earlier, timer)) {
    }
}

void xcc_time_end(struct xcc_timing *timing)
{
    int error = errno;
    struct xcc_timer *timer = timing->timer;
    int64_t time = sys_now() - timing->start;
    int64_t own = time - clamp64(timed_within, 0, time);
    bool is_short = time < SHORTEST_TIMED;
    int64_t runs = max64(__atomic_exchange_n(&timer->stands_for, is_short ? SAMPLE_EVERY : 1, __ATOMIC_RELAXED), 1);
    __atomic_store_n(&timer->skips, is_short ? SAMPLE_EVERY - 1 : 0, __ATOMIC_RELAXED);

    bool counts = !is_short || timing->outer < 0;
    timed_within = timing->outer + (counts && timing->outer >= 0 ? time : 0);
    if (counts) {
        /* A long run among short ones says nothing of those that were skipped. */
        __atomic_fetch_add(&timer->own_time, is_short ? own * runs : own, __ATOMIC_RELAXED);
        if (!__atomic_exchange_n(&timer->is_listed, 1, __ATOMIC_RELAXED))
            enlist(timer);
    }
    errno = error;
}

static void add_time(struct text *text, struct xcc_timer *timer)
{
    text_add(text, ", \"own_seconds\": ");
    text_add_decimal(text, __atomic_load_n(&timer->own_time, __ATOMIC_RELAXED), 9);
    timer->is_reported = 1;
}

void timers_add_fields(struct text *text, const struct xcc_loop_info *info)
{
    for (struct xcc_timer *timer = atomic_load(&latest_timer); timer; timer = timer->earlier) {
        bool is_there = timer->line == info->line && timer->column == info->column && !strcmp(timer->file, info->file);
        if (is_there && !timer->is_reported) {
            add_time(text, timer);
            return;
        }
    }
}

void timers_add_loops(struct text *text, bool follows)
{
    for (struct xcc_timer *timer = atomic_load(&latest_timer); timer; timer = timer->earlier) {
        if (timer->is_reported)
            continue;
        text_add(text, follows ? ",\n{\"file\": " : "\n{\"file\": ");
        text_add_json(text, timer->file);
        text_add_field(text, ", \"line\": ", timer->line);
        text_add_field(text, ", \"column\": ", timer->column);
        text_add(text, ", \"parallel_runs\": 0, \"guard_failures\": 0, \"seconds\": 0, \"tiles\": {}");
        add_time(text, timer);
        text_add(text, "}");
        follows = true;
    }
}
