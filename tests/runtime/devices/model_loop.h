/* A loop given by data, with one body that runs on a CPU, on the mock device, and on a shadow of memory that
 * tells what the result must be.
 *
 * Iteration i hashes the elements of the accesses that read, and then stores bytes of that hash in those that
 * write. So a single stale or misplaced byte changes what follows. */
#ifndef MODEL_LOOP_H
#define MODEL_LOOP_H

#include <sys/mman.h>

#include "mock_driver.h"
#include "system.h"

enum { ACCESSES = 4, BINS = 5, PRIVATE_BYTES = 48, NEVER = -1 };

/* Iteration i has `count` elements of `size` bytes, at start + i * step + j * stride. */
struct access {
    int64_t start, size, step, stride, count;
    bool conditional; /* a write that skips some bytes */
    int64_t slack;    /* if not 0, its window also claims copies of itself this far to each side */
};

/* Combining is not commutative. */
struct fold {
    uint64_t sum, scale, iterations;
};

struct frame {
    struct fold total;
    uint32_t bins[BINS];
    struct access accesses[ACCESSES];
    uint32_t flags[ACCESSES];
    int64_t count, salt;
    int64_t gives_up_at, undescribed_above;
    bool folds, has_bins, has_storage;
};

struct values {
    struct frame frame;
    int64_t begin;
};

struct uniforms {
    struct xcc_dispatch dispatch;
    struct xcc_placement placements[ACCESSES];
    struct values values;
};

/* Where the body finds a byte: in an arena, or this far from its address. */
struct view {
    const struct mock_arena *arena;
    const struct uniforms *uniforms;
    int64_t shift;
};

static _Atomic int64_t paged_accesses;

static char *in_arena(const struct mock_arena *arena, uint32_t offset, int64_t bytes)
{
    CHECK(offset + bytes <= arena->arena.bytes);
    return arena->memory + offset;
}

static unsigned char *byte_at(const struct view *view, int window, int64_t address)
{
    if (!view->arena)
        return (unsigned char *)(address + view->shift);
    const struct xcc_dispatch *dispatch = &view->uniforms->dispatch;
    uint32_t delta = view->uniforms->placements[window].delta;
    if (view->uniforms->placements[window].paged) {
        CHECK(view->uniforms->values.frame.flags[window] & XCC_WINDOW_PAGEABLE);
        uint32_t slots = 1U << dispatch->page_bits;
        const struct xcc_page *table = (void *)in_arena(view->arena, dispatch->pages, slots * sizeof *table);
        uint64_t page = (uint64_t)address >> XCC_PAGE_SHIFT;
        uint32_t slot = (uint32_t)page * 0x9e3779b1U >> (32 - dispatch->page_bits);
        for (; table[slot].low != (uint32_t)page || table[slot].high != page >> 32; slot = (slot + 1) % slots)
            CHECK(table[slot].used);
        delta = table[slot].delta;
        STORE_RELAXED(paged_accesses, 1);
    }
    CHECK(delta % 16 == 0);
    return (unsigned char *)in_arena(view->arena, (uint32_t)address + delta, 1);
}

