/* The runtime's entry points, its start and its end. A launch runs the loop's guard here, and route.c takes over. */
#include "launch.h"

#include <errno.h>

#include "learned.h"
#include "offload.h"
#include "overlap.h"
#include "par.h"
#include "pool.h"
#include "report.h"
#include "starter.h"
#include "trace.h"
#include "verify.h"
#include "visit.h"

/* A link names this symbol to pull the runtime out of its archive. */
const char xcc_runtime_anchor = XCC_ABI_VERSION;

/* A gate may be a count before its division, and so positive for an empty run. A larger one may not tell the size. */
enum { LARGEST_EMPTY_GATE = 1 << 16 };

static int are_readable(xcc_i64 first, xcc_i64 last)
{
    int saved = errno;
    bool readable = first > 0 && last >= first && sys_readable(first) &&
                    (first / SYS_PAGE == last / SYS_PAGE || sys_readable(last));
    errno = saved;
    return readable;
}

static const struct xcc_services services = {
    .separate = overlap_separate, .touch = spans_touch, .readable = are_readable};

static bool obeys_cost(const struct launch *launch)
{
    return launch->state->workers->setting == WORKERS_AUTO && launch->settings->check == CHECK_OFF;
}

xcc_i64 launch_guard_failed(struct launch *launch)
{
    launch_count(launch, GUARD_FAILURES, 1);
    par_guard_failed(launch->state);
    if (!obeys_cost(launch))
        return XCC_DECLINED;
    backoff_fail(&launch->state->backoff, launch->gate);
    return issue_ticket(TICKET_AFTER_FAILURE, launch->gate);
}

/* Each thread has its own errno, so a loop that sets it must not also reach it through a pointer. */
static bool touches_errno(const struct job *job)
{
    if (!(job->info->flags & XCC_SETS_ERRNO) || job->shape.count <= 0)
        return false;
    struct range own = {(intptr_t)&errno, (intptr_t)(&errno + 1)};
    for (int number = 0; number < job->info->region_count; number++) {
        if (ranges_meet(overlap_hull(&job->shape.regions[number], job->shape.count).bytes, own))
            return true;
    }
    return false;
}

/* Tells a rescheduled nest how to cut itself. A check takes small blocks of odd sizes. If the nest has launches
 * inside it, which need shuffling too, then every other run is left to those; false means this one. */
static bool choose_blocks(struct launch *launch)
{
    struct xcc_shape *shape = &launch->job.shape;
    shape->threads = launch->worker->width();
    if (launch->settings->check == CHECK_OFF)
        return true;
    static const int blocks[] = {5, 3, 19, 7, 1};
    uint64_t run = atomic_fetch_add(&launch->state->cuts, 1);
    shape->block = blocks[run % (sizeof blocks / sizeof *blocks)];
    return run % 2 == 1 || launch->settings->check == CHECK_VERIFY || !(launch->job.info->flags & XCC_NESTED);
}

__attribute__((noinline)) static xcc_i64 launch_guarded(struct launch *launch)
{
    struct job *job = &launch->job;
    struct loop_state *state = launch->state;
    if (job->info->flags & XCC_USES_FLOATS) {
        job->fp = fp_get();
        if (fp_traps(job->fp))
            return XCC_DECLINED;
    }
    int32_t clocked = LOAD_RELAXED(state->clocked);
    if (clocked > 0)
        STORE_RELAXED(state->clocked, clocked - 1);
    if (clocked > 0 || launch->settings->report != REPORT_OFF)
        launch->start = sys_now();

    struct xcc_region regions[max64(job->info->region_count, 1)];
    job->shape = (struct xcc_shape){.apart = 1, .regions = regions, .fetch = launch->visit ? stay_fetch : NULL};
    xcc_i64 result = XCC_DECLINED;
    if (has_stages(job->info) && !choose_blocks(launch)) {
        job->shape.regions = NULL;
        return result;
    }
    bool passes = job->info->prepare(job->frame, &job->shape, &services) && !touches_errno(job);
    /* What the loop does not change is worked out only in the guard, so its flags count. */
    if (!passes || job->shape.count <= 0)
        forget_flags(job);
    else if (job->info->flags & XCC_USES_FLOATS)
        job->fp = fp_get();
    if (!passes)
        result = launch_guard_failed(launch);
    else if (job->shape.count > 0)
        result = launch_route(launch);
    else if (launch->gate <= LARGEST_EMPTY_GATE && obeys_cost(launch))
        loop_bypass(state, launch->gate);
    if (result == XCC_DONE || (passes && !job->info->inspect))
        backoff_succeed(&state->backoff);
    job->shape.regions = NULL;
    return result;
}

