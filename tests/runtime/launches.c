/* Launches of the counting loop, in ordinary circumstances. Unless a scenario says otherwise,
 * it expects XCC_WORKERS=cpu and several threads. */
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <sys/mman.h>

#define COUNTING_FILE "a \"b\"\\\n\xc3\xa9\xe9\xed\xa0\x80.c"
#include "helpers.h"

/* In any mode. */
static void every_size(void)
{
    for (int round = 0; round < 400; round++) {
        int64_t size = round < 70 ? round + 1 : between(1, round % 20 ? 3000 : 100000);
        count((struct counting){.count = size, .together = round % 3 == 0, .work = round % 5 ? 0 : size << 12});
    }
}

/* In any mode. */
static void once(void)
{
    count((struct counting){.count = 4000});
}

static void two_iterations(void)
{
    CHECK(count((struct counting){.count = 2}));
}

static void all_threads_work(void)
{
    for (int round = 0; round < 20; round++) {
        count_with_helper((struct counting){.count = 64});
        usleep(round % 4 ? 0 : 2000);
    }
}

/* The caller's first tile waits for a helper, and the helper's waits for nearly all the others. */
static _Atomic int64_t finished;

static void stall_one_helper(const struct counting *loop, int64_t i, bool in_kernel)
{
    static atomic_flag stalled = ATOMIC_FLAG_INIT;
    meet_helper(loop, i, in_kernel);
    if (on_helper() && !atomic_flag_test_and_set(&stalled)) {
        while (finished < loop->count * 3 / 4)
            sched_yield();
    }
    finished++;
}

static void stalled_share_is_stolen(void)
{
    CHECK(count((struct counting){.count = 6400, .body = stall_one_helper}));
}

/* With XCC_WORKERS unset. */
static void heavy_first_run_is_shared(void)
{
    count_with_helper((struct counting){.count = 1000, .work = 1 << 30});
}

/* With XCC_WORKERS unset. How soon the host stops asking depends on timings, so this waits for it. */
static void tiny_loops_stop_asking(void)
{
    int visits[4];
    while (counting_loop.least_gate <= 4)
        count_on((struct counting){.count = between(1, 4)}, visits);
    CHECK(counting_loop.least_gate == 5 && thread_count() == 1);
    count_with_helper((struct counting){.count = 1000, .work = 1 << 30});
}

/* With XCC_WORKERS unset. */
static void empty_runs_stop_asking(void)
{
    struct counting empty = {.count = 0};
    CHECK(xcc_launch(&counting_loop, &empty, INT64_C(1) << 40) == XCC_DECLINED && counting_loop.least_gate == 1);
    CHECK(xcc_launch(&counting_loop, &empty, 7) == XCC_DECLINED && counting_loop.least_gate == 8);
}

/* With XCC_WORKERS unset. */
static void failing_guard_backs_off(void)
{
    for (int round = 0; round < 1000; round++)
        CHECK(!count((struct counting){.count = 3000, .refuse = true}));
    CHECK(host_calls == 1000 && prepares > 5 && prepares < 20);
    CHECK(count((struct counting){.count = 30000}));
}

/* In any mode but XCC_WORKERS unset. */
static void scatter(void)
{
    enum { SIZE = 1009 };
    static int targets[SIZE], visits[SIZE];
    for (int i = 0; i < SIZE; i++)
        targets[i] = i * 37 % SIZE;
    count_on((struct counting){.count = SIZE, .scatter = targets}, visits);
    targets[700] = targets[3];
    CHECK(!counting_host((struct counting){.count = SIZE, .scatter = targets, .visits = visits}));
}

static void no_memory_declines(void)
{
    errno = EXDEV;
    CHECK(!count((struct counting){.count = 100, .extra_scratch = INT64_C(1) << 50}));
    CHECK(!count((struct counting){.count = 100, .extra_scratch = INT64_MAX - 100}));
    CHECK(errno == EXDEV);
    CHECK(count((struct counting){.count = 100, .extra_scratch = 1 << 20}));
}

static void set_errno(const struct counting *loop, int64_t i, bool in_kernel)
{
    meet_helper(loop, i, in_kernel);
    if (i % 100 == 7 && i < 800)
        errno = (int)i;
}

