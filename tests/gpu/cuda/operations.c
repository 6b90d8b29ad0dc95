/* What PTX's arithmetic means, for one lane, as its manual defines it.
 *
 * `evaluate` says it once. The common forms each get a loop with that function inlined and its form
 * constant, which the compiler turns into a few vector instructions. */
#include <math.h>
#include <string.h>

#include "ptx.h"

#define INLINE static inline __attribute__((always_inline))

INLINE float as_f32(uint64_t bits)
{
    return __builtin_bit_cast(float, (uint32_t)bits);
}

INLINE double as_f64(uint64_t bits)
{
    return __builtin_bit_cast(double, bits);
}

/* A card does not keep the sign and payload of a NaN. */
INLINE uint64_t from_f32(float value)
{
    return isnan(value) ? 0x7fffffff : __builtin_bit_cast(uint32_t, value);
}

INLINE uint64_t from_f64(double value)
{
    return isnan(value) ? 0xfff8000000000000 : __builtin_bit_cast(uint64_t, value);
}

INLINE uint64_t truth(bool condition)
{
    return condition ? UINT32_MAX : 0;
}

/* clang-format off */
#define FLOAT_OPERATIONS(name, real, bits_from, f)                                                                     \
    INLINE uint64_t name(enum op op, real a, real b, real c)                                                           \
    {                                                                                                                  \
        switch (op) {                                                                                                  \
        case ADD: return bits_from(a + b);                                                                             \
        case SUB: return bits_from(a - b);                                                                             \
        case MUL: return bits_from(a * b);                                                                             \
        case MAD: return bits_from(fma##f(a, b, c));                                                                   \
        case DIV: return bits_from(a / b);                                                                             \
        case MIN: return bits_from(isnan(a) || b < a || (a == b && signbit(b)) ? b : a);                               \
        case MAX: return bits_from(isnan(a) || b > a || (a == b && signbit(a)) ? b : a);                               \
        case ABS: return bits_from(fabs##f(a));                                                                        \
        case NEG: return bits_from(-a);                                                                                \
        case SQRT: return bits_from(sqrt##f(a));                                                                       \
        case RCP: return bits_from(1 / a);                                                                             \
        case RSQRT: return bits_from(1 / sqrt##f(a));                                                                  \
        case CVT_RZI: return bits_from(trunc##f(a));                                                                   \
        case CVT_RNI: return bits_from(nearbyint##f(a));                                                               \
        case CVT_RMI: return bits_from(floor##f(a));                                                                   \
        case CVT_RPI: return bits_from(ceil##f(a));                                                                    \
        case EQ: return truth(a == b);                                                                                 \
        case NE: return truth(a < b || a > b);                                                                         \
        case LT: return truth(a < b);                                                                                  \
        case LE: return truth(a <= b);                                                                                 \
        case GT: return truth(a > b);                                                                                  \
        case GE: return truth(a >= b);                                                                                 \
        case EQU: return truth(!(a < b || a > b));                                                                     \
        case NEU: return truth(a != b);                                                                                \
        case LTU: return truth(!(a >= b));                                                                             \
        case LEU: return truth(!(a > b));                                                                              \
        case GTU: return truth(!(a <= b));                                                                             \
        case GEU: return truth(!(a < b));                                                                              \
        case NUM: return truth(!isunordered(a, b));                                                                    \
        case UNORDERED: return truth(isunordered(a, b));                                                               \
        default: return bits_from(a);                                                                                  \
        }                                                                                                              \
    }
/* clang-format on */

FLOAT_OPERATIONS(on_f32, float, from_f32, f)
FLOAT_OPERATIONS(on_f64, double, from_f64, )

INLINE uint64_t on_floats(enum op op, enum type type, uint64_t a, uint64_t b, uint64_t c)
{
    uint64_t sign = UINT64_C(1) << (bits_of(type) - 1);
    if (op == COPYSIGN) /* the sign is the first operand's */
        return (a & sign) | (b & ~sign);
    return type == F32 ? on_f32(op, as_f32(a), as_f32(b), as_f32(c)) : on_f64(op, as_f64(a), as_f64(b), as_f64(c));
}

/* A float that is out of an integer's range gives the nearest end. */
INLINE uint64_t saturated(enum type type, double whole)
{
    int magnitude_bits = bits_of(type) - is_signed(type);
    uint64_t most = UINT64_MAX >> (64 - magnitude_bits);
    double limit = 2 * (double)(UINT64_C(1) << (magnitude_bits - 1));
    if (isnan(whole))
        return 0;
    if (whole >= limit)
        return most;
    if (is_signed(type))
        return whole < -limit ? ~most : (uint64_t)(int64_t)whole;
    return whole < 0 ? 0 : (uint64_t)whole;
}

INLINE uint64_t converted(struct form form, uint64_t a)
{
    if (is_float(form.from)) {
        a = on_floats(form.op, form.from, a, 0, 0);
        double value = form.from == F32 ? as_f32(a) : as_f64(a);
        if (form.type == form.from)
            return a;
        if (is_float(form.type))
            return form.type == F32 ? from_f32((float)value) : from_f64(value);
        return saturated(form.type, value);
    }
    a = extended(form.from, a);
    if (form.type == F32)
        return from_f32(form.from == U64 ? (float)a : (float)(int64_t)a);
    if (form.type == F64)
        return from_f64(form.from == U64 ? (double)a : (double)(int64_t)a);
    return extended(form.type, a);
}

INLINE uint64_t high_half(enum type type, uint64_t a, uint64_t b)
{
    if (type == S64)
        return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> 64);
    if (type == U64)
        return (uint64_t)((unsigned __int128)a * b >> 64);
    return a * b >> bits_of(type);
}

/* Division by zero gives some value, and no fault. */
INLINE uint64_t divided(enum op op, enum type type, uint64_t a, uint64_t b)
{
    if (b == 0)
        return UINT64_MAX;
    if (!is_signed(type))
        return op == DIV ? a / b : a % b;
    if (b == UINT64_MAX)
        return op == DIV ? -a : 0;
    return (uint64_t)(op == DIV ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

INLINE uint64_t shifted_right(enum type type, uint64_t a, uint32_t count)
{
    uint32_t last = (uint32_t)bits_of(type) - 1;
    if (is_signed(type))
        return (uint64_t)((int64_t)a >> (count > last ? last : count));
    return count > last ? 0 : a >> count;
}

INLINE uint64_t funnelled(enum op op, uint64_t low, uint64_t high, uint32_t count)
{
    count = op == SHF_L_WRAP || op == SHF_R_WRAP ? count % 32 : count > 32 ? 32 : count;
    uint64_t both = high << 32 | low;
    return op == SHF_L_WRAP || op == SHF_L_CLAMP ? both << count >> 32 : both >> count;
}

INLINE uint64_t low_ones(uint8_t count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

INLINE uint64_t field_of(enum type type, uint64_t a, uint8_t start, uint8_t length)
{
    uint64_t field = shifted_right(type, a, start) & low_ones(length);
    bool negative = is_signed(type) && length > 0 && length < 64 && field >> (length - 1);
    return negative ? field | ~low_ones(length) : field;
}

INLINE uint64_t with_field(uint64_t field, uint64_t into, uint8_t start, uint8_t length)
{
    if (start >= 64)
        return into;
    uint64_t mask = low_ones(length) << start;
    return (into & ~mask) | (field << start & mask);
}

INLINE uint64_t permuted(uint64_t bytes, uint64_t selectors)
{
    uint64_t result = 0;
    for (int k = 0; k < 4; k++, selectors >>= 4) {
        int8_t byte = (int8_t)(bytes >> (selectors & 7) * 8);
        result |= (uint64_t)(uint8_t)(selectors & 8 ? byte >> 7 : byte) << k * 8;
    }
    return result;
}

INLINE bool is_less(enum type type, uint64_t a, uint64_t b)
{
    return is_signed(type) ? (int64_t)a < (int64_t)b : a < b;
}

INLINE uint64_t evaluate(struct form form, uint64_t a, uint64_t raw_b, uint64_t c, uint64_t d)
{
    enum op op = form.op;
    enum type type = form.type;
    if (op == MOV || op == SELP)
        return op == MOV || c ? a : raw_b;
    if (op >= CVT && op <= CVT_RPI)
        return converted(form, a);
    if (is_float(type))
        return on_floats(op, type, a, raw_b, c);
    a = extended(type, a);
    uint64_t b = extended(type, raw_b);
    int bits = bits_of(type);
    /* clang-format off */
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: case MUL_WIDE: return a * b;
    case MAD: case MAD_WIDE: return a * b + c;
    case MUL_HI: return high_half(type, a, b);
    case MAD_HI: return high_half(type, a, b) + c;
    case DIV: case REM: return divided(op, type, a, b);
    case MIN: return is_less(type, a, b) ? a : b;
    case MAX: return is_less(type, a, b) ? b : a;
    case ABS: return (int64_t)a < 0 ? -a : a;
    case NEG: return -a;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case NOT: return ~a;
    case SHL: return (uint32_t)raw_b >= (uint32_t)bits ? 0 : a << (uint32_t)raw_b;
    case SHR: return shifted_right(type, a, (uint32_t)raw_b);
    case SHF_L_WRAP: case SHF_R_WRAP: case SHF_L_CLAMP: case SHF_R_CLAMP: return funnelled(op, a, b, (uint32_t)c);
    case BFE: return field_of(type, a, (uint8_t)b, (uint8_t)c);
    case BFI: return with_field(a, b, (uint8_t)c, (uint8_t)d);
    case PRMT: return permuted(b << 32 | a, c);
    case POPC: return (uint64_t)__builtin_popcountll(a);
    case CLZ: return (uint64_t)(a ? __builtin_clzll(a) - (64 - bits) : bits);
    case BREV: return __builtin_bitreverse64(a) >> (64 - bits);
    case EQ: return truth(a == b);
    case NE: return truth(a != b);
    case LT: return truth(is_less(type, a, b));
    case LE: return truth(!is_less(type, b, a));
    case GT: return truth(is_less(type, b, a));
    case GE: return truth(!is_less(type, a, b));
    default: __builtin_trap(); /* the parser allows the others for floats alone */
    }
    /* clang-format on */
}

/* An approximation is off by up to one unit in the last place, so that no test can count on its bits. */
static uint64_t blurred(enum type type, uint64_t result)
{
    bool normal = type == F32 ? isnormal(as_f32(result)) : isnormal(as_f64(result));
    return normal ? result ^ (result >> 1 & 1) : result;
}

static void run_any(const struct instruction *instruction, char *file, const uint32_t *on)
{
    const struct operand *operands = instruction->operands;
    for (int lane = 0; lane < WARP; lane++) {
        if (!on[lane])
            continue;
        uint64_t result =
            evaluate(instruction->form, lane_value(file, operands[1], lane), lane_value(file, operands[2], lane),
                     lane_value(file, operands[3], lane), lane_value(file, operands[4], lane));
        set_lane(file, operands[0], lane, instruction->approximate ? blurred(instruction->form.type, result) : result);
    }
}

INLINE void run_as(struct form form, const struct instruction *instruction, char *file, const uint32_t *on)
{
    struct operand to = {instruction->operands[0].row, natural_width(form, 0)};
    struct operand a = {instruction->operands[1].row, natural_width(form, 1)};
    struct operand b = {instruction->operands[2].row, natural_width(form, 2)};
    struct operand c = {instruction->operands[3].row, natural_width(form, 3)};
    /* Two rows are the same or apart, so no lane reads what another writes. */
#pragma clang loop vectorize(assume_safety) vectorize_width(8) interleave_count(4)
    for (int lane = 0; lane < WARP; lane++)
        set_lane_if(on[lane], file, to, lane,
                    evaluate(form, lane_value(file, a, lane), lane_value(file, b, lane), lane_value(file, c, lane), 0));
}

/* clang-format off */
#define SAME(X, op, type) X(op, type, type)
#define BITS(X, op) SAME(X, op, U16) SAME(X, op, U32) SAME(X, op, U64)
#define SIGNED(X, op) SAME(X, op, S16) SAME(X, op, S32) SAME(X, op, S64)
#define WORDS(X, op) SAME(X, op, U32) SAME(X, op, S32)
#define FLOATS(X, op) SAME(X, op, F32) SAME(X, op, F64)
#define LOGIC(X, op) BITS(X, op) SAME(X, op, PRED)
#define NUMBERS(X, op) SIGNED(X, op) FLOATS(X, op)
#define ALL(X, op) BITS(X, op) NUMBERS(X, op)
#define COMMON_FORMS(X)                                                                                                \
    LOGIC(X, MOV) FLOATS(X, MOV) ALL(X, SELP) NUMBERS(X, ADD) NUMBERS(X, SUB) NUMBERS(X, MUL) NUMBERS(X, MAD)          \
    WORDS(X, MUL_HI) WORDS(X, MUL_WIDE) WORDS(X, MAD_WIDE) SAME(X, MUL_WIDE, U16) FLOATS(X, DIV) WORDS(X, DIV)         \
    ALL(X, MIN) ALL(X, MAX) NUMBERS(X, ABS) NUMBERS(X, NEG) LOGIC(X, AND) LOGIC(X, OR) LOGIC(X, XOR) LOGIC(X, NOT)     \
    BITS(X, SHL) BITS(X, SHR) SIGNED(X, SHR) SAME(X, SHF_L_WRAP, U32) SAME(X, BFE, U32) SAME(X, PRMT, U32)             \
    FLOATS(X, SQRT) FLOATS(X, RCP) FLOATS(X, CVT_RMI) FLOATS(X, CVT_RZI)                                               \
    X(CVT, U64, U32) X(CVT, S64, S32) X(CVT, U32, U64) X(CVT, U32, U16) X(CVT, U16, U32) X(CVT, S32, S16)              \
    X(CVT, F32, S32) X(CVT, F32, U32) X(CVT, F32, U16) X(CVT, F64, S32) X(CVT, F64, F32) X(CVT, F32, F64)              \
    X(CVT_RZI, S32, F32) X(CVT_RZI, S32, F64)                                                                          \
    ALL(X, EQ) ALL(X, NE) ALL(X, LT) ALL(X, LE) ALL(X, GT) ALL(X, GE) FLOATS(X, EQU) FLOATS(X, NEU) FLOATS(X, LTU)     \
    FLOATS(X, LEU) FLOATS(X, GTU) FLOATS(X, GEU) FLOATS(X, NUM) FLOATS(X, UNORDERED)

#define DEFINE(op, type, from)                                                                                         \
    static void run_##op##_##type##_##from(const struct instruction *instruction, char *file, const uint32_t *on)      \
    {                                                                                                                  \
        run_as((struct form){op, type, from}, instruction, file, on);                                                  \
    }
COMMON_FORMS(DEFINE)

#define LIST(op, type, from) {{op, type, from}, run_##op##_##type##_##from},
static const struct {
    struct form form;
    lanes_function *run;
} common[] = {COMMON_FORMS(LIST)};
/* clang-format on */

lanes_function *function_for(const struct instruction *instruction)
{
    bool usual = !instruction->approximate;
    for (int k = 0; k < instruction->operand_count; k++)
        usual = usual && instruction->operands[k].width == natural_width(instruction->form, k);
    for (size_t k = 0; usual && k < sizeof common / sizeof *common; k++)
        if (memcmp(&common[k].form, &instruction->form, sizeof(struct form)) == 0)
            return common[k].run;
    return run_any;
}
