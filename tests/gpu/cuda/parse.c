/* Reads PTX text. It takes what LLVM and nvcc print for kernels without calls or stack frames, and
 * refuses every directive, instruction and modifier that the stand-in would not honour. It checks
 * less than ptxas does: that has its own tests. */
#include <ctype.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Makes room for one more element, and gives its address. */
#define APPEND(array, count) ((array) = grown(array, count, sizeof *(array)), &(array)[(count)++])

enum { WORD_ROOM = 128 };

/* A register or `%r<count>`; or, if the width is 0, a variable at `place` in its space. */
struct symbol {
    char name[WORD_ROOM];
    uint32_t count, place, width;
};

struct label {
    char name[WORD_ROOM];
    int at;
};

struct parser {
    const char *rest;
    char word[WORD_ROOM]; /* the next token; empty at the end */
    int line;
    char *message;
    jmp_buf failure;

    struct kernel *kernel;
    struct symbol *symbols;
    struct label *labels, *jumps;
    int symbol_count, label_count, jump_count;
};

static void *grown(void *array, int count, size_t size)
{
    return count & (count - 1) ? array : realloc(array, (size_t)(count ? 2 * count : 1) * size);
}

static _Noreturn void fail(struct parser *p, const char *problem, const char *word)
{
    snprintf(p->message, MESSAGE_ROOM, "line %d of the PTX: %s `%s`", p->line, problem, word);
    longjmp(p->failure, 1);
}

static bool in_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_$%.", c));
}

static void advance(struct parser *p)
{
    for (bool comment = false; *p->rest; p->rest++) {
        comment = *p->rest != '\n' && (comment || strncmp(p->rest, "//", 2) == 0);
        p->line += *p->rest == '\n';
        if (!comment && !isspace((unsigned char)*p->rest))
            break;
    }
    size_t length = *p->rest != '\0';
    while (in_word(*p->rest) && in_word(p->rest[length]))
        length++;
    if (length >= WORD_ROOM)
        fail(p, "a word is too long after", p->word);
    memcpy(p->word, p->rest, length);
    p->word[length] = '\0';
    p->rest += length;
}

static bool accept(struct parser *p, const char *word)
{
    bool found = strcmp(p->word, word) == 0;
    if (found)
        advance(p);
    return found;
}

static void expect(struct parser *p, const char *word)
{
    if (!accept(p, word))
        fail(p, "expected", word);
}

static void take_word(struct parser *p, char *word)
{
    if (!in_word(p->word[0]))
        fail(p, "expected a name, not", p->word);
    strcpy(word, p->word);
    advance(p);
}

/* An integer, or the bits of a float such as 0f3F800000. */
static uint64_t number(struct parser *p)
{
    bool negative = accept(p, "-");
    bool real = p->word[0] == '0' && p->word[1] && strchr("fFdD", p->word[1]);
    char *end = NULL;
    uint64_t value = strtoull(p->word + 2 * real, &end, real ? 16 : 0);
    if (end == p->word || (*end && strcmp(end, "U") != 0))
        fail(p, "expected a number, not", p->word);
    advance(p);
    return negative ? -value : value;
}

static int position(const char *word, const char *const *words, int count)
{
    for (int k = 0; k < count; k++)
        if (words[k] && strcmp(word, words[k]) == 0)
            return k;
    return -1;
}

static enum type type_named(const char *name)
{
    static const char *const typed[] = {"", "pred", "u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f32", "f64"};
    static const char *const untyped[] = {[U8] = "b8", "b16", "b32", "b64"};
    int found = position(name, typed, COUNT(typed));
    found = found < 0 ? position(name, untyped, COUNT(untyped)) : found;
    return found < 0 ? NO_TYPE : (enum type)found;
}

static enum type declared_type(struct parser *p)
{
    enum type type = p->word[0] == '.' ? type_named(p->word + 1) : NO_TYPE;
    if (!type)
        fail(p, "expected a type, not", p->word);
    advance(p);
    return type;
}

