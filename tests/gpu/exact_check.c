/* Compares routines with this machine's own arithmetic. test_exact.py writes both as functions of bits.
 * Arguments: how many operands to try, the abilities to claim, and whether to flush subnormals. */
#include <stdio.h>
#include <stdlib.h>

#include "flush.h"
#include "programs/operands.h"

typedef uint64_t function(const uint64_t *operands);

struct operation {
    const char *name;
    function *routine, *reference;
    int width;         /* of the operands */
    int takes_floats;  /* or else integers */
    uint64_t infinity; /* of the result; 0 if it must match even when it is not finite */
};

extern const struct operation operations[];
unsigned zero, abilities;

/* The estimates of a device that is as far off as the routines allow. */
float rough(float x, int units)
{
    return x == 0 ? x : as_float(float_bits(x) + (uint64_t)random_in(-units, units));
}

enum { BATCH = 1000 };

static int agrees(const struct operation *operation, int flush)
{
    static uint64_t operands[BATCH][3], results[BATCH];
    for (int i = 0; i < BATCH; i++) {
        if (operation->takes_floats)
            random_operands(operation->width, operands[i]);
        else
            operands[i][0] = random_pattern(64) >> random_in(0, 1) * random_in(0, 40);
    }
    flush_subnormals(flush);
    for (int i = 0; i < BATCH; i++)
        results[i] = operation->routine(operands[i]);
    flush_subnormals(0);
    for (int i = 0; i < BATCH; i++) {
        uint64_t *x = operands[i], expected = operation->reference(x), infinity = operation->infinity;
        if (results[i] != expected && !(infinity && (results[i] & expected & infinity) == infinity)) {
            printf("%s(%lx, %lx, %lx) = %lx, not %lx\n", operation->name, x[0], x[1], x[2], results[i], expected);
            return 0;
        }
    }
    return 1;
}

int main(int argc, char **argv)
{
    abilities = (unsigned)atoi(argv[2]);
    for (const struct operation *operation = operations; operation->name; operation++) {
        for (long tried = 0; tried < atol(argv[1]) && agrees(operation, atoi(argv[3]));)
            tried += BATCH;
    }
    return 0;
}
