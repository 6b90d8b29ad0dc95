/* The two entry points. A launch runs the guard, asks the policy, and hands the job to a worker.
 * Up to `before`, anything that goes wrong just declines. */
#include <errno.h>

#include "cleanup.h"
#include "learned.h"
#include "loop.h"
#include "offload.h"
#include "overlap.h"
#include "pool.h"
#include "report.h"
#include "starter.h"
#include "system.h"
#include "trace.h"
#include "trial.h"
#include "verify.h"
#include "visit.h"

/* A link names this symbol to pull the runtime out of its archive. */
const char xcc_runtime_anchor = XCC_ABI_VERSION;

static const struct xcc_services services = {.separate = overlap_separate, .touch = spans_touch};

struct launch {
    const struct settings *settings;
    const struct worker_ops *worker;
    struct loop_state *state;
    struct offload *offload; /* if devices may take part */
    struct visit *visit;     /* if the loop is a member of the stay that its thread is in */
    bool resident;           /* it is to run where that holds its data */
    const void *stack_top;   /* of the runtime's frames */
    int64_t gate;
    int64_t start;     /* 0 until the clock is read */
    int64_t inspector; /* its time */
    int64_t spared;    /* how much longer a first run would have taken without devices */
    int error;         /* what errno is to be at the end */
    struct job job;
};

/* A ticket holds all that xcc_ran needs, so that one which never comes back costs nothing. */
enum ticket_kind { TICKET_TIMED = 1, TICKET_TIMED_APART, TICKET_AFTER_FAILURE, TICKET_VERIFY };

union ticket {
    xcc_i64 number;
    struct {
        uint64_t start : 47; /* the clock's low bits: 39 hours */
        uint64_t digits : 7; /* the work or the gate, rounded down to digits << shift */
        uint64_t shift : 6;
        uint64_t kind : 4;
    } parts;
};

static xcc_i64 issue_ticket(enum ticket_kind kind, int64_t size)
{
    size = max64(size, 1);
    int shift = (int)max64(floor_log2(size) - 6, 0);
    union ticket ticket = {.parts = {.digits = (uint64_t)size >> shift, .shift = (uint64_t)shift, .kind = kind}};
    ticket.parts.start = (uint64_t)sys_now();
    return ticket.number;
}

static void tally(const struct launch *launch, enum counter counter, int64_t amount)
{
    if (launch->settings->report != REPORT_OFF)
        atomic_fetch_add_explicit(&launch->state->counters[counter], amount, memory_order_relaxed);
}

static bool obeys_cost(const struct launch *launch)
{
    return launch->state->workers->setting == WORKERS_AUTO && launch->settings->check == CHECK_OFF;
}

/* A guard that fails, or an inspector, may compute with floats, and must leave no flag behind. */
static void forget_flags(const struct job *job)
{
    if (job->info->flags & XCC_USES_FLOATS)
        fp_restore(job->fp);
}

static xcc_i64 guard_failed(struct launch *launch)
{
    tally(launch, GUARD_FAILURES, 1);
    if (!obeys_cost(launch))
        return XCC_DECLINED;
    backoff_fail(&launch->state->backoff, launch->gate);
    return issue_ticket(TICKET_AFTER_FAILURE, launch->gate);
}

static bool inspector_passes(struct launch *launch, const struct slice *whole)
{
    struct job *job = &launch->job;
    if (!job->info->inspect)
        return true;
    int64_t start = launch->start ? sys_now() : 0;
    bool passes = launch->worker->inspect(job, whole);
    if (passes && (job->spans.count > 0 || job->spans.incomplete))
        passes = spans_independent(&job->spans, &job->shape, job->info->region_count);
    if (!passes || !(job->info->flags & XCC_REHEARSES)) {
        forget_flags(job);
        job->helped = false;
    }
    launch->inspector = launch->start ? sys_now() - start : 0;
    return passes;
}

/* `before` and `finish` are parts of the original, so they too may set errno. */
static void run_piece(struct job *job, void (*piece)(void *frame, void *buffer))
{
    if (!piece)
        return;
    errno = 0;
    piece(job->frame, job->buffer);
    if (errno != 0 && job->info->flags & XCC_SETS_ERRNO)
        job->error = errno;
}

/* The rest of a first run, which may be the only one. */
__attribute__((noinline)) static void run_rest_of_trial(struct launch *launch, const struct slice *rest)
{
    struct offload offload;
    if (!offload_by_cost(&offload, launch->state, &launch->job, NULL)) {
        launch->worker->run(&launch->job, rest);
        return;
    }
    launch->offload = &offload;
    launch->spared = offload_run(&offload, rest);
    offload_close(&offload);
    launch->offload = NULL;
}

