/* Nothing is merged into the frame before the end, since other workers are reading it. */
#include "ledger.h"

#include <string.h>

static size_t ledger_stride(const struct xcc_loop_info *info)
{
    return (size_t)round_up(max64(info->partial_bytes, 0), 16);
}

int64_t ledger_bytes(const struct xcc_loop_info *info)
{
    return capped_product((int64_t)ledger_stride(info), LEDGER_ENTRIES);
}

static char *ledger_partial(const struct ledger *ledger, int entry)
{
    return ledger->partials + (size_t)entry * ledger_stride(ledger->info);
}

/* Moves the entries from `from` on, so that they start at `to`. */
static void shift_entries(struct ledger *ledger, int to, int from)
{
    size_t moved = (size_t)(ledger->count - from);
    memmove(&ledger->entries[to], &ledger->entries[from], moved * sizeof *ledger->entries);
    memmove(ledger_partial(ledger, to), ledger_partial(ledger, from), moved * ledger_stride(ledger->info));
    ledger->count += to - from;
}

static void fold_into_previous(struct ledger *ledger, int entry)
{
    if (entry == 0 || entry >= ledger->count || ledger->entries[entry - 1].high != ledger->entries[entry].low)
        return;
    ledger->info->device->combine(ledger_partial(ledger, entry - 1), ledger_partial(ledger, entry));
    ledger->entries[entry - 1].high = ledger->entries[entry].high;
    shift_entries(ledger, entry, entry + 1);
}

void ledger_add(struct ledger *ledger, struct range tile, const void *partial)
{
    if (!ledger->info->merge)
        return;
    int entry = ledger->count;
    while (entry > 0 && ledger->entries[entry - 1].low > tile.low)
        entry--;
    shift_entries(ledger, entry + 1, entry);
    ledger->entries[entry] = tile;
    memcpy(ledger_partial(ledger, entry), partial, (size_t)ledger->info->partial_bytes);
    fold_into_previous(ledger, entry + 1);
    fold_into_previous(ledger, entry);
}

void ledger_merge(const struct ledger *ledger, void *frame)
{
    for (int entry = 0; entry < ledger->count; entry++)
        ledger->info->merge(frame, ledger_partial(ledger, entry));
}
