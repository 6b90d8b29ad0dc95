/* The simulated cards and their queues, under the entry points of libcuda.c.
 *
 * One lock guards all of it. Callers hold it, and it is let go only while work runs or is awaited. */
#ifndef MACHINE_H
#define MACHINE_H

#include <pthread.h>

#include "execute.h"

enum { MAX_CARDS = 16 };

/* Each does one thing at a time, and all three work at once. */
enum engine { COMPUTE, UPLINK, DOWNLINK, ENGINES };

/* A card, which is also its primary context. */
struct CUctx_st {
    int number;
    uint64_t memory, used;
    double rates[ENGINES]; /* instructions or bytes in a nanosecond; 0 for as fast as the stand-in can */
    bool retained;
    CUresult lost; /* once set, every call in this context gives it */

    bool busy[ENGINES];
    int64_t free_at[ENGINES];

    struct counts counts;
    uint64_t launches, modules, allocations, bytes_up, bytes_down;
};

struct CUstream_st {
    CUcontext card;
    struct work *first, *last;
    uint64_t queued, done;
    bool draining, closing;
    int64_t clock; /* when its last work ended */
    bool has_thread;
    pthread_t thread;
};

struct CUevent_st {
    CUcontext card;
    unsigned flags;
    CUstream stream; /* while its latest record is pending */
    uint64_t ticket;
    int64_t time; /* 0 until a record has happened */
};

struct work {
    enum { UPLOAD, DOWNLOAD, MOVE, LAUNCH, RECORD } kind;
    struct work *next;
    int64_t queued_at;
    CUdeviceptr to, from;
    char *host;
    size_t bytes;
    struct launch *launch;
    CUresult planted; /* how this launch is to fail */
    CUevent event;
};

extern pthread_mutex_t machine_lock;
extern struct CUctx_st cards[MAX_CARDS];
extern int card_count;

/* The variable CUDA_STAND_IN_<name>, as a list of numbers whose last stands for all later cards. */
double setting(const char *name, int card, double otherwise);

/* Whether CUDA_STAND_IN_FAULT asks for this fault at the card's `ordinal`th chance. */
bool fault_is_due(const char *name, int card, uint64_t ordinal);

/* Says which rule the caller broke, and aborts; or, if CUDA_STAND_IN_ABORT is 0, gives `error`. */
CUresult broken_rule(CUresult error, const char *who, const char *rule);

void start_machine(void);
void write_log(void);

void start_stream(CUstream stream);
void stop_stream(CUstream stream);
void enqueue(CUstream stream, struct work work);

/* Returns when the stream has done the first `ticket` pieces of its work. */
void drain(CUstream stream, uint64_t ticket);

#endif