static void run_trial(struct launch *launch, struct trial *trial)
{
    struct job *job = &launch->job;
    const struct forms *forms = &launch->state->forms[job->shape.apart != 0];
    for (int64_t start = sys_now(); trial->iterations.low < trial->iterations.high;) {
        struct slice slice = {
            .iterations = trial->iterations,
            .kernel = forms->kernels[form_of(trial->arrangement)],
            .expected = MILLISECOND, /* enough to be cut as finely as any */
            .shared = is_shared(trial->arrangement),
            .forced = forms->menu.forced,
            .halvings = halvings_of(trial->arrangement),
        };
        if (trial->stage == TRIAL_REST && LOAD_RELAXED(launch->state->may_offload))
            run_rest_of_trial(launch, &slice);
        else
            launch->worker->run(job, &slice);
        int64_t end = sys_now();
        trial_advance(trial, end - start);
        start = end;
    }
}

/* Whether the pieces around the kernels may need what the device has written. */
static bool needs_host_memory(const struct job *job)
{
    return job->info->flags & XCC_HOST_ACCESSES || job->shape.buffer_bytes > 0;
}

/* A list is obeyed even by a member that the stay cannot hold. */
__attribute__((noinline)) static void run_beside_stay(struct launch *launch, const struct slice *whole)
{
    struct offload offload;
    stay_release(launch->visit);
    if (offload_listed(&offload, launch->state, &launch->job)) {
        launch->offload = &offload;
        offload_run(&offload, whole);
        offload_close(&offload);
        launch->offload = NULL;
    } else {
        launch->worker->run(&launch->job, whole);
    }
    visit_resume(launch->visit);
}

static void run_resident(struct launch *launch, const struct slice *whole)
{
    enum fault fault = visit_runs(launch->visit, launch->state, &launch->job);
    if (!fault)
        tally(launch, RESIDENT_RUNS, 1);
    else if (launch->state->workers->count && (fault == FAULT_UNSUITED || fault == FAULT_NO_MEMORY))
        run_beside_stay(launch, whole);
    else
        launch->worker->run(&launch->job, whole);
    if (needs_host_memory(&launch->job))
        stay_settle(launch->visit);
}

/* From here on the launch cannot decline. `trial`, if given, steers the run instead of `whole`. */
static void run_kernels(struct launch *launch, const struct slice *whole, struct trial *trial)
{
    struct job *job = &launch->job;
    run_piece(job, job->info->before);
    if (trial)
        run_trial(launch, trial);
    else if (launch->resident)
        run_resident(launch, whole);
    else if (launch->offload)
        offload_run(launch->offload, whole);
    else
        launch->worker->run(job, whole);
    launch->worker->drain(job);
    run_piece(job, job->info->finish);

    tally(launch, PARALLEL_RUNS, 1);
    tally(launch, THREADED_RUNS, job->helped);
    if (launch->settings->report != REPORT_OFF)
        tally(launch, NANOSECONDS, sys_now() - launch->start);
}

/* If there is too much to copy, the run is only shuffled. */
static xcc_i64 run_verified(struct launch *launch, const struct slice *whole)
{
    struct job *job = &launch->job;
    bool verifiable = verify_snapshot(job, launch->stack_top);
    run_kernels(launch, whole, NULL);
    if (!verifiable)
        return XCC_DONE;
    verify_undo(job, job->error ? job->error : launch->error);
    forget_flags(job);
    tally(launch, VERIFIED_RUNS, 1);
    return issue_ticket(TICKET_VERIFY, 1);
}

static void close_job(void *argument)
{
    struct launch *launch = argument;
    launch->worker->close(&launch->job);
    if (launch->job.spans.block.start)
        spans_free(&launch->job.spans);
    if (launch->offload)
        offload_close(launch->offload);
}

static xcc_i64 run_job(struct launch *launch, const struct slice *whole, struct trial *trial)
{
    cleanup_record cleanup;
    cleanup_push(&cleanup, close_job, launch);
    xcc_i64 result = XCC_DONE;

    /* A trial may turn to the threads midway. */
    struct slice widest = *whole;
    widest.shared |= trial != NULL;
    if (!launch->worker->open(&launch->job, &widest))
        result = XCC_DECLINED;
    else if (!inspector_passes(launch, whole))
        result = guard_failed(launch);
    else if (launch->settings->check == CHECK_VERIFY)
        result = run_verified(launch, whole);
    else
        run_kernels(launch, whole, trial);
    close_job(launch);
    cleanup_pop(&cleanup);
    return result;
}

