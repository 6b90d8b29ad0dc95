/* Runs a kernel as a card does: the 32 lanes of a warp share each instruction, and where they part, one
 * side runs and then the other. A warp runs until it ends or reaches a barrier, and only then does the
 * next start, so a kernel that lacks a barrier goes wrong. Every access is checked. */
#include "execute.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

struct allocation allocations[SLOTS];

/* Some lanes, which run from `at` until they reach `rejoin`. */
struct path {
    int at, rejoin;
    uint32_t lanes;
};

struct warp {
    char *file;
    uint32_t lanes;
    struct path paths[2 * WARP + 1]; /* the last runs, and each parting adds two with fewer lanes */
    int depth;
};

struct group {
    const struct launch *launch;
    struct counts *counts;
    char *message;
    char shared[SHARED_ROOM];
};

/* Lanes both ways: a bit for each, and a word for each. */
struct mask {
    _Alignas(32) uint32_t on[WARP];
    uint32_t bits;
};

static void set_mask(struct mask *mask, uint32_t bits)
{
    mask->bits = bits;
#pragma clang loop vectorize_width(8) interleave_count(4)
    for (uint32_t lane = 0; lane < WARP; lane++)
        mask->on[lane] = -(bits >> lane & 1);
}

static uint32_t guard_bits(const struct instruction *instruction, const char *file)
{
    const uint32_t *row = (const uint32_t *)(file + instruction->guard.row);
    uint32_t bits = 0;
#pragma clang loop vectorize_width(8) interleave_count(4)
    for (uint32_t lane = 0; lane < WARP; lane++)
        bits |= row[lane] & UINT32_C(1) << lane;
    return instruction->guard_negated ? ~bits : bits;
}

static CUresult failure(struct group *group, const struct instruction *instruction, CUresult error, const char *problem,
                        uint64_t number)
{
    snprintf(group->message, MESSAGE_ROOM, "line %d of %s: %s %#llx", instruction->line, group->launch->kernel->name,
             problem, (unsigned long long)number);
    return error;
}

/* The addresses [base, base + bytes), whose contents are at `data`, XORed with `key`. */
struct area {
    char *data;
    uint64_t base, bytes, key;
};

static struct area area_at(int device, uint64_t address)
{
    uint64_t slot = (address >> SLOT_SHIFT) - FIRST_SLOT;
    if (slot >= SLOTS || !allocations[slot].data || allocations[slot].device != device)
        return (struct area){0};
    return (struct area){allocations[slot].data, address >> SLOT_SHIFT << SLOT_SHIFT, allocations[slot].bytes, GARBAGE};
}

char *device_bytes(int device, uint64_t address, uint64_t bytes)
{
    struct area area = area_at(device, address);
    uint64_t offset = address - area.base;
    return offset < area.bytes && bytes <= area.bytes - offset ? area.data + offset : NULL;
}

static struct area area_of(struct group *group, enum space space, uint64_t address)
{
    const struct launch *launch = group->launch;
    if (space == SHARED)
        return (struct area){group->shared, 0, launch->kernel->shared_bytes, 0};
    if (space == PARAM)
        return (struct area){(char *)launch->parameters, 0, launch->kernel->parameter_bytes, 0};
    return area_at(launch->device, address);
}

INLINE uint64_t fetch(struct area area, uint64_t offset, int bytes)
{
    uint64_t value = 0;
    memcpy(&value, area.data + offset, (size_t)bytes);
    return value ^ area.key;
}

INLINE void put(struct area area, uint64_t offset, int bytes, uint64_t value)
{
    value ^= area.key;
    memcpy(area.data + offset, &value, (size_t)bytes);
}

/* One element of a load or a store. The lanes that are off have offset 0. */
INLINE void transfer_as(enum type type, bool load, struct area area, const uint64_t *offsets, char *file,
                        struct operand value, const struct mask *mask)
{
    int bytes = bits_of(type) / 8;
    uint64_t first = offsets[0];
    uint64_t scattered = mask->bits != UINT32_MAX;
    for (int lane = 0; lane < WARP; lane++)
        scattered |= offsets[lane] ^ (first + (uint64_t)(lane * bytes));
    if (!scattered && load) { /* these two become vector code */
#pragma clang loop vectorize(assume_safety)
        for (int lane = 0; lane < WARP; lane++)
            set_lane(file, value, lane, extended(type, fetch(area, first + (uint64_t)(lane * bytes), bytes)));
    } else if (!scattered) {
#pragma clang loop vectorize(assume_safety)
        for (int lane = 0; lane < WARP; lane++)
            put(area, first + (uint64_t)(lane * bytes), bytes, lane_value(file, value, lane));
    } else if (!load) {
        for (uint32_t rest = mask->bits; rest; rest &= rest - 1)
            put(area, offsets[__builtin_ctz(rest)], bytes, lane_value(file, value, __builtin_ctz(rest)));
    } else if (mask->bits == UINT32_MAX) {
        for (int lane = 0; lane < WARP; lane++)
            set_lane(file, value, lane, extended(type, fetch(area, offsets[lane], bytes)));
    } else {
        for (int lane = 0; lane < WARP; lane++)
            set_lane_if(mask->on[lane], file, value, lane, extended(type, fetch(area, offsets[lane], bytes)));
    }
}