static struct operand new_rows(struct parser *p, uint32_t width, uint32_t count)
{
    struct operand first = {p->kernel->file_bytes, width};
    p->kernel->file_bytes += count * width * WARP;
    return first;
}

static void declare_registers(struct parser *p)
{
    uint32_t width = bits_of(declared_type(p)) == 64 ? 8 : 4;
    do {
        struct symbol *symbol = APPEND(p->symbols, p->symbol_count);
        *symbol = (struct symbol){.width = width};
        take_word(p, symbol->name);
        if (accept(p, "<")) {
            symbol->count = (uint32_t)number(p);
            expect(p, ">");
        }
        symbol->place = new_rows(p, width, symbol->count ? symbol->count : 1).row;
    } while (accept(p, ","));
    expect(p, ";");
}

/* Places a parameter or a shared array after the `used` bytes of its space, and gives its offset. */
static uint32_t declare_variable(struct parser *p, uint32_t *used, uint32_t room)
{
    uint64_t alignment = accept(p, ".align") ? number(p) : 0;
    uint64_t bytes = (uint64_t)bits_of(declared_type(p)) / 8;
    alignment = alignment ? alignment : bytes;
    if (accept(p, ".ptr")) {
        accept(p, ".global");
        if (accept(p, ".align"))
            number(p);
    }
    struct symbol *symbol = APPEND(p->symbols, p->symbol_count);
    *symbol = (struct symbol){.place = (uint32_t)((*used + alignment - 1) / alignment * alignment)};
    take_word(p, symbol->name);
    if (accept(p, "[")) {
        bytes *= number(p);
        expect(p, "]");
    }
    if (symbol->place + bytes > room)
        fail(p, "there is no room for", symbol->name);
    *used = symbol->place + (uint32_t)bytes;
    return symbol->place;
}

static struct operand literal(struct parser *p, uint32_t width, uint64_t value)
{
    struct kernel *kernel = p->kernel;
    for (int k = 0; k < kernel->literal_count; k++)
        if (kernel->literals[k].value == value && kernel->literals[k].place.width == width)
            return kernel->literals[k].place;
    struct operand place = new_rows(p, width, 1);
    *APPEND(kernel->literals, kernel->literal_count) = (struct literal){place, value};
    return place;
}

/* `width` is for a literal; a register has its own. */
static struct operand operand(struct parser *p, uint32_t width, bool predicate)
{
    static const char *const specials[] = {"%tid.x",   "%tid.y",   "%tid.z",   "%ntid.x",   "%ntid.y",   "%ntid.z",
                                           "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"};
    if (!in_word(p->word[0]) || isdigit((unsigned char)p->word[0])) {
        uint64_t value = number(p);
        return literal(p, width, predicate && value ? UINT32_MAX : value);
    }
    char name[WORD_ROOM];
    take_word(p, name);
    if (strcmp(name, "_") == 0)
        return new_rows(p, width, 1);
    for (int k = p->symbol_count; k--;) {
        const struct symbol *symbol = &p->symbols[k];
        size_t length = strlen(symbol->name);
        if (strncmp(name, symbol->name, length) != 0)
            continue;
        char *end = NULL;
        uint32_t index = (uint32_t)strtoul(name + length, &end, 10);
        if (*end || (symbol->count ? !name[length] || index >= symbol->count : name[length]))
            continue;
        if (!symbol->width)
            return literal(p, width, symbol->place);
        return (struct operand){symbol->place + index * symbol->width * WARP, symbol->width};
    }
    int special = position(name, specials, COUNT(specials));
    if (special < 0)
        fail(p, "nothing declares", name);
    return (struct operand){(uint32_t)special * 4 * WARP, 4};
}

enum { INTEGERS = 1, FLOATS = 2, EITHER = 3 };

