/* Work happens as late as the API allows: when somebody waits for it, and in that thread. So a caller
 * that reads a download or reuses an upload's bytes too soon always gets the wrong ones.
 *
 * A card that was given a speed works in the background instead, with a thread for each stream. Its work
 * takes the time that the model says: events report that, and the thread sleeps out what is left of it. */
#include "machine.h"

#include <errno.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LATENCY = 5000 }; /* nanoseconds that the model adds to each copy and launch */

pthread_mutex_t machine_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
struct CUctx_st cards[MAX_CARDS];
int card_count;

double setting(const char *name, int card, double otherwise)
{
    char variable[64];
    snprintf(variable, sizeof variable, "CUDA_STAND_IN_%s", name);
    const char *text = getenv(variable);
    for (int k = 0; text && *text && k <= card; k++) {
        char *end = NULL;
        otherwise = strtod(text, &end);
        if (end == text || (*end && *end != ',') || otherwise < 0) {
            fprintf(stderr, "stand-in libcuda: %s is no list of numbers\n", variable);
            abort();
        }
        text = end + (*end == ',');
    }
    return otherwise;
}

bool fault_is_due(const char *name, int card, uint64_t ordinal)
{
    const char *text = getenv("CUDA_STAND_IN_FAULT");
    if (!text || strcspn(text, ":@") != strlen(name) || strncmp(text, name, strlen(name)) != 0)
        return false;
    const char *from = strchr(text, ':');
    const char *only = strchr(text, '@');
    return (!only || atoi(only + 1) == card) && (!from || ordinal >= strtoull(from + 1, NULL, 10));
}

CUresult broken_rule(CUresult error, const char *who, const char *rule)
{
    fprintf(stderr, "stand-in libcuda: %s: %s\n", who, rule);
    if (setting("ABORT", 0, 1))
        abort();
    return error;
}

void start_machine(void)
{
    card_count = fault_is_due("no-device", 0, 1) ? 0 : (int)setting("DEVICES", 0, 1);
    card_count = card_count < MAX_CARDS ? card_count : MAX_CARDS;
    for (int k = 0; k < card_count; k++)
        cards[k] = (struct CUctx_st){
            .number = k,
            .memory = (uint64_t)(setting("MEMORY", k, 4096) * (1 << 20)),
            .rates = {setting("SPEED", k, 0), setting("LINK", k, 0), setting("LINK", k, 0)},
        };
}

