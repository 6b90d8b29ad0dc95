/* Drives runtime/vulkan.c by itself, on its first device, and prints what came of a scenario.
 *   self-test   what the device earns
 *   copies      whether batches of copies that depend on each other give what they give in order
 *   refusals    the faults for code that is no SPIR-V, and for an arena that is too large
 *   scarcity    the faults when each call in turn runs out of memory
 *   kernel      runs the SPIR-V in file 2 on the arena in file 3, with the uniforms in file 4, and prints the arena
 * DISGUISE makes the device seem `discrete`, `old`, or `denormal`: one that promises to keep subnormals. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "programs/operands.h"
#include "selftest.h"
#include "system.h"
#include "vulkan.h"

/* The driver's calls come here first. None has more than ten arguments, or any but integers and pointers. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
static void *loader;
static int calls_to_failure; /* 0: never */

static bool is(const char *text, const char *wanted)
{
    return text && strcmp(text, wanted) == 0;
}

/* A discrete card's own memory comes first, and the host cannot map it. */
static void disguise_memory(struct VkPhysicalDeviceMemoryProperties *memory)
{
    memory->memoryTypeCount = 3;
    memory->memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    memory->memoryTypes[1].propertyFlags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    memory->memoryTypes[2].propertyFlags = memory->memoryTypes[1].propertyFlags | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
}

static void disguise_controls(struct VkPhysicalDeviceFloatControlsProperties *link)
{
    while (link->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES)
        link = link->pNext;
    link->shaderDenormPreserveFloat32 = link->shaderDenormPreserveFloat64 = true;
}

static int intercept(const char *name, bool can_fail, PARAMETERS)
{
    const char *disguise = getenv("DISGUISE");
    if (can_fail && !is(name, "vkWaitForFences") && --calls_to_failure == 0)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (is(disguise, "discrete") && is(name, "vkAllocateMemory")) {
        printf("%u ", ((struct VkMemoryAllocateInfo *)b)->memoryTypeIndex);
        ((struct VkMemoryAllocateInfo *)b)->memoryTypeIndex = 0;
    }
    int result = ((int (*)(PARAMETERS))dlsym(loader, name))(a, b, c, d, e, f, g, h, i, j);
    if (is(disguise, "discrete") && is(name, "vkGetPhysicalDeviceMemoryProperties"))
        disguise_memory((void *)b);
    if (is(disguise, "discrete") && is(name, "vkGetBufferMemoryRequirements"))
        ((struct VkMemoryRequirements *)c)->memoryTypeBits = 7;
    if (is(disguise, "old") && is(name, "vkGetPhysicalDeviceProperties"))
        ((struct VkPhysicalDeviceProperties *)b)->apiVersion = VK_API_VERSION_1_2 - 1;
    if (is(disguise, "denormal") && is(name, "vkGetPhysicalDeviceProperties2"))
        disguise_controls((void *)b);
    return result;
}

