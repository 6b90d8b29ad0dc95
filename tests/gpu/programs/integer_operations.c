/* Every integer operation at 8 to 64 bits, on all pairs of edge values. */
#include <stdint.h>

#include "../../cases/check.h"

enum { EDGES = 28, PAIRS = EDGES * EDGES, RESULTS = 32 };

static uint64_t edge(int k, int bits)
{
    uint64_t top = (uint64_t)1 << (bits - 1), half = (uint64_t)1 << bits / 2;
    uint64_t mixed = (uint64_t)scramble(k) << 32 | scramble(~k);
    uint64_t values[EDGES / 2] = {0, 1, 2, 7, top, top - 1, top >> 1, half, half - 1, half + 1, mixed, mixed >> 9,
                                  mixed >> 31, mixed >> 47};
    return k % 2 ? -values[k / 2] : values[k / 2];
}

#define OPERATIONS(bits, U, S, swapped)                                                                        \
    static NOINLINE void operations##bits(U *out, const U *left, const U *right, int n)                        \
    {                                                                                                          \
        for (int i = 0; i < n; i++) {                                                                          \
            U x = left[i], y = right[i], *r = out + i * RESULTS;                                               \
            S a = (S)x, b = (S)y;                                                                              \
            int count = y % bits, divides = b != 0 && (b != -1 || x != (U)1 << (bits - 1));                    \
            r[0] = x + y, r[1] = x - y, r[2] = 1u * x * y, r[3] = x & y, r[4] = x | ~y, r[5] = x ^ y;          \
            r[6] = y ? x / y : 0, r[7] = y ? x % y : 0, r[8] = divides ? a / b : 0, r[9] = divides ? a % b : 0; \
            r[10] = 1u * x << count, r[11] = x >> count, r[12] = a >> count;                                   \
            r[13] = (x < y) | (x <= y) << 1 | (x > y) << 2 | (x >= y) << 3 | (x == y) << 4 | (x != y) << 5;    \
            r[14] = (a < b) | (a <= b) << 1 | (a > b) << 2 | (a >= b) << 3;                                    \
            r[15] = __builtin_elementwise_min(x, y), r[16] = __builtin_elementwise_max(x, y);                  \
            r[17] = __builtin_elementwise_min(a, b), r[18] = __builtin_elementwise_max(a, b);                  \
            r[19] = __builtin_elementwise_abs((S)(a | 1));                                                     \
            r[20] = __builtin_popcountg(x), r[21] = __builtin_clzg(x, bits), r[22] = __builtin_ctzg(x, bits);  \
            r[23] = swapped(x), r[24] = __builtin_rotateleft##bits(x, y);                                      \
            r[25] = (int8_t)x, r[26] = (uint16_t)x, r[27] = (int32_t)x, r[28] = (uint64_t)a >> 40;             \
            r[29] = x / 10 + x % 7, r[30] = 1u * (U)(a / -3) + a % 16, r[31] = x >> (bits - 1) ? -x : !y;      \
        }                                                                                                      \
    }                                                                                                          \
    static void try##bits(void)                                                                                \
    {                                                                                                          \
        U *left = zeros(PAIRS, sizeof(U)), *right = zeros(PAIRS, sizeof(U));                                   \
        U *out = zeros(PAIRS * RESULTS, sizeof(U));                                                            \
        for (volatile int i = 0; i < PAIRS; i++)                                                               \
            left[i] = edge(i / EDGES, bits), right[i] = edge(i % EDGES, bits);                                 \
        operations##bits(out, left, right, PAIRS);                                                             \
        SHOW(out, PAIRS * RESULTS);                                                                            \
    }

OPERATIONS(8, uint8_t, int8_t, ~)                    /* expect: device */
OPERATIONS(16, uint16_t, int16_t, __builtin_bswap16) /* expect: device */
OPERATIONS(32, uint32_t, int32_t, __builtin_bswap32) /* expect: device */
OPERATIONS(64, uint64_t, int64_t, __builtin_bswap64) /* expect: device */

int main(void)
{
    try8();
    try16();
    try32();
    try64();
    return 0;
}
