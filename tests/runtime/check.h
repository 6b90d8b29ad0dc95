/* What the C tests share. A test program runs the scenario that its argument names. */
#ifndef CHECK_H
#define CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                                    \
            _exit(1);                                                                                                  \
        }                                                                                                              \
    } while (0)

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(function) {#function, function}

static inline int run_scenario(const struct scenario *scenarios, int count, const char *name)
{
    for (int i = 0; name && i < count; i++) {
        if (strcmp(scenarios[i].name, name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    fprintf(stderr, "no such scenario\n");
    return 2;
}

/* A seeded number in [low, high]. */
static inline int64_t between(int64_t low, int64_t high)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((state >> 24) % (uint64_t)(high - low + 1));
}

#endif
