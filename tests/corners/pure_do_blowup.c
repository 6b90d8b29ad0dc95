/* A long do loop that only computes, so that all of it precedes its test. */
#include "common.h"

#define MIX                                                                                                            \
    h ^= h << 13;                                                                                                      \
    h ^= h >> 17;                                                                                                      \
    h ^= h << 5;

KERNEL unsigned f(int n)
{
    unsigned s = 0;
    int i = 0;
    do {
        unsigned h = i;
        MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX s += h;
    } while (++i < n);
    return s;
}

int main(int argc, char **argv)
{
    printf("%u\n", f(5000 * argc));
}
