/* A shared library with a copy of the runtime. */
#define _GNU_SOURCE
#define COUNTING_FILE "library.c"
#include "helpers.h"

void count_in_library(void)
{
    count_with_helper((struct counting){.count = 500});
}

bool count_in_library_with(int64_t work, void (*body)(const struct counting *, int64_t, bool))
{
    return count((struct counting){.count = 64, .work = work, .body = body});
}