/* The seed depends only on the loop and how often it has run, so a failure can be repeated. */
static xcc_i64 launch_shuffled(struct launch *launch)
{
    struct job *job = &launch->job;
    bool verify = launch->settings->check == CHECK_VERIFY;
    if (verify && !verify_claim(launch->state->loop, job->frame))
        return XCC_DECLINED;
    uint64_t run = atomic_fetch_add(&launch->state->shuffles, 1);
    struct slice whole = {
        .iterations = {0, job->shape.count},
        .seed = job->info->identity ^ run << 32,
        .expected = MILLISECOND,
        .shared = true,
        .forced = true,
    };
    xcc_i64 result = run_job(launch, &whole, NULL);
    if (verify && (result == XCC_DECLINED || result == XCC_DONE))
        verify_release();
    return result;
}

static struct sample sample_of(const struct launch *launch, int arrangement)
{
    return (struct sample){
        .arrangement = arrangement,
        .work = launch->job.shape.work,
        .time = sys_now() - launch->start + launch->spared,
        .inspector = launch->inspector,
        .helped = launch->job.helped,
    };
}

__attribute__((noinline)) static xcc_i64 launch_trial(struct launch *launch, struct size_class *class,
                                                      const struct forms *forms)
{
    struct trial trial;
    trial_start(&trial, &forms->menu, launch->job.shape.count, launch->job.shape.work);
    if (has_stages(launch->job.info))
        trial_skip(&trial); /* many of its iterations are empty, so the time of a slice says nothing */
    struct slice whole = {
        .iterations = {0, launch->job.shape.count},
        .kernel = forms->kernels[form_of(trial.arrangement)],
        .expected = MILLISECOND,
        .shared = is_shared(trial.arrangement),
    };
    xcc_i64 result = run_job(launch, &whole, &trial);
    if (result == XCC_DONE) {
        struct sample sample = sample_of(launch, trial.arrangement);
        policy_record_trial(class, &sample, trial.rates);
    }
    return result;
}

/* Whether a launch is to be timed is known only after its guard, whose time should count. But
 * timed launches come in runs, so one tells the next few to read the clock first. */
static void start_timing(struct launch *launch)
{
    enum { CLOCKED_LAUNCHES = 8 };
    STORE_RELAXED(launch->state->clocked, CLOCKED_LAUNCHES);
    if (!launch->start)
        launch->start = sys_now();
}

/* A batch of one image, say: the threads are better used by the loops inside. */
static bool leaves_threads_idle(const struct launch *launch, const struct menu *menu)
{
    enum { HEAVY_ITERATION = 1 << 16, HUGE_ITERATION = 1 << 20 };
    const struct xcc_shape *shape = &launch->job.shape;
    if (launch->job.info->flags & XCC_YIELDS && !menu->forced && shape->work / HUGE_ITERATION >= shape->count)
        return true;
    bool nested = launch->job.info->flags & XCC_NESTED && !menu->forced;
    return nested && shape->work / HEAVY_ITERATION >= shape->count && shape->count < menu->threads();
}

/* What the CPU does with its part of a job that is meant for devices: the best that is known, or the highest form. */
static struct slice beside_devices(const struct launch *launch, const struct size_class *class)
{
    const struct forms *forms = &launch->state->forms[launch->job.shape.apart != 0];
    int best = class ? ((struct choice)LOAD_RELAXED(class->settled)).arrangement : AS_WRITTEN;
    best = best == AS_WRITTEN ? arrangement_of(forms->menu.forms - 1, true) : best;
    return (struct slice){
        .iterations = {0, launch->job.shape.count},
        .kernel = forms->kernels[form_of(best)],
        .expected = MILLISECOND,
        .shared = is_shared(best),
        .halvings = halvings_of(best),
    };
}

/* False if the CPU is to run it alone. */
__attribute__((noinline)) static bool launch_offloaded(struct launch *launch, struct size_class *class, xcc_i64 *result)
{
    struct offload offload;
    if (!offload_by_cost(&offload, launch->state, &launch->job, class))
        return false;
    loop_note_heavy(launch->state, launch->gate);
    launch->offload = &offload;
    struct slice whole = beside_devices(launch, class);
    *result = run_job(launch, &whole, NULL);
    launch->offload = NULL;
    return true;
}

