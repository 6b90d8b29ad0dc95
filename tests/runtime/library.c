/* A shared library with a copy of the runtime. */
#define _GNU_SOURCE
#define COUNTING_FILE "library.c"
#include "helpers.h"

void count_in_library(void)
{
    count_with_helper((struct counting){.count = 500});
}
