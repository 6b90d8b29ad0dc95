/* Device memory, and the running of a kernel on it. */
#ifndef EXECUTE_H
#define EXECUTE_H

#include <cuda.h>

#include "ptx.h"

/* Device memory holds each byte XORed with this, so that untouched pages read as garbage and cost nothing. */
#define GARBAGE UINT64_C(0xcdcdcdcdcdcdcdcd)

/* Allocation k starts at the device address (FIRST_SLOT + k) << SLOT_SHIFT, which no host can dereference. */
enum { SLOT_SHIFT = 40, FIRST_SLOT = 0x1000, SLOTS = 1024 };

struct allocation {
    char *data; /* null if the slot is free */
    uint64_t bytes;
    int device;
};

extern struct allocation allocations[SLOTS];

/* Where the stand-in keeps these bytes, or null unless one allocation of the device holds them all. */
char *device_bytes(int device, uint64_t address, uint64_t bytes);

/* Each counts once for each thread. */
struct counts {
    uint64_t instructions, global_loads, global_stores;
};

struct launch {
    const struct kernel *kernel;
    int device;
    unsigned grid[3], block[3];
    uint64_t stride; /* only every so many groups run */
    bool backwards;  /* the order of groups and of warps is the card's to choose */
    char parameters[PARAMETER_ROOM];
};

/* Adds to `counts`. An error comes with a message. */
CUresult execute(const struct launch *launch, struct counts *counts, char *message);

#endif
