/* A PTX kernel as the stand-in holds it: parse.c makes one, and execute.c runs it a warp at a time.
 *
 * Each register and each literal has a row in a warp's file, with a value for each lane. Values are 8
 * bytes wide for the 64-bit types, and otherwise 4. A predicate is 0 or all ones. */
#ifndef PTX_H
#define PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WARP = 32, MAX_OPERANDS = 5, MAX_PARAMETERS = 32, PARAMETER_ROOM = 4096, SHARED_ROOM = 48 << 10 };

/* The untyped .b8 to .b64 count as unsigned. */
enum type { NO_TYPE, PRED, U8, U16, U32, U64, S8, S16, S32, S64, F32, F64 };

/* clang-format off */
enum op {
    MOV, SELP, ADD, SUB, MUL, MUL_HI, MUL_WIDE, MAD, MAD_HI, MAD_WIDE, DIV, REM, MIN, MAX, ABS, NEG,
    AND, OR, XOR, NOT, SHL, SHR, SHF_L_WRAP, SHF_R_WRAP, SHF_L_CLAMP, SHF_R_CLAMP, BFE, BFI, PRMT, POPC, CLZ, BREV,
    SQRT, RCP, RSQRT, COPYSIGN, CVT, CVT_RZI, CVT_RNI, CVT_RMI, CVT_RPI,
    EQ, NE, LT, LE, GT, GE, EQU, NEU, LTU, LEU, GTU, GEU, NUM, UNORDERED,
    /* The rest are no function of one lane's operands. */
    PACK, UNPACK, SHFL_BFLY, LD, ST, ATOM_ADD, ATOM_AND, ATOM_OR, ATOM_XOR, BRA, BAR, RET
};
/* clang-format on */

enum space { NO_SPACE, GLOBAL, SHARED, PARAM };

/* The first rows of a file. */
enum special { TID_X, TID_Y, TID_Z, NTID_X, NTID_Y, NTID_Z, CTAID_X, CTAID_Y, CTAID_Z, NCTAID_X, NCTAID_Y, NCTAID_Z };
enum { SPECIALS = NCTAID_Z + 1 };

struct operand {
    uint32_t row;   /* in bytes, from the start of the file */
    uint32_t width; /* 0 if there is no such operand */
};

/* `from` is the type of a conversion's source, and otherwise equals `type`. */
struct form {
    enum op op;
    enum type type, from;
};

struct instruction;

/* Applies an instruction to the lanes whose word of `on` is all ones. */
typedef void lanes_function(const struct instruction *instruction, char *file, const uint32_t *on);

struct instruction {
    struct form form;
    lanes_function *run; /* for the operations before PACK */
    bool approximate;
    struct operand guard;
    bool guard_negated;
    struct operand operands[MAX_OPERANDS]; /* in the order written, without the address */
    int operand_count;

    enum space space;
    struct operand address;
    int64_t displacement;

    int target;
    int rejoin; /* where the lanes that part at this branch meet again */
    int line;
};

struct literal {
    struct operand place;
    uint64_t value;
};

struct kernel {
    char name[64];
    struct instruction *code; /* ends with a RET */
    int length;
    struct literal *literals;
    int literal_count;
    uint32_t file_bytes, shared_bytes, parameter_bytes, most_threads;
    struct {
        uint32_t offset, bytes;
    } parameters[MAX_PARAMETERS];
    int parameter_count;
};

struct module {
    int version; /* 60 for 6.0 */
    struct kernel *kernels;
    int kernel_count;
};

enum { MESSAGE_ROOM = 200 };

/* False, with a message, for text that is no PTX or that uses what the stand-in lacks. */
bool parse_module(const char *text, struct module *module, char *message);

/* Sets `rejoin` in each branch. */
void find_rejoins(struct kernel *kernel);

lanes_function *function_for(const struct instruction *instruction);

static inline int bits_of(enum type type)
{
    if (type == U8 || type == S8)
        return 8;
    if (type == U16 || type == S16)
        return 16;
    return type == U64 || type == S64 || type == F64 ? 64 : 32;
}

static inline bool is_signed(enum type type)
{
    return type >= S8 && type <= S64;
}

static inline bool is_float(enum type type)
{
    return type >= F32;
}

/* The value of a type's low bits, extended to 64 by its sign if it has one. */
static inline uint64_t extended(enum type type, uint64_t value)
{
    int spare = 64 - bits_of(type);
    return is_signed(type) ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

/* The width that operand k has, unless it is a wider register, as `cvt`, `ld` and `st` allow. */
static inline uint32_t natural_width(struct form form, int k)
{
    enum op op = form.op;
    if (k == 0 && (op == POPC || op == CLZ || (op >= EQ && op <= UNORDERED)))
        return 4;
    if (k >= 2 && (op == SHL || op == SHR || op == BFE || (k >= 3 && (op == SELP || op == BFI))))
        return 4;
    if (op == PACK && k > 0)
        return 4;
    bool doubled = (op == MUL_WIDE || op == MAD_WIDE) && (k == 0 || k == 3);
    return bits_of(k ? form.from : form.type) << doubled == 64 ? 8 : 4;
}

static inline uint64_t lane_value(const char *file, struct operand operand, int lane)
{
    const void *row = file + operand.row;
    return operand.width == 8 ? ((const uint64_t *)row)[lane] : ((const uint32_t *)row)[lane];
}

static inline void set_lane(char *file, struct operand operand, int lane, uint64_t value)
{
    void *row = file + operand.row;
    if (operand.width == 8)
        ((uint64_t *)row)[lane] = value;
    else
        ((uint32_t *)row)[lane] = (uint32_t)value;
}

/* Without a branch, so that loops over lanes become vector code. */
static inline void set_lane_if(uint32_t on, char *file, struct operand operand, int lane, uint64_t value)
{
    uint64_t mask = (uint64_t)(int64_t)(int32_t)on;
    set_lane(file, operand, lane, (value & mask) | (lane_value(file, operand, lane) & ~mask));
}

#endif