static void transfer(struct form form, struct area area, const uint64_t *offsets, char *file, struct operand value,
                     const struct mask *mask)
{
    bool load = form.op == LD;
    if (bits_of(form.type) == 64)
        transfer_as(U64, load, area, offsets, file, (struct operand){value.row, 8}, mask);
    else if (bits_of(form.type) == 32 && value.width == 4)
        transfer_as(U32, load, area, offsets, file, (struct operand){value.row, 4}, mask);
    else if (form.type == U32)
        transfer_as(U32, load, area, offsets, file, (struct operand){value.row, 8}, mask);
    else if (form.type == S32)
        transfer_as(S32, load, area, offsets, file, (struct operand){value.row, 8}, mask);
    else if (form.type == U16 && value.width == 4)
        transfer_as(U16, load, area, offsets, file, (struct operand){value.row, 4}, mask);
    else if (form.type == U8 && value.width == 4)
        transfer_as(U8, load, area, offsets, file, (struct operand){value.row, 4}, mask);
    else
        transfer_as(form.type, load, area, offsets, file, value, mask);
}

static void update(const struct instruction *instruction, struct area area, const uint64_t *offsets, char *file,
                   uint32_t lanes)
{
    enum op op = instruction->form.op;
    int bytes = bits_of(instruction->form.type) / 8;
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        uint64_t a = fetch(area, offsets[lane], bytes);
        uint64_t b = lane_value(file, instruction->operands[1], lane);
        put(area, offsets[lane], bytes,
            op == ATOM_ADD   ? a + b
            : op == ATOM_AND ? a & b
            : op == ATOM_OR  ? a | b
                             : a ^ b);
        set_lane(file, instruction->operands[0], lane, a);
    }
}