#define INTERCEPTOR(result, name, ...)                                                                                 \
    static int intercept##name(PARAMETERS)                                                                             \
    {                                                                                                                  \
        return intercept("vk" #name, !is(#result, "void"), a, b, c, d, e, f, g, h, i, j);                              \
    }
VK_FUNCTIONS(INTERCEPTOR)

void *sys_library(const char *name)
{
    return loader = dlopen(name, RTLD_NOW);
}

void *sys_symbol(void *library, const char *wanted)
{
#define FIND(result, name, ...) is(wanted, "vk" #name) ? (void *)intercept##name:
    return VK_FUNCTIONS(FIND) NULL;
}

static const struct driver_ops *ops;
static struct gpu *gpu;

enum { BYTES = 4096, COMMANDS = 60 };

static struct command random_copy(enum command_kind kind)
{
    struct command copy = {.kind = kind, .bytes = 4 * random_in(1, 64)};
    do {
        copy.offset = 4 * random_in(0, (int)(BYTES - copy.bytes) / 4);
        copy.source = 4 * random_in(0, (int)(BYTES - copy.bytes) / 4);
    } while (llabs(copy.offset - copy.source) < copy.bytes);
    return copy;
}

static enum fault run(struct arena *arena, const struct command *commands, int count)
{
    struct batch_times times;
    enum fault fault = ops->submit(gpu, arena, commands, count);
    return fault ? fault : ops->wait(gpu, arena, &times);
}

static enum fault copy_about(bool *right)
{
    static char model[BYTES];
    struct arena *arena = NULL;
    enum fault fault = ops->arena_new(gpu, BYTES, &arena);
    *right = true;
    for (int batch = 0; batch < 3 && !fault; batch++) {
        struct command commands[COMMANDS];
        for (int i = 0; i < BYTES; i++)
            arena->up[i] = (char)random_bits();
        for (int i = 0; i < COMMANDS; i++) {
            struct command *copy = &commands[i];
            *copy = random_copy(i < 20 ? COMMAND_UPLOAD : i < 40 ? COMMAND_MOVE : COMMAND_DOWNLOAD);
            if (batch + i == 0)
                *copy = (struct command){.kind = COMMAND_UPLOAD, .bytes = BYTES};
            if (copy->kind != COMMAND_DOWNLOAD)
                memcpy(model + copy->offset, i < 20 ? arena->up + copy->offset : model + copy->source, copy->bytes);
        }
        fault = run(arena, commands, COMMANDS);
        for (int i = 40; i < COMMANDS; i++)
            *right &= !memcmp(arena->down + commands[i].offset, model + commands[i].offset, commands[i].bytes);
    }
    if (arena)
        ops->arena_free(gpu, arena);
    return fault;
}

static void try_scarcity(void)
{
    for (int call = 1; calls_to_failure <= 0; call++) {
        bool right = false;
        calls_to_failure = call;
        enum fault fault = gpu ? FAULT_NONE : ops->open(0, &gpu);
        fault = fault ? fault : copy_about(&right);
        printf("%s\n", fault == FAULT_NO_MEMORY ? "no-memory" : !fault && right ? "right" : "wrong");
    }
}

static void try_refusals(const struct device_facts *facts)
{
    static const uint32_t cut_short[] = {0x07230203, 0x10500, 0, 1, 0, 9 << 16 | 17};
    struct xcc_code code = {XCC_FORMAT_SPIRV, 0, cut_short, sizeof cut_short};
    struct gpu_program *program = NULL;
    struct arena *arena = NULL;
    printf("%d ", ops->compile(gpu, &code, &program) == FAULT_REJECTED);
    printf("%d\n", ops->arena_new(gpu, facts->largest_arena + 4, &arena) == FAULT_NO_MEMORY);
}

static enum fault run_kernel(char **paths)
{
    static uint32_t files[3][1 << 18];
    int64_t bytes[3];
    for (int i = 0; i < 3; i++)
        bytes[i] = (int64_t)fread(files[i], 1, sizeof files[i], fopen(paths[i], "rb"));
    struct gpu_program *program = NULL;
    struct arena *arena = NULL;
    enum fault fault = ops->compile(gpu, &(struct xcc_code){XCC_FORMAT_SPIRV, 0, files[0], bytes[0]}, &program);
    if (fault || (fault = ops->arena_new(gpu, bytes[1], &arena)))
        return fault;
    memcpy(arena->up, files[1], bytes[1]);
    struct command commands[] = {{COMMAND_UPLOAD, 0, bytes[1]},
                                 {COMMAND_DISPATCH, 0, 0, 0, program, files[2], (int32_t)bytes[2], 1},
                                 {COMMAND_DOWNLOAD, 0, bytes[1]}};
    fault = run(arena, commands, 3);
    fwrite(arena->down, 1, bytes[1], stdout);
    return fault;
}

static enum fault play(char **words, const struct device_facts *facts)
{
    if (is(words[0], "scarcity")) {
        try_scarcity();
        return FAULT_NONE;
    }
    uint32_t earned = 0;
    bool right = false;
    enum fault fault = ops->open(0, &gpu);
    if (!fault && is(words[0], "self-test") && !(fault = self_test(ops, gpu, facts, &earned)))
        printf("%u\n", earned);
    if (!fault && is(words[0], "copies") && !(fault = copy_about(&right)))
        puts(right ? "right" : "wrong");
    if (!fault && is(words[0], "refusals"))
        try_refusals(facts);
    return !fault && is(words[0], "kernel") ? run_kernel(words + 1) : fault;
}

int main(int argc, char **argv)
{
    struct device_facts facts[MAX_DEVICES];
    int count = 0;
    ops = vulkan_driver();
    enum fault fault = ops->probe(facts, &count);
    fault = fault ? fault : play(argv + 1, facts);
    if (fault)
        puts(fault == FAULT_NO_DRIVER ? "no-driver" : fault == FAULT_OLD_DRIVER ? "old-driver" : "fault");
    return 0;
}
