#include "placement.h"

#include "memory.h"

static int inner_class(int64_t count, int64_t work)
{
    return floor_log2(max64(work / count, 1));
}

struct site *site_for(struct site **list, int64_t count, int64_t work)
{
    for (struct site *site = *list; site; site = site->next) {
        if (floor_log2(site->count) == floor_log2(count) &&
            inner_class(site->count, site->work) == inner_class(count, work))
            return site;
    }
    struct site *site = memory_forever(sizeof *site);
    if (site) {
        *site = (struct site){.next = *list, .count = count, .work = work};
        *list = site;
    }
    return site;
}
