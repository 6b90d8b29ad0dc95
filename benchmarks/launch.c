/* What a launch costs, beside an OpenMP region. From the repository's root:
 *
 *     clang -O2 -fopenmp -Iruntime benchmarks/launch.c runtime/unity.c -o launch && ./launch
 *
 * Both sides run the same function on their ranges, so only the runtimes differ. Each
 * measurement is a process of its own, so that one pool's spinning cannot slow the other. */
#define _GNU_SOURCE
#include <omp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "xcc_abi.h"

enum { ROUNDS = 5, BATCHES = 9, NX = 700, NY = 500, DIM = 256 };

/* Not static, or the optimiser would drop results that nothing reads. */
double grids[2][NY + 2][NX];
float matrix[DIM][DIM], in[DIM], out[DIM];
static _Atomic long arrivals;
static int threads;

/* A frame is the number of the launch. */
static void nothing(const void *frame, const struct xcc_tile *tile)
{
    __asm__ volatile("" ::"r"(frame), "r"(tile) : "memory");
}

/* No tile ends before all have begun, so the caller cannot save time by taking them all. */
static void rendezvous(const void *frame, const struct xcc_tile *tile)
{
    atomic_fetch_add(&arrivals, tile->end - tile->begin);
    while (atomic_load(&arrivals) < (*(const long *)frame + 1) * threads) {
    }
}

static void matvec(const void *frame, const struct xcc_tile *tile)
{
    (void)frame;
    for (long row = tile->begin; row < tile->end; row++) {
        float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(32)
        for (int column = 0; column < DIM; column++)
            sum += matrix[row][column] * in[column];
        out[row] = sum;
    }
}

static void stencil(const void *frame, const struct xcc_tile *tile)
{
    long step = *(const long *)frame;
    double (*restrict next)[NX] = grids[step % 2], (*restrict now)[NX] = grids[1 - step % 2];
    for (long y = tile->begin + 1; y <= tile->end; y++) {
        for (int x = 1; x < NX - 1; x++)
            next[y][x] = 0.25 * (now[y][x - 1] + now[y][x + 1] + now[y - 1][x] + now[y + 1][x]);
    }
}

static void triangle(const void *frame, const struct xcc_tile *tile)
{
    (void)frame;
    for (long row = tile->begin; row < tile->end; row++) {
        float sum = 0;
        for (long k = 0; k < 4 * row; k++)
            sum += in[k % DIM];
        out[row] = sum;
    }
}

static const struct workload {
    const char *name, *workers;
    void (*run)(const void *, const struct xcc_tile *);
    long count; /* 0: one for each thread */
    long work, launches;
} workloads[] = {
    {"empty loop, forced", "cpu", nothing, 0, 1, 20000},
    {"threads meet, forced", "cpu", rendezvous, 0, 1, 10000},
    {"256x256 matvec, auto", "auto", matvec, DIM, 2 * DIM * DIM, 3000},
    {"700x500 stencil, auto", "auto", stencil, NY, 8 * NX * NY, 150},
    {"triangle, auto", "auto", triangle, DIM, 4 * DIM * DIM, 150},
};

static const struct workload *chosen;

static long iterations(void)
{
    return chosen->count ? chosen->count : threads;
}

static int prepare(void *frame, struct xcc_shape *shape, const struct xcc_services *services)
{
    static const struct xcc_pair pairs[] = {{0, 0, XCC_NEED_INDEPENDENT}, {0, 1, XCC_NEED_PREFER_APART}};
    (void)frame;
    shape->count = iterations();
    shape->work = chosen->work;
    for (int k = 0; k < 2; k++) {
        intptr_t start = (intptr_t)grids[k];
        shape->regions[k] =
            (struct xcc_region){start, start + (intptr_t)sizeof grids[k], start, 8, 8 * NX, k == 0, 1, {{8, NX}}};
    }
    return services->separate(shape, pairs, 2);
}

