#include "memory.h"

#include "system.h"

enum { ARENA_BYTES = 1 << 20, SPARES = 16, LEAST_BLOCK = 1 << 16, LARGEST_SPARE = 1 << 26 };

/* The arena is static so that dlclose frees it. Its pages cost nothing until they are used.
 * A spare is the address of a block plus the base-2 logarithm of its size, or 0. */
static struct {
    _Atomic size_t used;
    _Atomic uintptr_t spares[SPARES];
    _Alignas(CACHE_LINE) char arena[ARENA_BYTES];
} store;

void *memory_forever(size_t bytes)
{
    bytes = (size_t)round_up((int64_t)bytes, CACHE_LINE);
    size_t offset = atomic_fetch_add(&store.used, bytes);
    return offset + bytes <= ARENA_BYTES ? store.arena + offset : sys_map((int64_t)bytes);
}

static struct block spare_block(uintptr_t spare)
{
    return (struct block){(char *)(spare - spare % SYS_PAGE), INT64_C(1) << spare % SYS_PAGE};
}

struct block memory_borrow(int64_t bytes)
{
    if (bytes <= LARGEST_SPARE) {
        bytes = INT64_C(2) << floor_log2(max64(bytes, LEAST_BLOCK) - 1);
        for (int i = 0; i < SPARES; i++) {
            uintptr_t spare = LOAD_RELAXED(store.spares[i]);
            if (spare && spare_block(spare).bytes == bytes &&
                atomic_compare_exchange_strong(&store.spares[i], &spare, 0))
                return spare_block(spare);
        }
    }
    char *start = sys_map(bytes);
    return (struct block){start, start ? bytes : 0};
}

void memory_return(struct block *block)
{
    struct block returned = *block;
    *block = (struct block){0};
    if (!returned.start)
        return;
    for (int i = 0; i < SPARES && returned.bytes <= LARGEST_SPARE; i++) {
        uintptr_t empty = 0;
        uintptr_t spare = (uintptr_t)returned.start + (uintptr_t)floor_log2(returned.bytes);
        if (!LOAD_RELAXED(store.spares[i]) && atomic_compare_exchange_strong(&store.spares[i], &empty, spare))
            return;
    }
    sys_unmap(returned.start, returned.bytes);
}

void memory_trim(void)
{
    for (int i = 0; i < SPARES; i++) {
        struct block block = spare_block(LOAD_RELAXED(store.spares[i]) ? atomic_exchange(&store.spares[i], 0) : 0);
        sys_unmap(block.start, block.bytes);
    }
}

struct range memory_state(void)
{
    return range_of(&store, sizeof store);
}