/* An instruction's name, with those of its modifiers that choose the operation. */
/* clang-format off */
static const struct mnemonic {
    const char *name;
    enum op op;
    int operands, takes;
} mnemonics[] = {
    {"mov", MOV, 2, EITHER}, {"cvta.to", MOV, 2, INTEGERS}, {"selp", SELP, 4, EITHER},
    {"add", ADD, 3, EITHER}, {"sub", SUB, 3, EITHER}, {"mul", MUL, 3, FLOATS}, {"fma", MAD, 4, FLOATS},
    {"mul.lo", MUL, 3, INTEGERS}, {"mul.hi", MUL_HI, 3, INTEGERS}, {"mul.wide", MUL_WIDE, 3, INTEGERS},
    {"mad.lo", MAD, 4, INTEGERS}, {"mad.hi", MAD_HI, 4, INTEGERS}, {"mad.wide", MAD_WIDE, 4, INTEGERS},
    {"div", DIV, 3, EITHER}, {"rem", REM, 3, INTEGERS}, {"min", MIN, 3, EITHER}, {"max", MAX, 3, EITHER},
    {"abs", ABS, 2, EITHER}, {"neg", NEG, 2, EITHER},
    {"and", AND, 3, INTEGERS}, {"or", OR, 3, INTEGERS}, {"xor", XOR, 3, INTEGERS}, {"not", NOT, 2, INTEGERS},
    {"shl", SHL, 3, INTEGERS}, {"shr", SHR, 3, INTEGERS},
    {"shf.l.wrap", SHF_L_WRAP, 4, INTEGERS}, {"shf.r.wrap", SHF_R_WRAP, 4, INTEGERS},
    {"shf.l.clamp", SHF_L_CLAMP, 4, INTEGERS}, {"shf.r.clamp", SHF_R_CLAMP, 4, INTEGERS},
    {"bfe", BFE, 4, INTEGERS}, {"bfi", BFI, 5, INTEGERS}, {"prmt", PRMT, 4, INTEGERS},
    {"popc", POPC, 2, INTEGERS}, {"clz", CLZ, 2, INTEGERS}, {"brev", BREV, 2, INTEGERS},
    {"sqrt", SQRT, 2, FLOATS}, {"rcp", RCP, 2, FLOATS}, {"rsqrt", RSQRT, 2, FLOATS}, {"copysign", COPYSIGN, 3, FLOATS},
    {"cvt", CVT, 2, EITHER}, {"cvt.rzi", CVT_RZI, 2, FLOATS}, {"cvt.rni", CVT_RNI, 2, FLOATS},
    {"cvt.rmi", CVT_RMI, 2, FLOATS}, {"cvt.rpi", CVT_RPI, 2, FLOATS},
    {"setp.eq", EQ, 3, EITHER}, {"setp.ne", NE, 3, EITHER}, {"setp.lt", LT, 3, EITHER}, {"setp.le", LE, 3, EITHER},
    {"setp.gt", GT, 3, EITHER}, {"setp.ge", GE, 3, EITHER},
    {"setp.lo", LT, 3, INTEGERS}, {"setp.ls", LE, 3, INTEGERS}, {"setp.hi", GT, 3, INTEGERS},
    {"setp.hs", GE, 3, INTEGERS},
    {"setp.equ", EQU, 3, FLOATS}, {"setp.neu", NEU, 3, FLOATS}, {"setp.ltu", LTU, 3, FLOATS},
    {"setp.leu", LEU, 3, FLOATS}, {"setp.gtu", GTU, 3, FLOATS}, {"setp.geu", GEU, 3, FLOATS},
    {"setp.num", NUM, 3, FLOATS}, {"setp.nan", UNORDERED, 3, FLOATS},
    {"shfl.sync.bfly", SHFL_BFLY, 5, INTEGERS},
    {"ld", LD, 1, EITHER}, {"ld.v2", LD, 2, EITHER}, {"ld.v4", LD, 4, EITHER},
    {"st", ST, 1, EITHER}, {"st.v2", ST, 2, EITHER}, {"st.v4", ST, 4, EITHER},
    {"atom.add", ATOM_ADD, 2, INTEGERS}, {"atom.and", ATOM_AND, 2, INTEGERS}, {"atom.or", ATOM_OR, 2, INTEGERS},
    {"atom.xor", ATOM_XOR, 2, INTEGERS},
    {"bra", BRA, 0, EITHER}, {"bar.sync", BAR, 1, EITHER}, {"ret", RET, 0, EITHER}, {"exit", RET, 0, EITHER},
};
/* clang-format on */