void write_log(void)
{
    const char *path = getenv("CUDA_STAND_IN_LOG");
    FILE *log = path ? fopen(path, "w") : NULL;
    if (!log)
        return;
    fputs("[", log);
    for (CUcontext card = cards; card < cards + card_count; card++)
        fprintf(log,
                "%s{\"launches\": %lu, \"modules\": %lu, \"bytes_up\": %lu, \"bytes_down\": %lu, "
                "\"instructions\": %lu, \"global_loads\": %lu, \"global_stores\": %lu}",
                card == cards ? "" : ",\n ", card->launches, card->modules, card->bytes_up, card->bytes_down,
                card->counts.instructions, card->counts.global_loads, card->counts.global_stores);
    fputs("]\n", log);
    fclose(log);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void sleep_until(int64_t end)
{
    struct timespec time = {end / 1000000000, end % 1000000000};
    while (now() < end && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) {
    }
}

static CUresult copy(CUcontext card, const struct work *work)
{
    char *to = work->kind == DOWNLOAD ? work->host : device_bytes(card->number, work->to, work->bytes);
    const char *from = work->kind == UPLOAD ? work->host : device_bytes(card->number, work->from, work->bytes);
    if (!to || !from)
        return broken_rule(CUDA_ERROR_ILLEGAL_ADDRESS, "a copy", "its device memory was freed before it ran");
    char key = work->kind == MOVE ? 0 : (char)GARBAGE;
    for (size_t k = 0, bytes = work->bytes; k < bytes; k++)
        to[k] = (char)(from[k] ^ key);
    return CUDA_SUCCESS;
}

/* `amount` becomes the instructions of the whole launch, which is an estimate if it is sampled. */
static CUresult run_kernel(CUcontext card, const struct work *work, double *amount)
{
    struct launch *launch = work->launch;
    launch->stride = work->planted ? 2 : (uint64_t)later((int64_t)setting("SAMPLE", card->number, 1), 1);
    uint64_t groups = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    uint64_t sampled = (groups + launch->stride - 1) / launch->stride;
    uint64_t before = card->counts.instructions;
    char message[MESSAGE_ROOM];
    CUresult error = execute(launch, &card->counts, message);
    *amount = (double)(card->counts.instructions - before) * (double)groups / (double)sampled;
    return error ? broken_rule(error, "a kernel", message) : work->planted;
}

static void perform(CUstream stream, const struct work *work)
{
    CUcontext card = stream->card;
    enum engine engine = work->kind == UPLOAD ? UPLINK : work->kind == DOWNLOAD ? DOWNLINK : COMPUTE;
    while (card->busy[engine])
        pthread_cond_wait(&progress, &machine_lock);
    if (card->lost)
        return;
    card->busy[engine] = true;
    int64_t start = later(stream->clock, card->free_at[engine]);
    pthread_mutex_unlock(&machine_lock);

    /* A card knows nothing of the host thread's rounding mode, flags and traps. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    int64_t began = now();
    double amount = (double)work->bytes / (work->kind == MOVE ? 16 : 1);
    CUresult error = work->kind == LAUNCH ? run_kernel(card, work, &amount) : copy(card, work);
    int64_t end = start + (card->rates[engine] ? LATENCY + (int64_t)(amount / card->rates[engine]) : now() - began);
    fesetenv(&callers);
    sleep_until(end);

    pthread_mutex_lock(&machine_lock);
    card->busy[engine] = false;
    stream->clock = card->free_at[engine] = end;
    card->lost = card->lost ? card->lost : error;
}

void drain(CUstream stream, uint64_t ticket)
{
    while (stream->done < ticket) {
        if (stream->draining) {
            pthread_cond_wait(&progress, &machine_lock);
            continue;
        }
        struct work *work = stream->first;
        stream->draining = true;
        stream->clock = later(stream->clock, work->queued_at);
        if (work->kind != RECORD) {
            perform(stream, work);
        } else if (work->event->stream == stream && work->event->ticket == stream->done + 1) {
            work->event->time = stream->clock;
            work->event->stream = NULL;
        }
        stream->first = work->next;
        stream->done++;
        stream->draining = false;
        free(work->launch);
        free(work);
        pthread_cond_broadcast(&progress);
    }
}

void enqueue(CUstream stream, struct work work)
{
    struct work *added = malloc(sizeof *added);
    *added = work;
    added->queued_at = now();
    stream->card->bytes_up += work.kind == UPLOAD ? work.bytes : 0;
    stream->card->bytes_down += work.kind == DOWNLOAD ? work.bytes : 0;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->queued++;
    pthread_cond_broadcast(&progress);
}

static void *serve(void *argument)
{
    CUstream stream = argument;
    pthread_mutex_lock(&machine_lock);
    while (!stream->closing) {
        if (stream->done < stream->queued)
            drain(stream, stream->queued);
        else
            pthread_cond_wait(&progress, &machine_lock);
    }
    pthread_mutex_unlock(&machine_lock);
    return NULL;
}

void start_stream(CUstream stream)
{
    if (!stream->card->rates[COMPUTE] && !stream->card->rates[UPLINK])
        return;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    stream->has_thread = pthread_create(&stream->thread, NULL, serve, stream) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void stop_stream(CUstream stream)
{
    drain(stream, stream->queued);
    stream->closing = true;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&machine_lock);
    if (stream->has_thread)
        pthread_join(stream->thread, NULL);
    pthread_mutex_lock(&machine_lock);
}
