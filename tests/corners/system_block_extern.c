/* A system header declares an object within a function. */
#include "common.h"

# 1 "library.h" 3
static inline long zone(void) { extern long timezone; return timezone; }
# 10 "system_block_extern.c"
int main(int argc, char **argv) {
    long n = 5000L * argc, *a = calloc(n, sizeof *a);
    for (long i = 0; i < n; i++) a[i] = i + zone();
    printf("%lu\n", hash(a, n * sizeof *a));
    return 0;
}