static void errno_is_the_last(void)
{
    for (int round = 0; round < 50; round++) {
        errno = EXDEV;
        count_with_helper((struct counting){.count = 1000, .body = set_errno});
        CHECK(errno == 707);
        errno = EXDEV;
        count_with_helper((struct counting){.count = 1000});
        CHECK(errno == EXDEV);
    }
}

static volatile float one = 1, three = 3, zero = 0;
static float third;
static int rounding;

static void check_rounding(const struct counting *loop, int64_t i, bool in_kernel)
{
    meet_helper(loop, i, in_kernel);
    CHECK(one / three == third && fegetround() == rounding);
}

static void rounding_goes_in(void)
{
    static const int modes[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (int i = 0; i < LENGTH(modes); i++) {
        fesetround(rounding = modes[i]);
        third = one / three;
        count_with_helper((struct counting){.count = 200, .body = check_rounding});
    }
}

static void check_flushing(const struct counting *loop, int64_t i, bool in_kernel)
{
    meet_helper(loop, i, in_kernel);
    CHECK(FLT_MIN / three == 0);
}

static void flush_to_zero_goes_in(void)
{
    count_with_helper((struct counting){.count = 200});
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8000);
#else
    __builtin_arm_wsr64("fpcr", __builtin_arm_rsr64("fpcr") | 1 << 24);
#endif
    count_with_helper((struct counting){.count = 200, .body = check_flushing});
}

/* On x86-64, feraiseexcept raises overflow in the x87 unit. */
static void raise_on_helper(const struct counting *loop, int64_t i, bool in_kernel)
{
    meet_helper(loop, i, in_kernel);
    if (on_helper())
        CHECK(one / zero > 0 && feraiseexcept(FE_OVERFLOW) == 0);
}

static void flags_come_out(void)
{
    for (int round = 0; round < 6; round++) {
        feclearexcept(FE_ALL_EXCEPT);
        feraiseexcept(FE_INVALID);
        count_with_helper((struct counting){.count = 200, .body = round % 2 ? NULL : raise_on_helper});
        int raised = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
        CHECK(raised == (round % 2 ? FE_INVALID : FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW));
    }
}

/* Trapping is optional on AArch64. */
static void traps_decline(void)
{
    if (feenableexcept(FE_DIVBYZERO) != -1)
        CHECK(!count((struct counting){.count = 200}) && prepares == 0);
    fedisableexcept(FE_DIVBYZERO);
    CHECK(count((struct counting){.count = 200}));
}

static void launch_inside(const struct counting *loop, int64_t i, bool in_kernel)
{
    meet_helper(loop, i, in_kernel);
    CHECK(count((struct counting){.count = 50 + i}));
}

static void recursion(void)
{
    count_with_helper((struct counting){.count = 100, .body = launch_inside});
}

static void use_much_stack(const struct counting *loop, int64_t i, bool in_kernel)
{
    volatile char wide[6 << 20];
    meet_helper(loop, i, in_kernel);
    for (int k = LENGTH(wide) - 1; k >= 0; k -= 4096)
        wide[k] = 1;
}

static void large_stack(void)
{
    count_with_helper((struct counting){.count = 8, .body = use_much_stack});
}

static void *count_often(void *unused)
{
    for (int round = 0; round < 300; round++)
        count((struct counting){.count = 1 + round * 13 % 2000, .work = round % 2 ? 0 : 1 << 21});
    return unused;
}

/* In any mode. */
static void several_callers(void)
{
    pthread_t threads[4];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < LENGTH(threads); i++)
            CHECK(pthread_create(&threads[i], NULL, count_often, NULL) == 0);
        for (int i = 0; i < LENGTH(threads); i++)
            pthread_join(threads[i], NULL);
    }
}

/* An inspector that may run as tiles, and a loop that needs no memory. */
static _Atomic int64_t inspected;

static int prepare_bare(void *frame, struct xcc_shape *shape, const struct xcc_services *services)
{
    (void)services;
    shape->count = shape->work = ((struct counting *)frame)->count;
    return 1;
}

static int inspect_in_tiles(const void *frame, const struct xcc_tile *tile, const struct xcc_services *services,
                            struct xcc_spans *spans)
{
    (void)services, (void)spans;
    inspected += tile->end - tile->begin;
    return !(((const struct counting *)frame)->refuse && tile->begin <= 900 && 900 < tile->end);
}

static void bare_tile(const void *frame, const struct xcc_tile *tile)
{
    for (int64_t i = tile->begin; i < tile->end; i++)
        counting_visit(frame, i, true);
}

