/* Drives runtime/vulkan.c by itself, on its first device. Each scenario prints one line.
 *   self-test   what the device earns
 *   copies      whether batches of copies that depend on each other give what they give in order
 *   faults      the faults for code that is no SPIR-V, and for an arena that is too large */
#include <stdio.h>
#include <stdlib.h>

#include "programs/operands.h"
#include "selftest.h"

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

static bool copies_are_ordered(const struct driver_ops *ops, struct gpu *gpu)
{
    static char model[BYTES];
    struct arena *arena = NULL;
    bool right = !ops->arena_new(gpu, BYTES, &arena);
    for (int batch = 0; batch < 4 && right; batch++) {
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
        struct batch_times times;
        right = !ops->submit(gpu, arena, commands, COMMANDS) && !ops->wait(gpu, arena, &times);
        for (int i = 40; i < COMMANDS; i++)
            right &= !memcmp(arena->down + commands[i].offset, model + commands[i].offset, commands[i].bytes);
    }
    if (arena)
        ops->arena_free(gpu, arena);
    return right;
}

int main(int argc, char **argv)
{
    const struct driver_ops *ops = vulkan_driver();
    struct device_facts facts[MAX_DEVICES];
    struct gpu *gpu = NULL;
    int count = 0;
    enum fault fault = ops->probe(facts, &count);
    if (!fault)
        fault = ops->open(0, &gpu);
    if (!fault && !strcmp(argv[1], "self-test")) {
        uint32_t earned = 0;
        fault = self_test(ops, gpu, facts, &earned);
        if (!fault)
            printf("%u\n", earned);
    } else if (!fault && !strcmp(argv[1], "copies")) {
        printf("%d\n", copies_are_ordered(ops, gpu));
    } else if (!fault) {
        static const uint32_t cut_short[] = {0x07230203, 0x10500, 0, 1, 0, 9 << 16 | 17};
        struct gpu_program *program = NULL;
        struct arena *arena = NULL;
        printf("%d ",
               ops->compile(gpu, &(struct xcc_code){XCC_FORMAT_SPIRV, 0, cut_short, sizeof cut_short}, &program));
        printf("%d\n", ops->arena_new(gpu, facts->largest_arena + 4, &arena));
    }
    if (fault)
        printf("fault %d\n", fault);
    return 0;
}
