/* A device whose programs are the self-test's probes as C functions. It prints what it earns.
 *   digests   prints the digest of each probe instead
 *   flush     it flushes subnormals            upward   it rounds upward
 *   reject    it compiles nothing              lose     it is lost when a batch runs
 *   picky     it flushes, unless it is compiled without the shortcut for keeping subnormals */
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

#include "flush.h"
#include "selftest.c"

void probe_f32(char *arena, unsigned group, unsigned lane);
void probe_f64(char *arena, unsigned group, unsigned lane);

static const char *flaw;
static uint32_t compiled_for;

static bool has(const char *name)
{
    return __builtin_strcmp(flaw, name) == 0;
}

static enum fault compile(struct gpu *gpu, const struct xcc_code *code, struct gpu_program **program)
{
    compiled_for = code->needs;
    return has("reject") ? FAULT_REJECTED : FAULT_NONE;
}

static enum fault arena_new(struct gpu *gpu, int64_t bytes, struct arena **arena)
{
    *arena = calloc(1, sizeof **arena + (size_t)bytes);
    **arena = (struct arena){bytes, (char *)(*arena + 1), (char *)(*arena + 1)};
    return FAULT_NONE;
}

static void arena_free(struct gpu *gpu, struct arena *arena)
{
    free(arena);
}

static enum fault submit(struct gpu *gpu, struct arena *arena, const struct command *commands, int count)
{
    flush_subnormals(has("flush") || (has("picky") && compiled_for & (XCC_KEEPS_F32 | XCC_KEEPS_F64)));
    fesetround(has("upward") ? FE_UPWARD : FE_TONEAREST);
    for (int i = 0; i < commands[1].groups * XCC_GROUP_SIZE; i++)
        (compiled_for & XCC_EXACT_F64 ? probe_f64 : probe_f32)(arena->up, i / XCC_GROUP_SIZE, i % XCC_GROUP_SIZE);
    return FAULT_NONE;
}

static enum fault wait_for(struct gpu *gpu, struct arena *arena, struct batch_times *times)
{
    return has("lose") ? FAULT_LOST : FAULT_NONE;
}

int main(int argc, char **argv)
{
    const struct driver_ops ops = {"host",    XCC_FORMAT_SPIRV, NULL,   NULL,    compile,
                                   arena_new, arena_free,       submit, wait_for};
    flaw = argv[1];
    if (has("digests")) {
        for (size_t i = 0; i < sizeof probes / sizeof *probes; i++) {
            uint64_t digest = 0;
            compiled_for = probes[i].exact;
            probe_run(&ops, NULL, &probes[i], NULL, &digest);
            printf("%016lx\n", digest);
        }
        return 0;
    }
    uint32_t earned = 0;
    enum fault fault = self_test(&ops, NULL, &(struct device_facts){.claims = XCC_EXACT_F32 | XCC_EXACT_F64}, &earned);
    printf("%d\n", fault ? -(int)fault : (int)earned);
    return 0;
}