static void inspector_in_tiles(void)
{
    static const struct xcc_kernel kernel = {.name = "plain", .run = bare_tile};
    static const struct xcc_loop_info info = {.abi_version = XCC_ABI_VERSION,
                                              .prepare = prepare_bare,
                                              .inspect = inspect_in_tiles,
                                              .kernels = &kernel,
                                              .kernel_count = 1};
    static struct xcc_loop loop = {.least_gate = 1, .info = &info};
    static int visits[1000];
    struct counting frame = {.count = LENGTH(visits), .visits = visits};
    CHECK(xcc_launch(&loop, &frame, 1) == XCC_DONE && inspected == frame.count);
    frame.refuse = true;
    CHECK(xcc_launch(&loop, &frame, 1) == XCC_DECLINED);
    frame.count = 0;
    CHECK(xcc_launch(&loop, &frame, 1) == XCC_DECLINED);
    for (int i = 0; i < LENGTH(visits); i++)
        CHECK(visits[i] == 1);
}

/* The rest are for XCC_CHECK=verify. The footprint covers two pages, a hole, and more. */
static void verify_with(void (*body)(const struct counting *, int64_t, bool))
{
    long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 4 * (size_t)page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, (size_t)page, PROT_READ) == 0);
    CHECK(mprotect(pages + 2 * page, (size_t)page, PROT_NONE) == 0);
    printf("%p\n", (void *)(pages + 800));
    fflush(stdout);
    CHECK(!count_on((struct counting){.count = 100, .body = body, .extra_footprint = 3 * page}, (int *)pages));
}

static void write_other_nan(const struct counting *loop, int64_t i, bool in_kernel)
{
    if (i == 5) {
        memcpy(&loop->visits[200], &(float){in_kernel ? NAN : -NAN}, sizeof(float));
        memcpy(&loop->visits[202], &(uint64_t){0x7ff8000000000000 + in_kernel}, sizeof(double));
    }
}

static void write_only_in_kernel(const struct counting *loop, int64_t i, bool in_kernel)
{
    if (i == 5 && in_kernel)
        loop->visits[200] = 9;
}

static void write_only_as_written(const struct counting *loop, int64_t i, bool in_kernel)
{
    write_only_in_kernel(loop, i, !in_kernel);
}

static void set_errno_in_kernel(const struct counting *loop, int64_t i, bool in_kernel)
{
    if (i == loop->count - 1)
        errno = in_kernel ? EDOM : ERANGE;
}

static void verify_excuses_nan(void)
{
    verify_with(write_other_nan);
}

static void verify_extra_write(void)
{
    verify_with(write_only_in_kernel);
}

static void verify_missing_write(void)
{
    verify_with(write_only_as_written);
}

static void verify_wrong_errno(void)
{
    verify_with(set_errno_in_kernel);
}

static void verify_wrong_output(void)
{
    int visits[10] = {0};
    struct counting frame = {.count = LENGTH(visits), .visits = visits};
    xcc_i64 ticket = xcc_launch(&counting_loop, &frame, 1);
    for (int i = 0; i < LENGTH(visits); i++)
        visits[i]++;
    xcc_ran(&counting_loop, ticket, &(xcc_u64){44});
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(every_size),
        SCENARIO(once),
        SCENARIO(two_iterations),
        SCENARIO(all_threads_work),
        SCENARIO(stalled_share_is_stolen),
        SCENARIO(heavy_first_run_is_shared),
        SCENARIO(tiny_loops_stop_asking),
        SCENARIO(empty_runs_stop_asking),
        SCENARIO(failing_guard_backs_off),
        SCENARIO(scatter),
        SCENARIO(no_memory_declines),
        SCENARIO(errno_is_the_last),
        SCENARIO(rounding_goes_in),
        SCENARIO(flush_to_zero_goes_in),
        SCENARIO(flags_come_out),
        SCENARIO(traps_decline),
        SCENARIO(recursion),
        SCENARIO(large_stack),
        SCENARIO(several_callers),
        SCENARIO(inspector_in_tiles),
        SCENARIO(verify_excuses_nan),
        SCENARIO(verify_extra_write),
        SCENARIO(verify_missing_write),
        SCENARIO(verify_wrong_errno),
        SCENARIO(verify_wrong_output),
    };
    return run_scenario(scenarios, LENGTH(scenarios), argv[argc - 1]);
}