static uint64_t mixed(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

static uint64_t run_iteration(const struct frame *frame, const struct view *view, int64_t i)
{
    uint64_t hash = mixed((uint64_t)frame->salt, (uint64_t)i);
    for (uint32_t mode = XCC_WINDOW_READ; mode <= XCC_WINDOW_WRITTEN; mode++) {
        for (int window = 0; window < ACCESSES; window++) {
            const struct access *access = &frame->accesses[window];
            for (int64_t j = 0; frame->flags[window] & mode && j < access->count; j++) {
                for (int64_t k = 0; k < access->size; k++) {
                    unsigned char *byte =
                        byte_at(view, window, access->start + i * access->step + j * access->stride + k);
                    hash = mixed(hash, mode == XCC_WINDOW_READ ? *byte : 1);
                    if (mode == XCC_WINDOW_WRITTEN && (!access->conditional || hash >> 40 & 3))
                        *byte = (unsigned char)hash;
                }
            }
        }
    }
    return hash;
}

static void model_combine(void *earlier, const void *later)
{
    struct fold *first = earlier;
    const struct fold *second = later;
    *first = (struct fold){first->sum * second->scale + second->sum, first->scale * second->scale,
                           first->iterations + second->iterations};
}

static struct fold run_iterations(const struct frame *frame, const struct view *view, struct range iterations,
                                  uint32_t *bins)
{
    struct fold fold = {.scale = 1};
    for (int64_t i = iterations.low; i < iterations.high; i++) {
        uint64_t hash = run_iteration(frame, view, i);
        model_combine(&fold, &(struct fold){hash, 31, 1});
        if (frame->has_bins)
            bins[hash % BINS]++;
    }
    return fold;
}

static void model_run_group(const struct mock_arena *arena, const void *data, uint32_t group)
{
    const struct uniforms *uniforms = data;
    const struct xcc_dispatch *dispatch = &uniforms->dispatch;
    const struct frame *frame = &uniforms->values.frame;
    int64_t first = dispatch->first_item + (int64_t)group * XCC_GROUP_SIZE;
    CHECK(dispatch->first_item % XCC_GROUP_SIZE == 0 && first < dispatch->items);
    CHECK((group + 1) * XCC_GROUP_SIZE <= dispatch->threads);
    if (frame->has_storage) {
        uint32_t bytes = XCC_GROUP_SIZE * PRIVATE_BYTES;
        memset(in_arena(arena, dispatch->storage + group * bytes, bytes), 0x55, bytes);
    }
    int64_t begin = uniforms->values.begin;
    struct range iterations = {begin + first, begin + min64(first + XCC_GROUP_SIZE, dispatch->items)};
    uint32_t *bins = (uint32_t *)in_arena(arena, dispatch->bins, frame->has_bins ? sizeof frame->bins : 0);

    /* A kernel that gives up has also written nonsense. */
    struct frame spoilt = *frame;
    if (frame->gives_up_at >= iterations.low && frame->gives_up_at < iterations.high) {
        *in_arena(arena, dispatch->status, 4) = 1;
        spoilt.salt++;
    }
    struct fold fold = run_iterations(&spoilt, &(struct view){arena, uniforms, 0}, iterations, bins);
    if (frame->folds)
        memcpy(in_arena(arena, dispatch->partials + first / XCC_GROUP_SIZE * sizeof fold, sizeof fold), &fold,
               sizeof fold);
}

static void survey_access(const struct access *access, int window, bool pageable, struct xcc_device_tile *tile)
{
    struct range hull = {INT64_MAX, INT64_MIN};
    for (int64_t i = tile->begin; i < tile->end; i++) {
        for (int64_t j = 0; j < access->count; j++) {
            int64_t low = access->start + i * access->step + j * access->stride;
            hull = (struct range){min64(hull.low, low), max64(hull.high, low + access->size)};
            if (pageable)
                tile->report(tile->survey, window, low, low + access->size);
        }
    }
    if (!pageable && access->count > 0)
        tile->report(tile->survey, window, hull.low, hull.high);
}

static int model_describe(const void *data, void *buffer, struct xcc_device_tile *tile)
{
    (void)buffer;
    const struct frame *frame = data;
    errno = EDOM;
    for (int window = 0; window < ACCESSES; window++) {
        const struct access *access = &frame->accesses[window];
        if (frame->flags[window] & XCC_WINDOW_SURVEYED) {
            survey_access(access, window, frame->flags[window] & XCC_WINDOW_PAGEABLE, tile);
            continue;
        }
        tile->reaches[window] = (struct xcc_reach){
            .start = access->start + tile->begin * access->step - access->slack,
            .size = access->size,
            .sure = !access->conditional && !access->slack,
            .dims = 3,
            .dim = {{access->step, tile->end - tile->begin}, {access->slack, 3}, {access->stride, access->count}},
        };
    }
    *(struct values *)tile->values = (struct values){*frame, tile->begin};
    tile->items_per_iteration = 1;
    tile->private_bytes = frame->has_storage ? PRIVATE_BYTES : 0;
    return !frame->undescribed_above || tile->end - tile->begin <= frame->undescribed_above;
}

static void model_run_tile(const void *frame, const struct xcc_tile *tile)
{
    struct fold fold = run_iterations(frame, &(struct view){0}, (struct range){tile->begin, tile->end}, tile->scratch);
    if (((const struct frame *)frame)->folds)
        *(struct fold *)tile->partial = fold;
}

static void model_merge(void *frame, const void *partial)
{
    model_combine(&((struct frame *)frame)->total, partial);
}

static void model_drain(void *frame, void *scratch)
{
    for (int bin = 0; bin < BINS; bin++)
        ((struct frame *)frame)->bins[bin] += ((uint32_t *)scratch)[bin];
}

/* A loop's constant data, its frame and its job. The runtime keeps pointers to them. */
struct model {
    struct frame frame;
    struct xcc_window windows[ACCESSES];
    struct xcc_device_plan plan;
    struct xcc_loop_info info;
    struct xcc_loop loop;
    struct job job;
};

static const struct mock_kernel model_kernel = {.run_group = model_run_group};

static struct model *model_of(struct frame frame)
{
    static const struct xcc_code code = {MOCK_FORMAT, 0, &model_kernel, sizeof model_kernel};
    static const struct xcc_kernel kernel = {.run = model_run_tile};
    struct model *model = memory_forever(sizeof *model);
    model->frame = frame;
    model->frame.total.scale = 1;
    model->frame.gives_up_at = NEVER;
    for (int window = 0; window < ACCESSES; window++)
        model->windows[window] = (struct xcc_window){frame.flags[window], 1};
    model->plan = (struct xcc_device_plan){.window_count = ACCESSES,
                                           .windows = model->windows,
                                           .uniform_bytes = (int)round_up(sizeof(struct uniforms), 16),
                                           .code_count = 1,
                                           .codes = &code,
                                           .describe = model_describe,
                                           .combine = frame.folds ? model_combine : NULL,
                                           .frame_bytes = sizeof frame};
    model->info = (struct xcc_loop_info){.abi_version = XCC_ABI_VERSION,
                                         .partial_bytes = frame.folds ? sizeof(struct fold) : 0,
                                         .merge = frame.folds ? model_merge : NULL,
                                         .drain = frame.has_bins ? model_drain : NULL,
                                         .kernels = &kernel,
                                         .kernel_count = 1,
                                         .device = &model->plan};
    model->loop = (struct xcc_loop){.least_gate = 1, .info = &model->info};
    int64_t bins = frame.has_bins ? sizeof frame.bins : 0;
    model->job = (struct job){
        .info = &model->info,
        .frame = &model->frame,
        .shape =
            {.count = frame.count, .work = 10 * frame.count, .scratch_bytes = bins, .zeroed_bytes = bins, .apart = 1},
    };
    return model;
}

/* The program's memory is SLABS areas side by side. Around them lie a read-only page and then no memory at all. */
static struct {
    int64_t start, bytes, shift;
} world;

enum { SLABS = 6, VOID_BYTES = 1 << 20 };

static void make_world(int64_t bytes)
{
    int64_t margin = VOID_BYTES + SYS_PAGE;
    char *all = mmap(NULL, (size_t)(bytes + 2 * margin), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(all != MAP_FAILED && mprotect(all + VOID_BYTES, (size_t)bytes + 2 * SYS_PAGE, PROT_READ) == 0);
    CHECK(mprotect(all + margin, (size_t)bytes, PROT_READ | PROT_WRITE) == 0);
    world.start = (intptr_t)all + margin;
    world.bytes = bytes;
    world.shift = (intptr_t)sys_map(bytes) - world.start;
    for (int64_t i = 0; i < bytes; i += 8)
        *(uint64_t *)(world.start + i) = *(uint64_t *)(world.start + world.shift + i) = mixed(1, (uint64_t)i);
}

static bool world_is_right(void)
{
    return memcmp((void *)world.start, (void *)(world.start + world.shift), (size_t)world.bytes) == 0;
}

/* Runs the loop on the shadow, and returns the frame as it must end. */
static struct frame expect(const struct model *model)
{
    struct frame frame = model->frame;
    struct fold fold =
        run_iterations(&frame, &(struct view){.shift = world.shift}, (struct range){0, frame.count}, frame.bins);
    if (frame.folds)
        model_combine(&frame.total, &fold);
    return frame;
}

static bool same_results(const struct frame *a, const struct frame *b)
{
    return memcmp(&a->total, &b->total, sizeof a->total) == 0 && memcmp(a->bins, b->bins, sizeof a->bins) == 0;
}

/* They meet at odd addresses. */
static struct range slab(int number)
{
    int64_t size = world.bytes / SLABS | 1;
    return (struct range){world.start + number * size, world.start + min64((number + 1) * size, world.bytes)};
}

/* Rows or columns, forwards or backwards, dense or sparse, that lie within `within` and do not overlap. */
static struct access random_access(struct range within, int64_t iterations)
{
    for (;;) {
        struct access access = {.size = between(0, 2) ? 1 << between(0, 3) : between(1, 19), .count = between(1, 4)};
        int64_t inner = access.size + (between(0, 1) ? 0 : between(0, 1 << between(0, 13)));
        bool columns = between(0, 2) == 0;
        int64_t outer =
            inner * (columns ? iterations : access.count) + (between(0, 1) ? 0 : between(0, 1 << between(0, 16)));
        access.step = columns ? inner : outer;
        access.stride = columns ? outer : inner;
        int64_t along = access.step * (iterations - 1);
        int64_t across = access.stride * (access.count - 1);
        int64_t spare = within.high - within.low - along - across - access.size;
        if (spare < 0)
            continue;
        access.start = within.low + (between(0, 1) ? between(0, spare) : between(0, 1) * spare);
        if (between(0, 3) == 0)
            access.start += along, access.step = -access.step;
        if (between(0, 3) == 0)
            access.start += across, access.stride = -access.stride;
        return access;
    }
}

/* Its iterations are independent: each written access has a slab to itself, which only the same elements read. */
static struct frame random_frame(int64_t most_iterations)
{
    struct frame frame = {.count = between(1, between(0, 1) ? most_iterations : 20), .salt = between(0, 1 << 30)};
    int writes = (int)between(0, 5) % 3;
    int first = (int)between(0, SLABS - 1);
    for (int window = 0; window < ACCESSES; window++) {
        bool written = window < writes;
        struct access *access = &frame.accesses[window];
        *access =
            random_access(slab((first + (written ? window : (int)between(writes, SLABS - 1))) % SLABS), frame.count);
        if (!written && writes && between(0, 4) == 0) {
            *access = frame.accesses[0];
        } else if (!written && between(0, 3) == 0) { /* what all iterations read */
            access->step = 0;
            access->count *= between(0, 7) != 0;
        }
        access->conditional = written && between(0, 2) == 0;
        access->slack = between(0, 3) ? 0 : between(1, 1 << between(0, 18));
        frame.flags[window] = written ? XCC_WINDOW_WRITTEN | (between(0, 2) ? 0 : XCC_WINDOW_READ) : XCC_WINDOW_READ;
        frame.flags[window] |= (between(0, 1) ? XCC_WINDOW_PAGEABLE : 0) | (between(0, 7) ? 0 : XCC_WINDOW_SURVEYED);
    }
    frame.folds = between(0, 3) == 0;
    frame.has_bins = between(0, 5) == 0;
    frame.has_storage = between(0, 5) == 0;
    return frame;
}

/* out[i] from in[i], for elements of `size` bytes. */
static struct frame map_frame(int64_t out, int64_t in, int64_t size, int64_t count)
{
    return (struct frame){.count = count,
                          .accesses = {{out, size, size, .count = 1}, {in, size, size, .count = 1}},
                          .flags = {XCC_WINDOW_WRITTEN, XCC_WINDOW_READ}};
}

#endif
