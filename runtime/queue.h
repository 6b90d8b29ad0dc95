/* The one queue of a shared run: says how many iterations each worker is to take next. It reads no clock,
 * and has no lock. */
#ifndef XCC_QUEUE_H
#define XCC_QUEUE_H

#include "crew.h"
#include "curve.h"

/* What the runs of a loop at one size have shown. */
struct costs {
    struct profile profile;
    struct curve curves[MAX_WORKERS];
};

struct taker {
    int64_t previous;     /* the size of its latest tile */
    int64_t density;      /* of that tile */
    int64_t size, bytes;  /* of the latest that it has finished, and what that moved */
    int64_t flying;       /* iterations that it has taken and not reported */
    int64_t since, until; /* when it began on those, and when it should be done */
};

struct queue {
    struct range left;
    int64_t count;   /* iterations at the start */
    int64_t quantum; /* iterations that give each of the CPU's threads a granule */
    int threads;
    bool forced;      /* two tiles at least, and no worker is sent away for being slow */
    bool expecting;   /* more workers may come, so the CPU must not take all that is left */
    int64_t cautious; /* if harm from the devices would be too dear to risk, the whole loop's time on the CPU alone */
    crew_set active;  /* those that are taking tiles; the caller keeps it */
    crew_set owed;    /* those that get a tile whatever it costs */
    bool learned;     /* a device's curve has gained a point, and is still rising */
    struct curve *curves;
    struct profiler profiler;
    struct taker takers[MAX_WORKERS];
};

/* Completes a queue whose first fields are set, given the count and the work of the whole loop. */
INTERNAL void queue_open(struct queue *queue, struct costs *costs, int64_t count, int64_t work);
INTERNAL void queue_close(struct queue *queue);

/* How long a tile should take a worker whose curve has a point. */
INTERNAL int64_t queue_time(const struct queue *queue, int worker, struct range tile);

/* The size of the tile that a worker should start at `now`. Zero if the others would finish sooner without it. */
INTERNAL int64_t queue_offer(const struct queue *queue, int worker, int64_t now);

/* Takes that tile, or its first `most` iterations. False if there is none. */
INTERNAL bool queue_take(struct queue *queue, int worker, int64_t most, int64_t now, struct range *tile);

/* Each reports some iterations that were taken. */
INTERNAL void queue_done(struct queue *queue, int worker, struct range tile, struct tile_cost cost, int64_t bytes,
                         int64_t now);
INTERNAL void queue_failed(struct queue *queue, int worker, int64_t size);

#endif
