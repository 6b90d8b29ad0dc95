/* What the machine can do on all its cores: the bandwidth of main memory, and the peak for
   separate multiplies and adds of doubles. Prints both, in 10^9 a second. argv[1] is the number
   of threads. Compile it for the native CPU, with -ffp-contract=off. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined __AVX512F__
#define WIDTH 8
#elif defined __AVX__
#define WIDTH 4
#else
#define WIDTH 2
#endif

#ifdef __aarch64__
#define HIDE(vector) __asm__ volatile("" : "+w"(vector))
#else
#define HIDE(vector) __asm__ volatile("" : "+v"(vector))
#endif

enum { MOST_THREADS = 256, TRIES = 7, CHAINS = 12, STEPS = 10000000, ELEMENTS = 1 << 24 };

typedef double vector __attribute__((vector_size(8 * WIDTH)));

static long threads;
static double *a, *b, *c;

__attribute__((min_vector_width(64 * WIDTH))) static void *compute(void *unused)
{
    vector sums[CHAINS] = {0}, x = {1};
    for (long step = 0; step < STEPS; step++) {
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++) {
            HIDE(x);
            sums[chain] += x * x;
        }
    }
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        HIDE(sums[chain]);
    return unused;
}

/* Reads three arrays and writes one of them back. */
static void *stream(void *number)
{
    long share = ELEMENTS / threads, first = (long)number * share;
    for (long i = first; i < first + share; i++)
        a[i] += b[i] * c[i];
    return NULL;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double best_seconds(void *(*work)(void *))
{
    double best = 1e9;
    for (int try = 0; try < TRIES; try++) {
        pthread_t started[MOST_THREADS];
        double start = now();
        for (long number = 0; number < threads; number++)
            if (pthread_create(&started[number], NULL, work, (void *)number)) exit(1);
        for (long number = 0; number < threads; number++) pthread_join(started[number], NULL);
        double seconds = now() - start;
        if (seconds < best) best = seconds;
    }
    return best;
}

int main(int argc, char **argv)
{
    threads = argc > 1 ? atol(argv[1]) : 1;
    if (threads < 1 || threads > MOST_THREADS) return 2;
    a = malloc(3 * sizeof(double) * ELEMENTS);
    if (!a) return 1;
    b = a + ELEMENTS, c = b + ELEMENTS;
    for (long i = 0; i < 3L * ELEMENTS; i++) a[i] = 1;
    double bandwidth = 4e-9 * sizeof(double) * ELEMENTS / best_seconds(stream);
    printf("%f %f\n", bandwidth, 2e-9 * WIDTH * CHAINS * STEPS * threads / best_seconds(compute));
    free(a);
    return 0;
}
