/* A loop as the compiler would describe it, which counts each iteration and uses every hook of
 * the ABI: an ordered fold, a histogram in scratch, a shared buffer and several kernels. */
#ifndef COUNTING_H
#define COUNTING_H

#include <stdatomic.h>
#include <stdbool.h>

#include "check.h"
#include "xcc_abi.h"

enum { BINS = 7, BUFFER_MARK = 0x5eed };

struct counting {
    xcc_u64 sum; /* the one output */
    int64_t count, work;
    int *visits;
    int64_t bins[BINS];
    int64_t merged; /* iterations so far */

    /* What a test may vary. */
    void (*body)(const struct counting *, int64_t iteration, bool in_kernel);
    const int *scatter; /* the inspector reports a write to visits[scatter[i]] */
    bool refuse, together;
    int64_t extra_scratch, extra_footprint;
};

struct counting_partial {
    int64_t begin, end;
    uint64_t sum;
};

static _Atomic int64_t prepares, host_calls;

static int counting_prepare(void *frame, struct xcc_shape *shape, const struct xcc_services *services)
{
    struct counting *loop = frame;
    prepares++;
    CHECK(shape->apart == 1 && shape->scratch_bytes == 0 && shape->zeroed_bytes == 0 && shape->buffer_bytes == 0);
    shape->count = loop->count;
    shape->work = loop->work ? loop->work : loop->count;
    shape->zeroed_bytes = sizeof loop->bins;
    shape->scratch_bytes = shape->zeroed_bytes + loop->extra_scratch;
    shape->buffer_bytes = sizeof(int);
    shape->apart = !loop->together;
    shape->regions[0] = (struct xcc_region){.low = INT64_MIN,
                                            .high = INT64_MAX,
                                            .start = (intptr_t)loop->visits,
                                            .size = loop->scatter ? 0 : sizeof(int),
                                            .step = sizeof(int),
                                            .mode = XCC_MAY_WRITE};
    shape->regions[1] = shape->regions[0];
    shape->regions[1].size = loop->extra_footprint;
    static const struct xcc_pair itself = {0, 0, XCC_NEED_INDEPENDENT};
    return !loop->refuse && services->separate(shape, &itself, 1);
}

static int counting_inspect(const void *frame, const struct xcc_tile *tile, const struct xcc_services *services,
                            struct xcc_spans *spans)
{
    const struct counting *loop = frame;
    CHECK(tile->begin == 0 && tile->end == loop->count && tile->scratch);
    for (int64_t i = 0; loop->scatter && i < loop->count; i++) {
        int *target = &loop->visits[loop->scatter[i]];
        services->touch(spans, i, (intptr_t)target, (intptr_t)(target + 1), XCC_MAY_WRITE);
    }
    return 1;
}

static void counting_before(void *frame, void *buffer)
{
    struct counting *loop = frame;
    CHECK((uintptr_t)buffer % XCC_ALIGNMENT == 0);
    *(int *)buffer = BUFFER_MARK;
    loop->sum = 0;
}

static void counting_visit(const struct counting *loop, int64_t i, bool in_kernel)
{
    loop->visits[loop->scatter ? loop->scatter[i] : i]++;
    if (loop->body)
        loop->body(loop, i, in_kernel);
}

static void counting_tile(const void *frame, const struct xcc_tile *tile)
{
    const struct counting *loop = frame;
    CHECK(0 <= tile->begin && tile->begin < tile->end && tile->end <= loop->count);
    CHECK((uintptr_t)tile->scratch % XCC_ALIGNMENT == 0 && (uintptr_t)tile->partial % 16 == 0);
    CHECK(*(int *)tile->buffer == BUFFER_MARK);
    struct counting_partial partial = {tile->begin, tile->end, 0};
    for (int64_t i = tile->begin; i < tile->end; i++) {
        counting_visit(loop, i, true);
        ((int64_t *)tile->scratch)[i % BINS]++;
        partial.sum += (uint64_t)i;
    }
    *(struct counting_partial *)tile->partial = partial;
}