static CUresult access(struct group *group, const struct instruction *instruction, char *file, const struct mask *mask)
{
    struct form form = instruction->form;
    int elements = form.op <= ST ? instruction->operand_count : 1;
    uint64_t size = (uint64_t)bits_of(form.type) / 8;
    uint64_t whole = size * (uint64_t)elements;
    int first = __builtin_ctz(mask->bits);
    uint64_t address = lane_value(file, instruction->address, first) + (uint64_t)instruction->displacement;
    struct area area = area_of(group, instruction->space, address);

    /* An offset in the area has a clear top bit, and so has the room that is left after it. */
    uint64_t offsets[WARP];
    uint64_t shift = (uint64_t)instruction->displacement - area.base;
    uint64_t last = area.bytes - whole;
    uint64_t any = 0;
    uint64_t room = last;
    const uint64_t *wide = (const uint64_t *)(file + instruction->address.row);
    const uint32_t *narrow = (const uint32_t *)wide;
    if (instruction->address.width == 8)
        for (int lane = 0; lane < WARP; lane++)
            offsets[lane] = (wide[lane] + shift) & (uint64_t)(int64_t)(int32_t)mask->on[lane];
    else
        for (int lane = 0; lane < WARP; lane++)
            offsets[lane] = (narrow[lane] + (uint32_t)shift) & mask->on[lane];
    for (int lane = 0; lane < WARP; lane++) {
        any |= offsets[lane];
        room |= last - offsets[lane];
    }

    if ((any | room) >> 63 || any & (whole - 1)) {
        if (mask->bits != UINT32_C(1) << first) { /* they may be in several allocations; else find the culprit */
            CUresult error = CUDA_SUCCESS;
            struct mask one;
            for (uint32_t rest = mask->bits; rest && !error; rest &= rest - 1) {
                set_mask(&one, rest & -rest);
                error = access(group, instruction, file, &one);
            }
            return error;
        }
        if ((any | room) >> 63)
            return failure(group, instruction, CUDA_ERROR_ILLEGAL_ADDRESS, "illegal address", address);
        return failure(group, instruction, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address", address);
    }

    if (instruction->space == GLOBAL)
        *(form.op == LD ? &group->counts->global_loads : &group->counts->global_stores) +=
            (uint64_t)__builtin_popcount(mask->bits);
    if (form.op > ST)
        update(instruction, area, offsets, file, mask->bits);
    for (int k = 0; form.op <= ST && k < elements; k++, area.data += size)
        transfer(form, area, offsets, file, instruction->operands[k], mask);
    return CUDA_SUCCESS;
}

static void fill_row(char *file, struct operand row, uint64_t value)
{
    for (int lane = 0; row.width == 4 && lane < WARP; lane++)
        set_lane(file, (struct operand){row.row, 4}, lane, value);
    for (int lane = 0; row.width == 8 && lane < WARP; lane++)
        set_lane(file, (struct operand){row.row, 8}, lane, value);
}

/* Half of a short kernel's accesses are these. False for a load that needs more care. */
static bool load_parameter(struct group *group, const struct instruction *instruction, char *file,
                           const struct mask *mask)
{
    struct area area = area_of(group, PARAM, 0);
    enum type type = instruction->form.type;
    uint64_t bytes = (uint64_t)bits_of(type) / 8;
    uint64_t offset = lane_value(file, instruction->address, 0) + (uint64_t)instruction->displacement;
    struct operand to = instruction->operands[0];
    if (instruction->operand_count != 1 || mask->bits != UINT32_MAX || bytes < 4 || offset >= area.bytes ||
        offset + bytes > area.bytes || offset & (bytes - 1))
        return false;
    uint64_t value = extended(type, bytes == 4 ? fetch(area, offset, 4) : fetch(area, offset, 8));
    fill_row(file, to, value);
    return true;
}

/* `mov` between a value and its two halves. */
static void regroup(const struct instruction *instruction, char *file, uint32_t lanes)
{
    const struct operand *operands = instruction->operands;
    int half = bits_of(instruction->form.type) / 2;
    uint64_t low = (UINT64_C(1) << half) - 1;
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        uint64_t last = lane_value(file, operands[2], lane);
        if (instruction->form.op == PACK) {
            set_lane(file, operands[0], lane, last << half | (lane_value(file, operands[1], lane) & low));
        } else {
            set_lane(file, operands[0], lane, last & low);
            set_lane(file, operands[1], lane, last >> half);
        }
    }
}