static xcc_i64 launch_by_policy(struct launch *launch)
{
    const struct xcc_shape *shape = &launch->job.shape;
    const struct forms *forms = &launch->state->forms[shape->apart != 0];
    if (leaves_threads_idle(launch, &forms->menu))
        return XCC_DECLINED;
    if (shape->work >= HEAVY_WORK && !LOAD_RELAXED(launch->state->classes_recalled))
        learned_recall_classes(launch->state);
    struct size_class *class = loop_size_class(launch->state, shape->apart != 0, shape->work);
    xcc_i64 result = XCC_DECLINED;
    if (!class || (LOAD_RELAXED(class->time) >= LEAST_DEVICE_TIME / 2 && LOAD_RELAXED(launch->state->may_offload) &&
                   launch_offloaded(launch, class, &result)))
        return result;
    struct choice choice = policy_choose(class, &forms->menu, shape->work);
    if (choice.timed && starter_is_busy()) /* no measurement would count */
        choice = LOAD_RELAXED(class->settled);
    if (choice.heavy)
        loop_note_heavy(launch->state, launch->gate);
    if (choice.bypass)
        loop_bypass(launch->state, launch->gate);
    if (choice.arrangement == AS_WRITTEN)
        return choice.timed ? issue_ticket(shape->apart ? TICKET_TIMED_APART : TICKET_TIMED, shape->work)
                            : XCC_DECLINED;

    if (choice.timed || choice.trial)
        start_timing(launch);
    if (choice.trial)
        return launch_trial(launch, class, forms);
    struct slice whole = {
        .iterations = {0, shape->count},
        .kernel = forms->kernels[form_of(choice.arrangement)],
        .expected = LOAD_RELAXED(class->serial_time),
        .shared = is_shared(choice.arrangement),
        .forced = forms->menu.forced,
        .halvings = halvings_of(choice.arrangement),
    };
    result = run_job(launch, &whole, NULL);
    if (result == XCC_DONE && choice.timed && !starter_has_run_since(launch->start)) {
        struct sample sample = sample_of(launch, choice.arrangement);
        policy_record(class, &forms->menu, &sample);
    } else if (launch->job.stalled) {
        policy_record_stall(class, launch->job.stalled);
    }
    return result;
}

static xcc_i64 launch_on_cpu(struct launch *launch)
{
    return launch->settings->check == CHECK_OFF ? launch_by_policy(launch) : launch_shuffled(launch);
}

__attribute__((noinline)) static xcc_i64 launch_listed(struct launch *launch)
{
    struct offload offload;
    bool checked = launch->settings->check != CHECK_OFF;
    if (!checked && offload_yields_to_inner(&launch->job))
        return XCC_DECLINED;
    if ((!checked && offload_tires(launch->state, &launch->job)) ||
        !offload_listed(&offload, launch->state, &launch->job))
        return launch->state->workers->cpu ? launch_on_cpu(launch) : XCC_DECLINED;
    launch->offload = &offload;
    struct slice whole = beside_devices(launch, NULL);
    xcc_i64 result = checked ? launch_shuffled(launch) : run_job(launch, &whole, NULL);
    offload_close(&offload);
    launch->offload = NULL;
    return result;
}

/* The guard has passed, but for the inspector. */
static xcc_i64 launch_prepared(struct launch *launch)
{
    if (launch->visit) {
        launch->resident = visit_takes(launch->visit, launch->state, &launch->job);
        if (!launch->resident || needs_host_memory(&launch->job))
            stay_settle(launch->visit);
    }
    if (launch->resident) {
        struct slice whole = beside_devices(launch, NULL);
        return run_job(launch, &whole, NULL);
    }
    return launch->state->workers->count ? launch_listed(launch) : launch_on_cpu(launch);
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
        result = guard_failed(launch);
    else if (job->shape.count > 0)
        result = launch_prepared(launch);
    if (result == XCC_DONE || (passes && !job->info->inspect))
        backoff_succeed(&state->backoff);
    job->shape.regions = NULL;
    return result;
}

/* If the list leaves out the CPU, and none of its devices can run the loop, the host need not ask again. */
static bool has_workers(struct loop_state *state)
{
    if (state->workers->setting == WORKERS_AUTO || offload_is_possible(state) || state->workers->cpu)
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
        tally(&launch, DECLINED_RUNS, result != XCC_DONE && ticket.parts.kind != TICKET_VERIFY);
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
    pool_close();
    if (settings) {
        report_write(settings);
        trace_write();
        learned_store();
    }
    memory_trim();
    errno = error;
}
