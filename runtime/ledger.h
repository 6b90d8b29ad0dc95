/* Puts the partial results of a shared run in iteration order, whatever order its tiles end in. */
#ifndef XCC_LEDGER_H
#define XCC_LEDGER_H

#include "base.h"

/* Neighbours are folded into one entry, so it needs room only for as many as there can be gaps between them. */
enum { LEDGER_ENTRIES = 256 };

struct ledger {
    const struct xcc_loop_info *info; /* has a device plan */
    char *partials;                   /* ledger_bytes, aligned to 16 */
    int count;
    struct range entries[LEDGER_ENTRIES]; /* in order */
};

INTERNAL int64_t ledger_bytes(const struct xcc_loop_info *info);
INTERNAL void ledger_add(struct ledger *ledger, struct range tile, const void *partial);
INTERNAL void ledger_merge(const struct ledger *ledger, void *frame);

#endif