static const struct mnemonic *decode(struct parser *p, const char *word, struct instruction *instruction)
{
    static const char *const spaces[] = {[GLOBAL] = "global", "shared", "param"};
    static const char *const harmless[] = {"rn", "uni", "nc"};
    char parts[WORD_ROOM];
    char name[WORD_ROOM + 1] = "";
    char *rest = strcpy(parts, word);
    struct form *form = &instruction->form;
    for (const char *part = NULL; (part = strsep(&rest, "."));) {
        enum type type = type_named(part);
        int space = position(part, spaces, COUNT(spaces));
        if (type)
            *form = (struct form){.type = form->type ? form->type : type, .from = type};
        else if (space > 0)
            instruction->space = (enum space)space;
        else if (strcmp(part, "approx") == 0 || strcmp(part, "full") == 0)
            instruction->approximate = true;
        else if (position(part, harmless, COUNT(harmless)) < 0)
            strcat(strcat(name, "."), part);
    }
    for (const struct mnemonic *known = mnemonics; known < mnemonics + COUNT(mnemonics); known++) {
        form->op = known->op;
        bool accesses = known->op >= LD && known->op <= ATOM_XOR;
        if (strcmp(name + 1, known->name) == 0 && known->takes & (is_float(form->from) ? FLOATS : INTEGERS) &&
            (form->type || known->op >= BRA) && (instruction->space || !accesses))
            return known;
    }
    fail(p, "the stand-in does not know", word);
}

/* Reads the operands, and gives how many more there are than the mnemonic says. */
static int read_operands(struct parser *p, struct instruction *instruction)
{
    struct form *form = &instruction->form;
    int extra = 0;
    do {
        if (accept(p, "[")) {
            if (instruction->space == PARAM && p->word[0] == '%')
                fail(p, "the stand-in finds parameters only by name, not through", p->word);
            instruction->address = operand(p, 8, false);
            instruction->displacement = accept(p, "+") ? (int64_t)number(p) : 0;
            expect(p, "]");
            continue;
        }
        if (instruction->operand_count == MAX_OPERANDS)
            fail(p, "there are too many operands at", p->word);
        if (accept(p, "{") && form->op == MOV) {
            form->op = instruction->operand_count ? PACK : UNPACK;
            extra = 1;
        }
        int k = instruction->operand_count++;
        instruction->operands[k] = operand(p, natural_width(*form, k), form->type == PRED);
        accept(p, "}");
        if (form->op == SHFL_BFLY && accept(p, "|")) { /* always true, as execute.c takes only whole warps */
            struct instruction *set = APPEND(p->kernel->code, p->kernel->length);
            *set = (struct instruction){.form = {MOV, PRED, PRED}, .operands = {operand(p, 4, true)}};
            set->operands[1] = literal(p, 4, UINT32_MAX);
            set->run = function_for(set);
        }
    } while (accept(p, ","));
    return extra;
}

static void read_statement(struct parser *p)
{
    struct kernel *kernel = p->kernel;
    struct instruction instruction = {.line = p->line};
    if (accept(p, "@")) {
        instruction.guard_negated = accept(p, "!");
        instruction.guard = operand(p, 4, true);
    }
    char word[WORD_ROOM];
    take_word(p, word);
    if (accept(p, ":")) {
        struct label *label = APPEND(p->labels, p->label_count);
        strcpy(label->name, word);
        label->at = kernel->length;
        return;
    }
    const struct mnemonic *known = decode(p, word, &instruction);
    if (known->op == BRA) {
        struct label *jump = APPEND(p->jumps, p->jump_count);
        jump->at = kernel->length;
        take_word(p, jump->name);
    } else if (known->op != RET) {
        int extra = read_operands(p, &instruction);
        if (instruction.operand_count != known->operands + extra)
            fail(p, "the operands do not suit", word);
    }
    expect(p, ";");
    instruction.run = instruction.form.op < PACK ? function_for(&instruction) : NULL;
    *APPEND(kernel->code, kernel->length) = instruction;
}