static CUresult shuffle(struct group *group, const struct instruction *instruction, char *file, uint32_t lanes)
{
    const struct operand *operands = instruction->operands;
    if ((lanes & lane_value(file, operands[4], 0)) != UINT32_MAX || lane_value(file, operands[3], 0) != WARP - 1)
        return failure(group, instruction, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a shuffle of part of a warp,", lanes);
    uint64_t values[WARP];
    for (int lane = 0; lane < WARP; lane++)
        values[lane] = lane_value(file, operands[1], lane ^ (int)(lane_value(file, operands[2], lane) % WARP));
    for (int lane = 0; lane < WARP; lane++)
        set_lane(file, operands[0], lane, values[lane]);
    return CUDA_SUCCESS;
}

/* Runs the warp's last path until it rejoins, parts, or has passed a barrier, which `barrier` then names. */
static CUresult run_path(struct group *group, struct warp *warp, int *barrier)
{
    const struct instruction *code = group->launch->kernel->code;
    struct path *path = &warp->paths[warp->depth - 1];
    struct mask all;
    struct mask guarded;
    set_mask(&all, path->lanes);
    char *file = warp->file;
    CUresult error = CUDA_SUCCESS;
    uint64_t steps = 0;
    int at = path->at;
    for (bool going = true; going && at != path->rejoin; steps++) {
        const struct instruction *instruction = &code[at++];
        enum op op = instruction->form.op;
        const struct mask *mask = &all;
        uint32_t lanes = instruction->guard.width ? all.bits & guard_bits(instruction, file) : all.bits;
        if (!lanes)
            continue;
        if (lanes != all.bits && op < BRA) {
            set_mask(&guarded, lanes);
            mask = &guarded;
        }
        if (instruction->run) {
            instruction->run(instruction, file, mask->on);
        } else if (op == PACK || op == UNPACK) {
            regroup(instruction, file, lanes);
        } else if (op == LD && instruction->space == PARAM && load_parameter(group, instruction, file, mask)) {
            continue;
        } else if (op < BRA) {
            error = op == SHFL_BFLY ? shuffle(group, instruction, file, lanes) : access(group, instruction, file, mask);
            going = !error;
        } else if (op == BAR) {
            if (lanes != warp->lanes)
                error = failure(group, instruction, CUDA_ERROR_LAUNCH_FAILED, "a barrier for part of a warp,", lanes);
            *barrier = at;
            going = false;
        } else if (lanes == all.bits) {
            at = instruction->target;
        } else {
            warp->paths[warp->depth++] = (struct path){instruction->target, instruction->rejoin, lanes};
            warp->paths[warp->depth++] = (struct path){at, instruction->rejoin, all.bits & ~lanes};
            at = instruction->rejoin;
            going = false;
        }
    }
    path->at = at;
    group->counts->instructions += steps * (uint64_t)__builtin_popcount(all.bits);
    return error;
}

/* Leaves `barrier` at 0 if the warp has ended. */
static CUresult run_warp(struct group *group, struct warp *warp, int *barrier)
{
    CUresult error = CUDA_SUCCESS;
    while (warp->depth && !error && !*barrier) {
        const struct path *path = &warp->paths[warp->depth - 1];
        if (path->at == path->rejoin)
            warp->depth--;
        else
            error = run_path(group, warp, barrier);
    }
    return error;
}

static struct operand special(int number)
{
    return (struct operand){(uint32_t)number * 4 * WARP, 4};
}

static void prepare_warp(const struct launch *launch, struct warp *warp, unsigned first_thread)
{
    const struct kernel *kernel = launch->kernel;
    const unsigned *block = launch->block;
    *warp = (struct warp){.file = aligned_alloc(64, kernel->file_bytes)};
    memset(warp->file, (uint8_t)GARBAGE, kernel->file_bytes);
    for (int k = 0; k < kernel->literal_count; k++)
        fill_row(warp->file, kernel->literals[k].place, kernel->literals[k].value);
    for (int axis = 0; axis < 3; axis++) {
        fill_row(warp->file, special(NTID_X + axis), block[axis]);
        fill_row(warp->file, special(NCTAID_X + axis), launch->grid[axis]);
    }
    for (int lane = 0; lane < WARP; lane++) {
        unsigned thread = first_thread + (unsigned)lane;
        set_lane(warp->file, special(TID_X), lane, thread % block[0]);
        set_lane(warp->file, special(TID_Y), lane, thread / block[0] % block[1]);
        set_lane(warp->file, special(TID_Z), lane, thread / block[0] / block[1]);
        warp->lanes |= (uint32_t)(thread < block[0] * block[1] * block[2]) << lane;
    }
}

static CUresult run_group(struct group *group, struct warp *warps, int count, uint64_t number)
{
    const struct launch *launch = group->launch;
    memset(group->shared, (uint8_t)GARBAGE, launch->kernel->shared_bytes);
    for (int axis = 0; axis < 3; number /= launch->grid[axis++])
        for (int k = 0; k < count; k++)
            fill_row(warps[k].file, special(CTAID_X + axis), number % launch->grid[axis]);
    for (int k = 0; k < count; k++) {
        warps[k].paths[0] = (struct path){0, launch->kernel->length, warps[k].lanes};
        warps[k].depth = 1;
    }
    for (;;) {
        int awaited = 0;
        for (int k = 0; k < count; k++) {
            int barrier = 0;
            CUresult error = run_warp(group, &warps[launch->backwards ? count - 1 - k : k], &barrier);
            if (error)
                return error;
            if (k && barrier != awaited)
                return failure(group, &launch->kernel->code[(barrier ? barrier : awaited) - 1],
                               CUDA_ERROR_LAUNCH_FAILED, "a barrier that not all warps reach, such as warp",
                               (uint64_t)k);
            awaited = barrier;
        }
        if (!awaited)
            return CUDA_SUCCESS;
    }
}

CUresult execute(const struct launch *launch, struct counts *counts, char *message)
{
    int count = (int)(launch->block[0] * launch->block[1] * launch->block[2] + WARP - 1) / WARP;
    struct warp *warps = malloc((size_t)count * sizeof *warps);
    for (int k = 0; k < count; k++)
        prepare_warp(launch, &warps[k], (unsigned)k * WARP);
    struct group *group = malloc(sizeof *group);
    group->launch = launch;
    group->counts = counts;
    group->message = message;

    CUresult error = CUDA_SUCCESS;
    uint64_t groups = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    for (uint64_t k = 0; k < groups && !error; k += launch->stride)
        error = run_group(group, warps, count, launch->backwards ? groups - 1 - k : k);

    for (int k = 0; k < count; k++)
        free(warps[k].file);
    free(warps);
    free(group);
    return error;
}
