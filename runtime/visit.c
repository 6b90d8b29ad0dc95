#include "visit.h"

#include "fleet.h"
#include "offload.h"
#include "system.h"
#include "tally.h"

/* What is kept in a visit's `notes`. */
struct __attribute__((may_alias)) visit_notes {
    struct loop_state *member; /* the latest to run on the device: copies and faults are put down to it */
    int worker;
    bool interruptible; /* the program has signal handlers */
};
_Static_assert(sizeof(struct visit_notes) <= sizeof((struct visit *)NULL)->notes, "they must fit");

static struct visit_notes *notes_of(struct visit *visit)
{
    return (struct visit_notes *)visit->notes;
}

static bool give_up_stay(struct xcc_stay *stay)
{
    __atomic_store_n(&stay->wanted, 0, __ATOMIC_RELAXED);
    return false;
}

/* Not for a signal handler. */
static bool hold_on(struct visit *visit, int worker)
{
    notes_of(visit)->worker = worker;
    notes_of(visit)->interruptible = sys_has_signal_handlers();
    return stay_hold(visit, fleet_device(worker));
}

/* The one device that all the members are forced onto, if there is one. A member that it cannot run is declined. */
static crew_set forced_device(const struct xcc_stay_info *info)
{
    crew_set able = 0;
    for (int k = 0; k < info->member_count; k++) {
        struct loop_state *state = loop_state_of(info->members[k]);
        if (!state || state->workers->cpu || !state->workers->count)
            return 0;
        if (offload_is_possible(state))
            able |= offload_ready(state, atomic_load(&state->listed));
    }
    return is_one_worker(able) ? able : 0;
}

/* A check is about tiles, so it gets them. */
bool visit_begins(struct visit *visit)
{
    const struct settings *settings = settings_get();
    if (!settings)
        return false;
    if (settings->check != CHECK_OFF || settings->workers.setting != WORKERS_LISTED ||
        visit->stay->info->abi_version > XCC_ABI_VERSION)
        return give_up_stay(visit->stay);
    if (sys_maybe_in_signal_handler())
        return false;
    crew_set device = forced_device(visit->stay->info);
    return device ? hold_on(visit, crew_next(device, 0)) : give_up_stay(visit->stay);
}

void visit_ends(struct visit *visit)
{
    (void)visit;
}

void visit_worked(struct visit *visit, const struct tile_times *times, enum fault fault, int64_t replayed)
{
    const struct visit_notes *notes = notes_of(visit);
    if (!notes->member)
        return;
    if (times && !fault)
        tally_batch(notes->member, notes->worker, (struct range){0}, times);
    if (fault)
        tally_fault(notes->member, notes->worker, fault);
    atomic_fetch_add_explicit(&notes->member->counters[REPLAYED_RUNS], replayed, memory_order_relaxed);
}

struct visit *visit_of(const struct xcc_loop *loop)
{
    struct visit *visit = stay_visit(loop);
    return visit && notes_of(visit)->interruptible && sys_maybe_in_signal_handler() ? NULL : visit;
}

bool visit_takes(struct visit *visit, struct loop_state *state, const struct job *job)
{
    (void)job;
    crew_set able = atomic_load(&state->ready) & ~atomic_load(&state->refused);
    return visit->device && able & crew_of(notes_of(visit)->worker);
}

bool visit_runs(struct visit *visit, struct loop_state *state, struct job *job)
{
    struct visit_notes *notes = notes_of(visit);
    notes->member = state;
    enum fault fault = stay_run(visit, job);
    if (fault)
        tally_fault(state, notes->worker, fault);
    else
        tally_tile(state, notes->worker, (struct range){0, job->shape.count});
    return !fault;
}
