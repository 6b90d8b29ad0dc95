/* Memory without malloc and without a lock that anyone waits for. */
#ifndef XCC_MEMORY_H
#define XCC_MEMORY_H

#include "base.h"

/* Zeroed, aligned to a cache line, and never freed. Null if there is none. */
INTERNAL void *memory_forever(size_t bytes);

/* Pages on loan. All zeros means none. */
struct block {
    char *start;
    int64_t bytes;
};

/* At least `bytes`, holding whatever their last user left; `start` is null if there are none. */
INTERNAL struct block memory_borrow(int64_t bytes);

/* Keeps the block for a later launch, so that its pages need not fault again, and clears `*block`. */
INTERNAL void memory_return(struct block *block);

/* Unmaps the blocks that are kept. */
INTERNAL void memory_trim(void);

/* This file's own variables. */
INTERNAL struct range memory_state(void);

#endif