/* If the list leaves out the CPU, and none of its devices can run the loop, the host need not ask again. */
static bool has_workers(struct loop_state *state)
{
    if (state->workers->setting == WORKERS_AUTO || offload_is_possible(state) || state->workers->cpu ||
        state->workers->is_from_block)
        return true;
    stay_set_gate(state->loop, INT64_MAX);
    return false;
}

xcc_i64 xcc_launch(struct xcc_loop *loop, void *frame, xcc_i64 gate)
{
    struct launch launch = {.error = errno, .worker = cpu_worker(), .gate = gate};
    launch.stack_top = __builtin_frame_address(0);
    launch.settings = settings_get();
    launch.visit = visit_of(loop);
    if (launch.settings &&
        (launch.settings->workers.setting == WORKERS_NONE || loop->info->abi_version > XCC_ABI_VERSION))
        stay_set_gate(loop, INT64_MAX);
    else if (launch.settings)
        launch.state = loop_state_of(loop);

    xcc_i64 result = XCC_DECLINED;
    if (launch.state) {
        launch.job.info = loop->info;
        launch.job.frame = frame;
        launch.job.services = &services;
        launch.job.tile_counts = launch.settings->report == REPORT_OFF ? NULL : launch.state->tile_counts;
        launch.job.traced = launch.settings->traced;
        if (has_workers(launch.state) && !backoff_skips(&launch.state->backoff, gate))
            result = launch_guarded(&launch);
        union ticket ticket = {.number = result};
        launch_count(&launch, DECLINED_RUNS, result != XCC_DONE && ticket.parts.kind != TICKET_VERIFY);
    }
    if (launch.visit && result != XCC_DONE)
        stay_settle(launch.visit);
    errno = result == XCC_DONE && launch.job.error ? launch.job.error : launch.error;
    return result;
}

void xcc_ran(struct xcc_loop *loop, xcc_i64 ticket, const xcc_u64 *outputs)
{
    int error = errno;
    union ticket given = {.number = ticket};
    union ticket elapsed = {.parts.start = (uint64_t)sys_now() - given.parts.start};
    int64_t time = (int64_t)elapsed.parts.start;
    int64_t size = (int64_t)given.parts.digits << given.parts.shift;
    struct loop_state *state = __atomic_load_n(&loop->state, __ATOMIC_ACQUIRE);

    if (given.parts.kind == TICKET_VERIFY) {
        verify_compare(outputs, error);
    } else if (given.parts.kind == TICKET_AFTER_FAILURE) {
        if (backoff_record(&state->backoff, time))
            loop_bypass(state, size + (INT64_C(1) << given.parts.shift) - 1);
    } else if (given.parts.kind == TICKET_TIMED || given.parts.kind == TICKET_TIMED_APART) {
        bool apart = given.parts.kind == TICKET_TIMED_APART;
        struct sample sample = {.arrangement = AS_WRITTEN, .work = size, .time = time};
        policy_record(loop_size_class(state, apart, size), &state->forms[apart].menu, &sample);
    }
    errno = error;
}

/* Programs have the priorities from 101 on, so these two run before and after all of theirs. */

__attribute__((constructor(100))) static void runtime_begins(void)
{
    int error = errno;
    settings_get();
    pool_init();
    errno = error;
}

__attribute__((destructor(100))) static void runtime_ends(void)
{
    int error = errno;
    const struct settings *settings = settings_get();
    devices_close();
    starter_wait(sys_now() + 10 * MILLISECOND); /* no driver holds it up now, and it may have a census to store */
    pool_close();
    if (settings) {
        report_write(settings);
        trace_write();
        learned_store();
    }
    memory_trim();
    errno = error;
}
