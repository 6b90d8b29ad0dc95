/* A launch that stays reads nothing that the host writes meanwhile, and its frame holds all else that it needs.
 * So its frame and shape, and host memory as of the last write-back, are enough to run it again. */
#include "stay_log.h"

#include <string.h>

enum { LOG_BYTES = 16 << 20 };

struct log_entry {
    const struct xcc_loop_info *info;
    struct xcc_shape shape;
    _Alignas(XCC_ALIGNMENT) char frame[];
};

static int64_t entry_bytes(const struct xcc_loop_info *info)
{
    return round_up(capped_sum(sizeof(struct log_entry), info->device->frame_bytes), XCC_ALIGNMENT);
}

bool log_prepare(struct stay_log *log, const struct job *job)
{
    return entry_bytes(job->info) <= LOG_BYTES && block_reserve(&log->entries, LOG_BYTES) &&
           workbench_fit(&log->bench, job, true);
}

bool log_has_room(const struct stay_log *log, const struct job *job)
{
    return log->bytes + entry_bytes(job->info) <= LOG_BYTES;
}

void log_add(struct stay_log *log, const struct job *job)
{
    struct log_entry *entry = (struct log_entry *)(log->entries.start + log->bytes);
    entry->info = job->info;
    entry->shape = job->shape;
    entry->shape.regions = NULL;
    memcpy(entry->frame, job->frame, (size_t)job->info->device->frame_bytes);
    atomic_signal_fence(memory_order_release);
    log->bytes += entry_bytes(job->info);
}

/* The highest form, in its best instruction set. */
static const struct xcc_kernel *replay_kernel(const struct job *job)
{
    const struct xcc_kernel *best = NULL;
    for (int64_t i = 0; i < job->info->kernel_count; i++) {
        const struct xcc_kernel *kernel = &job->info->kernels[i];
        int rank = cpu_worker()->rank(kernel);
        if (rank < 0 || (kernel->needs_apart && !job->shape.apart))
            continue;
        if (!best || kernel->form > best->form || (kernel->form == best->form && rank > cpu_worker()->rank(best)))
            best = kernel;
    }
    return best;
}

static void replay_entry(struct stay_log *log, struct log_entry *entry)
{
    enum { WORK_PER_NANOSECOND = 4 };
    struct job job = {.info = entry->info, .frame = entry->frame, .shape = entry->shape, .fp = fp_get()};
    struct slice whole = {
        .iterations = {0, job.shape.count},
        .kernel = replay_kernel(&job),
        .expected = job.shape.work / WORK_PER_NANOSECOND,
        .shared = job.shape.work / WORK_PER_NANOSECOND >= 20 * MICROSECOND,
    };
    if (cpu_worker()->open(&job, &whole)) {
        cpu_worker()->run(&job, &whole);
        cpu_worker()->close(&job);
        return;
    }
    struct workbench *bench = &log->bench;
    workbench_fit(bench, &job, true);
    memset(bench->scratch, 0, (size_t)max64(job.shape.zeroed_bytes, 0));
    whole.kernel->run(job.frame, &(struct xcc_tile){0, job.shape.count, bench->partial, bench->scratch, bench->buffer});
}

int64_t log_replay(struct stay_log *log)
{
    int64_t launches = 0;
    struct shield shield;
    shield_raise(&shield);
    for (int64_t done = 0; done < log->bytes; launches++) {
        struct log_entry *entry = (struct log_entry *)(log->entries.start + done);
        replay_entry(log, entry);
        done += entry_bytes(entry->info);
    }
    log->bytes = 0;
    log->raised |= fp_get().flags;
    shield_lower(&shield);
    return launches;
}
