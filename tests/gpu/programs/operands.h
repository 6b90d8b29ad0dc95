/* Seeded floats of both widths, as bits, that favour the places where arithmetic goes wrong. */
#include <stdint.h>
#include <string.h>

static uint64_t operand_state = 0x243f6a8885a308d3u;

static inline uint64_t random_bits(void)
{
    uint64_t x = operand_state += 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93u;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93u;
    return x ^ x >> 32;
}

static inline int random_in(int low, int high)
{
    return low + (int)(random_bits() % (uint64_t)(high - low + 1));
}

/* Long runs of zeros or ones make ties, exact results and carries. */
static inline uint64_t random_pattern(int width)
{
    uint64_t all = ~(uint64_t)0 >> (64 - width), x = random_bits() & all;
    int cut = random_in(0, width - 1);
    switch (random_in(0, 9)) {
    case 0:
        return 0;
    case 1:
        return x >> cut;
    case 2:
        return x << cut & all;
    case 3:
        return all - (x >> cut);
    case 4:
        return (uint64_t)1 << cut | (x & 1);
    case 5:
        return ((x << cut) - 1) & all;
    case 6:
        return (uint64_t)random_in(0, 2) + (x >> (width - 3) << (width - 3));
    default:
        return x;
    }
}

/* With any sign and fraction. The exponent is biased, and is kept to its field. */
static inline uint64_t with_exponent(int width, int exponent)
{
    int places = width == 32 ? 23 : 52, top = width == 32 ? 255 : 2047;
    exponent = exponent < 0 ? 0 : exponent > top ? top : exponent;
    return (random_bits() & 1) << (width - 1) | (uint64_t)exponent << places | random_pattern(places);
}

static inline float as_float(uint64_t bits)
{
    uint32_t word = (uint32_t)bits;
    float x;
    memcpy(&x, &word, sizeof x);
    return x;
}

static inline double as_double(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint64_t float_bits(float x)
{
    uint32_t word;
    memcpy(&word, &x, sizeof x);
    return word;
}

static inline uint64_t double_bits(double x)
{
    uint64_t word;
    memcpy(&word, &x, sizeof x);
    return word;
}

/* Three floats of one width. Often the first two nearly cancel, or have a product or quotient near the
 * subnormals, and the third is near minus that product. */
static inline void random_operands(int width, uint64_t *x)
{
    int places = width == 32 ? 23 : 52, bias = width == 32 ? 127 : 1023;
    int firsts[] = {0,
                    random_in(0, 70),
                    bias + random_in(-3, places + 2),
                    bias + random_in(-3, 3),
                    random_in(0, 2 * bias + 1),
                    2 * bias + random_in(-2, 1),
                    bias - 126 + random_in(-26, 1)};
    int a = firsts[random_in(0, 6)], low = random_in(-places - 3, 2);
    int seconds[] = {0,
                     a + random_in(-2, 2),
                     a + random_in(-places - 3, places + 3),
                     bias - a + low,
                     a + bias - low,
                     bias + random_in(-3, 3),
                     random_in(0, 2 * bias + 2)};
    int b = seconds[random_in(0, 6)];
    x[0] = with_exponent(width, a);
    x[1] = random_in(0, 15) ? with_exponent(width, b) : x[0] ^ (random_bits() & 3) ^ (random_bits() & 1) << (width - 1);
    x[2] = with_exponent(width, random_in(0, 4) ? a + b - bias + random_in(-2 * places - 6, places + 6)
                                                : random_in(0, 2 * bias + 1) * random_in(0, 1));
    if (random_in(0, 4) == 0) {
        x[2] = width == 32 ? float_bits(-as_float(x[0]) * as_float(x[1]))
                           : double_bits(-as_double(x[0]) * as_double(x[1]));
        x[2] ^= random_bits() & random_bits() & 3;
    }
}
