/* What the programs of this folder share. */
#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL __attribute__((noinline))

__attribute__((unused)) static unsigned long hash(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    unsigned long h = 5381;
    while (size--)
        h = h * 33 + *bytes++;
    return h;
}