static void read_block(struct parser *p)
{
    int outer_symbols = p->symbol_count;
    while (!accept(p, "}")) {
        if (accept(p, "{")) {
            read_block(p);
        } else if (accept(p, ".reg")) {
            declare_registers(p);
        } else if (accept(p, ".shared")) {
            declare_variable(p, &p->kernel->shared_bytes, SHARED_ROOM);
            expect(p, ";");
        } else if (accept(p, ".pragma")) {
            while (p->word[0] && !accept(p, ";"))
                advance(p);
        } else {
            read_statement(p);
        }
    }
    p->symbol_count = outer_symbols;
}

static void link_jumps(struct parser *p)
{
    struct kernel *kernel = p->kernel;
    *APPEND(kernel->code, kernel->length) = (struct instruction){.form.op = RET};
    for (int at = 0; at < kernel->length; at++)
        kernel->code[at].target = kernel->length;
    for (const struct label *jump = p->jumps; jump < p->jumps + p->jump_count; jump++) {
        int k = 0;
        while (k < p->label_count && strcmp(p->labels[k].name, jump->name) != 0)
            k++;
        if (k == p->label_count)
            fail(p, "there is no label", jump->name);
        kernel->code[jump->at].target = p->labels[k].at;
    }
    find_rejoins(kernel);
}

static void read_kernel(struct parser *p, struct kernel *kernel)
{
    *kernel = (struct kernel){.file_bytes = SPECIALS * 4 * WARP, .most_threads = 1024};
    p->kernel = kernel;
    p->symbol_count = p->label_count = p->jump_count = 0;
    snprintf(kernel->name, sizeof kernel->name, "%.63s", p->word);
    advance(p);
    expect(p, "(");
    while (kernel->parameter_count < MAX_PARAMETERS && accept(p, ".param")) {
        uint32_t offset = declare_variable(p, &kernel->parameter_bytes, PARAMETER_ROOM);
        kernel->parameters[kernel->parameter_count].offset = offset;
        kernel->parameters[kernel->parameter_count++].bytes = kernel->parameter_bytes - offset;
        accept(p, ",");
    }
    expect(p, ")");
    if (accept(p, ".maxntid"))
        for (kernel->most_threads = (uint32_t)number(p); accept(p, ",");)
            kernel->most_threads *= (uint32_t)number(p);
    expect(p, "{");
    read_block(p);
    link_jumps(p);
}

static void read_module(struct parser *p, struct module *module)
{
    advance(p);
    expect(p, ".version");
    char word[WORD_ROOM];
    take_word(p, word);
    char *minor = NULL;
    module->version = 10 * (int)strtol(word, &minor, 10);
    module->version += *minor ? atoi(minor + 1) : 0;
    expect(p, ".target");
    take_word(p, word);
    expect(p, ".address_size");
    expect(p, "64");
    while (p->word[0]) {
        expect(p, ".visible");
        expect(p, ".entry");
        read_kernel(p, APPEND(module->kernels, module->kernel_count));
    }
}

bool parse_module(const char *text, struct module *module, char *message)
{
    struct parser *p = calloc(1, sizeof *p);
    *p = (struct parser){.rest = text, .line = 1, .message = message};
    *module = (struct module){0};
    message[0] = '\0';
    if (!setjmp(p->failure))
        read_module(p, module);
    free(p->symbols);
    free(p->labels);
    free(p->jumps);
    free(p);
    return !message[0];
}