static void counting_tile_apart(const void *frame, const struct xcc_tile *tile)
{
    CHECK(!((const struct counting *)frame)->together);
    counting_tile(frame, tile);
}

static void counting_merge(void *frame, const void *data)
{
    struct counting *loop = frame;
    const struct counting_partial *partial = data;
    CHECK(partial->begin == loop->merged);
    loop->merged = partial->end;
    loop->sum += partial->sum;
}

static void counting_drain(void *frame, void *scratch)
{
    for (int bin = 0; bin < BINS; bin++)
        ((struct counting *)frame)->bins[bin] += ((int64_t *)scratch)[bin];
}

static void counting_finish(void *frame, void *buffer)
{
    struct counting *loop = frame;
    CHECK(loop->merged == loop->count && *(int *)buffer == BUFFER_MARK);
    for (int bin = 0; bin < BINS; bin++)
        CHECK(loop->bins[bin] == (loop->count + BINS - 1 - bin) / BINS);
}

static const struct xcc_kernel counting_kernels[] = {
    {.name = "plain", .granule = 1, .run = counting_tile},
    {.name = "lanes", .form = 1, .granule = 16, .needs_apart = 1, .run = counting_tile_apart},
    {.name = "wide", .form = 1, .isa = XCC_ISA_AVX2, .granule = 32, .needs_apart = 1, .run = counting_tile_apart},
    {.name = "foreign", .form = 2, .format = 99, .granule = 1},
    {.name = "future", .form = 3, .isa = 99, .granule = 1},
};

#ifndef COUNTING_FILE
#define COUNTING_FILE "counting.c"
#endif

static const struct xcc_loop_info counting_info = {
    .abi_version = XCC_ABI_VERSION,
    .flags = XCC_INSPECT_IN_ORDER | XCC_USES_FLOATS | XCC_SETS_ERRNO,
    .file = COUNTING_FILE,
    .function = "count",
    .line = 12,
    .column = 5,
    .partial_bytes = sizeof(struct counting_partial),
    .region_count = 2,
    .output_count = 1,
    .prepare = counting_prepare,
    .inspect = counting_inspect,
    .before = counting_before,
    .merge = counting_merge,
    .drain = counting_drain,
    .finish = counting_finish,
    .kernels = counting_kernels,
    .kernel_count = LENGTH(counting_kernels),
};

static struct xcc_loop counting_loop = {.least_gate = 1, .info = &counting_info};

/* What the host does. Returns whether the kernels' result stood. */
static bool counting_host(struct counting loop)
{
    xcc_i64 ticket = XCC_DECLINED;
    if (loop.count >= __atomic_load_n(&counting_loop.least_gate, __ATOMIC_RELAXED)) {
        host_calls++;
        ticket = xcc_launch(&counting_loop, &loop, loop.count);
    }
    xcc_u64 sum = ticket == XCC_DONE ? loop.sum : 0;
    for (int64_t i = 0; ticket != XCC_DONE && i < loop.count; i++) {
        counting_visit(&loop, i, false);
        sum += (uint64_t)i;
    }
    if (ticket != XCC_DONE && ticket != XCC_DECLINED)
        xcc_ran(&counting_loop, ticket, &sum);
    CHECK(sum == (uint64_t)(loop.count * (loop.count - 1) / 2));
    return ticket == XCC_DONE;
}

/* Runs the loop on `visits`, and checks that each iteration ran once. Safe in a signal handler. */
static bool count_on(struct counting loop, int *visits)
{
    loop.visits = visits;
    memset(visits, 0, (size_t)loop.count * sizeof *visits);
    bool done = counting_host(loop);
    for (int64_t i = 0; i < loop.count; i++)
        CHECK(visits[i] == 1);
    return done;
}

static bool count(struct counting loop)
{
    int *visits = malloc((size_t)loop.count * sizeof *visits);
    bool done = count_on(loop, visits);
    free(visits);
    return done;
}

#endif
