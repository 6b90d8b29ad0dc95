#include "offload.h"

#include "fleet.h"
#include "system.h"
#include "tally.h"

static _Atomic bool devices_claimed;

static bool claim_devices(void)
{
    return !atomic_exchange_explicit(&devices_claimed, true, memory_order_acquire);
}

static void unclaim_devices(void)
{
    atomic_store_explicit(&devices_claimed, false, memory_order_release);
}

bool offload_is_possible(struct loop_state *state)
{
    if (!state->workers->count)
        return false;
    if (!atomic_load(&state->gathered)) {
        if (sys_maybe_in_signal_handler())
            return true;
        atomic_store(&state->listed, fleet_gather(state->workers));
        atomic_store(&state->gathered, true);
    }
    return device_plan_of(state->loop->info) && atomic_load(&state->listed) & ~atomic_load(&state->refused);
}

crew_set offload_ready(struct loop_state *state, crew_set devices)
{
    FOR_EACH_WORKER (worker, devices & ~atomic_load(&state->ready) & ~atomic_load(&state->refused)) {
        enum fault fault = fleet_ready(worker, state->loop->info);
        if (fault)
            tally_fault(state, worker, fault);
        atomic_fetch_or(fault ? &state->refused : &state->ready, crew_of(worker));
    }
    return devices & atomic_load(&state->ready) & ~atomic_load(&state->refused);
}

static bool open_offload(struct offload *offload, struct loop_state *state, struct job *job)
{
    if (!claim_devices())
        return false;
    struct site *site = site_for(&state->sites, job->shape.count, job->shape.work);
    if (!site) {
        unclaim_devices();
        return false;
    }
    *offload = (struct offload){.sharing = {.state = state, .job = job, .curves = site->curves}, .site = site};
    return true;
}

bool offload_listed(struct offload *offload, struct loop_state *state, struct job *job)
{
    if (!offload_is_possible(state) || sys_maybe_in_signal_handler())
        return false;
    crew_set devices = offload_ready(state, atomic_load(&state->listed));
    if (!devices || !open_offload(offload, state, job))
        return false;
    offload->sharing.owed = offload->sharing.orders.crew = devices | (state->workers->cpu ? CPU_CREW : 0);
    offload->sharing.forced = true;
    return true;
}

void offload_run(struct offload *offload, const struct slice *slice)
{
    share_run(&offload->sharing, slice);
    atomic_fetch_or(&offload->sharing.state->refused, offload->sharing.lost);
}

void offload_close(struct offload *offload)
{
    if (!offload->site)
        return;
    offload->site = NULL;
    unclaim_devices();
}