static void with_xcc(long number)
{
    static struct xcc_kernel kernel = {.name = "plain", .granule = 1};
    static const struct xcc_loop_info info = {.abi_version = XCC_ABI_VERSION,
                                              .flags = XCC_USES_FLOATS,
                                              .file = __FILE__,
                                              .region_count = 2,
                                              .prepare = prepare,
                                              .kernels = &kernel,
                                              .kernel_count = 1};
    static struct xcc_loop loop = {.least_gate = 1, .info = &info};
    if (!kernel.run)
        kernel.run = chosen->run;
    xcc_i64 ticket = chosen->work >= loop.least_gate ? xcc_launch(&loop, &number, chosen->work) : XCC_DECLINED;
    if (ticket != XCC_DONE)
        chosen->run(&number, &(struct xcc_tile){.end = iterations()});
    if (ticket != XCC_DONE && ticket != XCC_DECLINED)
        xcc_ran(&loop, ticket, NULL);
}

static void with_openmp(long number)
{
#pragma omp parallel for schedule(static)
    for (int part = 0; part < threads; part++)
        chosen->run(&number, &(struct xcc_tile){.begin = iterations() * part / threads,
                                                .end = iterations() * (part + 1) / threads});
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Microseconds a launch, in the median batch. */
static double measure(void (*launch)(long))
{
    double times[BATCHES];
    memset(matrix, 0x3c, sizeof matrix);
    for (long batch = 0, number = 0; batch < BATCHES; batch++) {
        double start = now();
        for (long i = 0; i < chosen->launches; i++)
            launch(number++);
        times[batch] = (now() - start) / (double)chosen->launches;
    }
    qsort(times, BATCHES, sizeof *times, compare);
    return times[BATCHES / 2];
}

/* Stands in for a guard, to time the runtime's `separate` on each of its pairs. */
static int time_separate(void *frame, struct xcc_shape *shape, const struct xcc_services *services)
{
    enum { CALLS = 1000000 };
    static const char *const names[] = {"different arrays", "rows of one array", "rows in place"};
    static const struct xcc_pair pairs[] = {
        {0, 1, XCC_NEED_APART}, {0, 0, XCC_NEED_INDEPENDENT}, {0, 2, XCC_NEED_PREFER_APART}};
    prepare(frame, shape, services);
    shape->regions[2] = shape->regions[0];
    printf("nanoseconds a pair of footprints\n");
    for (int k = 0; k < 3; k++) {
        double start = now();
        for (int call = 0; call < CALLS; call++)
            services->separate(shape, &pairs[k], 1);
        printf("%-24s%18.1f\n", names[k], (now() - start) * 1e3 / CALLS);
    }
    return 0;
}

static void measure_guards(void)
{
    static const struct xcc_loop_info info = {
        .abi_version = XCC_ABI_VERSION, .file = __FILE__, .region_count = 3, .prepare = time_separate};
    static struct xcc_loop loop = {.least_gate = 1, .info = &info};
    chosen = &workloads[3];
    xcc_launch(&loop, NULL, 1);
}

static double measure_in_child(size_t workload, const char *side)
{
    char command[128];
    snprintf(command, sizeof command, "XCC_WORKERS=%s XCC_THREADS=%d /proc/$PPID/exe %zu %s",
             workloads[workload].workers, threads, workload, side);
    double time = 0;
    FILE *child = popen(command, "r");
    if (!child || fscanf(child, "%lf", &time) != 1 || pclose(child) != 0) {
        fprintf(stderr, "failed: %s\n", command);
        exit(1);
    }
    return time;
}

int main(int argc, char **argv)
{
    size_t count = sizeof workloads / sizeof *workloads;
    threads = omp_get_max_threads();
    if (argc == 3) {
        chosen = &workloads[strtoul(argv[1], NULL, 10) % count];
        printf("%f\n", measure(strcmp(argv[2], "xcc") == 0 ? with_xcc : with_openmp));
        return 0;
    }
    printf("%d threads, microseconds a launch\n%-24s%9s%9s%9s\n", threads, "", "openmp", "xcc", "ratio");
    for (size_t i = 0; i < count; i++) {
        double openmp[ROUNDS], xcc[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            openmp[round] = measure_in_child(i, "openmp");
            xcc[round] = measure_in_child(i, "xcc");
        }
        qsort(openmp, ROUNDS, sizeof *openmp, compare);
        qsort(xcc, ROUNDS, sizeof *xcc, compare);
        printf("%-24s%9.2f%9.2f%9.2f\n", workloads[i].name, openmp[0], xcc[0], xcc[0] / openmp[0]);
        fflush(stdout);
    }
    measure_guards();
    return 0;
}
