/* What the two halves of the Vulkan driver share: vulkan.c opens devices, and vulkan_arena.c runs batches. */
#ifndef XCC_VULKAN_H
#define XCC_VULKAN_H

#include "driver.h"
#include "vulkan_api.h"

#define VULKAN_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
struct vulkan_calls {
    VK_FUNCTIONS(VULKAN_MEMBER)
};

/* As in codegen/gpu/spirv_module.py. */
enum { VULKAN_ARENA_BINDING, VULKAN_UNIFORM_BINDING, VULKAN_BINDINGS };

enum { VULKAN_MAX_QUEUES = 4 };

struct vulkan_gpu {
    const struct vulkan_calls *vk;
    void *physical, *device, *set_layout, *pipeline_layout;
    struct VkPhysicalDeviceMemoryProperties memory;
    int64_t largest_arena;
    uint32_t abilities;
    bool preserves_subnormals; /* it takes that execution mode, for each float type that it has */

    uint32_t family, queue_count;
    void *queues[VULKAN_MAX_QUEUES];
    int arenas_on[VULKAN_MAX_QUEUES];
    uint32_t clock_bits; /* of a timestamp; 0 if there are none */
    float tick;          /* in nanoseconds */
};

/* What a failed call means. It is `otherwise` unless memory ran out or the device is lost. */
INTERNAL enum fault vulkan_fault(int32_t result, enum fault otherwise);

INTERNAL enum fault vulkan_arena_new(struct gpu *device, int64_t bytes, struct arena **made);
INTERNAL void vulkan_arena_free(struct gpu *device, struct arena *base);
INTERNAL enum fault vulkan_submit(struct gpu *device, struct arena *base, const struct command *commands, int count);
INTERNAL enum fault vulkan_wait(struct gpu *device, struct arena *base, struct batch_times *times);

#endif
