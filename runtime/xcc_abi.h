/* The interface between the objects that xcc writes and the runtime that they link.
 *
 * Released objects must keep working: add fields only at the end of a struct, raise
 * XCC_ABI_VERSION, and read a new field only from a loop that is recent enough.
 * Generated code has this file pasted in, so it includes nothing. */
#ifndef XCC_ABI_H
#define XCC_ABI_H

#define XCC_ABI_VERSION 1
#define XCC_MAX_DIMS 6
#define XCC_ALIGNMENT 64 /* of scratch and of the shared buffer */

typedef __INT32_TYPE__ xcc_i32;
typedef __INT64_TYPE__ xcc_i64;
typedef __UINT32_TYPE__ xcc_u32;
typedef __UINT64_TYPE__ xcc_u64;

enum xcc_mode { XCC_READ = 0, XCC_MAY_WRITE = 1 };

/* A footprint. Iteration i may touch `size` bytes at the address
 *     start + i * step + sum(j[k] * dim[k].stride),   0 <= j[k] < dim[k].count,
 * and none outside [low, high). Steps and strides have any sign. It is empty if `size`
 * or a count is not positive, or if low >= high. Any field may hold any value: an
 * analysis that would overflow answers "may overlap". A footprint over-approximates,
 * so its bytes need not be mapped. */
struct xcc_region {
    xcc_i64 low, high;
    xcc_i64 start, size, step;
    xcc_i32 mode; /* enum xcc_mode */
    xcc_i32 dims;
    struct {
        xcc_i64 stride, count;
    } dim[XCC_MAX_DIMS];
};

enum xcc_need {
    XCC_NEED_INDEPENDENT = 0,  /* no byte is shared between different iterations */
    XCC_NEED_PREFER_APART = 1, /* the same; a byte shared within an iteration clears `apart` */
    XCC_NEED_APART = 2         /* no byte is shared at all */
};

/* Two footprints by their numbers, which may be equal. */
struct xcc_pair {
    unsigned short first, second, need;
};

/* One run of a loop. The runtime provides it, and `prepare` fills it in. */
struct xcc_shape {
    xcc_i64 count;              /* iterations; set before any call of `separate` */
    xcc_i64 work;               /* a rough count of operations, comparable within one loop */
    xcc_i64 scratch_bytes;      /* for each thread; starts at 0 */
    xcc_i64 zeroed_bytes;       /* how many of those, from the start, begin as zeros; starts at 0 */
    xcc_i64 buffer_bytes;       /* shared by all threads; starts at 0 */
    xcc_i32 apart;              /* starts at 1 */
    struct xcc_region *regions; /* room for the loop's `region_count`; all writes are among them,
                                   but for those that `inspect` reports */
};

struct xcc_spans;

/* What generated code may ask of the runtime. It comes as a table, so that an object
 * refers to no symbol that it does not define. */
struct xcc_services {
    /* Nonzero if every pair is proved to meet its need. May clear shape->apart. */
    int (*separate)(struct xcc_shape *shape, const struct xcc_pair *pairs, xcc_i64 count);

    /* Notes that `iteration` may touch [low, high). After `inspect`, the guard fails if two
     * such spans of different iterations overlap and one is written, or if a span overlaps
     * [low, high) of a footprint that is not empty and one of the two is written. */
    void (*touch)(struct xcc_spans *spans, xcc_i64 iteration, xcc_i64 low, xcc_i64 high, int mode);
};

enum xcc_format { XCC_FORMAT_NATIVE = 0 }; /* a kernel of an unknown format is skipped */

enum xcc_isa {
    XCC_ISA_BASE = 0,  /* what the user compiled for */
    XCC_ISA_AVX2 = 1,  /* avx2, fma, bmi, bmi2 */
    XCC_ISA_AVX512 = 2 /* those, and avx512f, avx512vl, avx512bw, avx512dq */
};

/* The memory that a tile works with, besides the program's own. */
struct xcc_tile {
    xcc_i64 begin, end; /* iterations; begin < end */
    void *partial;      /* `partial_bytes`, aligned to 16, which the kernel sets */
    void *scratch;      /* this thread's; whatever kernel ran there before may have used it */
    void *buffer;
};

/* One way to run tiles. All of a loop's kernels give the same bits, and may be mixed in a run. */
struct xcc_kernel {
    xcc_i32 format;      /* enum xcc_format */
    xcc_i32 isa;         /* enum xcc_isa */
    xcc_i32 form;        /* kernels of one form differ only in `isa`; form 0 is the plain loop,
                            and a higher form is expected to be faster */
    xcc_i32 needs_apart; /* usable only if shape->apart */
    xcc_i64 granule;     /* any tile works, but multiples of this many iterations are fastest */
    const char *name;
    void (*run)(const void *frame, const struct xcc_tile *tile); /* XCC_FORMAT_NATIVE */
    const void *code;                                            /* other formats */
    xcc_i64 code_bytes;
};

enum xcc_loop_flags {
    XCC_INSPECT_IN_ORDER = 1, /* one call of `inspect` for all iterations; only then may it `touch` */
    XCC_USES_FLOATS = 2,      /* rounding mode, traps and exception flags matter */
    XCC_SETS_ERRNO = 4,
    XCC_DOUBTFUL = 8, /* the loop as written may well be faster, so should run first */
    XCC_NESTED = 16   /* as written, it would reach the launch of an inner loop */
};

/* All that is constant about a loop. The frame is the loop's own data: its inputs, which the
 * caller of xcc_launch has stored, what `prepare` derives from them, and its outputs. */
struct xcc_loop_info {
    xcc_i32 abi_version;
    xcc_u32 flags; /* enum xcc_loop_flags */
    const char *file, *function;
    xcc_i32 line, column;
    xcc_u64 identity; /* a hash of the kernels, the same in every build of the same source */
    xcc_i64 partial_bytes;
    xcc_i32 region_count;
    xcc_i32 output_count;                  /* the frame starts with this many xcc_u64, which `finish` sets */
    xcc_u64 float_outputs, double_outputs; /* bit k: output k has that type, so may be any NaN */

    /* The guard: zero means that the loop must run as written. It writes only the frame and
     * the shape, and never faults. It may succeed with a count that is not positive, having
     * filled in nothing else; such a loop runs as written too, but no guard has failed. */
    int (*prepare)(void *frame, struct xcc_shape *shape, const struct xcc_services *services);

    /* The rest of the guard, or null. It uses the tile's iterations and scratch, changes no
     * zeroed byte, and may change errno. Zero means that the loop must run as written. */
    int (*inspect)(const void *frame, const struct xcc_tile *tile, const struct xcc_services *services,
                   struct xcc_spans *spans);

    /* Each may be null. The calling thread runs them in this order, with the tiles after `before`. */
    void (*before)(void *frame, void *buffer);
    void (*merge)(void *frame, const void *partial); /* each tile's, in iteration order */
    void (*drain)(void *frame, void *scratch);       /* each thread's that ran a tile */
    void (*finish)(void *frame, void *buffer);

    const struct xcc_kernel *kernels; /* always includes form 0 for XCC_ISA_BASE */
    xcc_i64 kernel_count;
};

/* A loop, in the object's writable data. */
struct xcc_loop {
    /* The host calls xcc_launch only if its own cheap estimate of the loop's size, the gate,
     * is at least this. It starts at 1, and the runtime moves it with relaxed atomic stores. */
    xcc_i64 least_gate;
    void *state; /* the runtime's; starts null */
    const struct xcc_loop_info *info;
};

enum xcc_launched {
    XCC_DECLINED = 0, /* nothing has changed: run the loop as written */
    XCC_DONE = 1      /* the loop has run, and the frame holds its outputs */
};

/* Any other result is a ticket: nothing has changed, run the loop as written, and then pass
 * the ticket to xcc_ran with the outputs that this gave. That is how the runtime times and
 * verifies the original. The call never comes if the program leaves the loop another way.
 *
 * Each object has weak, hidden definitions of both functions, which decline; the runtime's
 * are strong and hidden. Neither changes errno, but as the loop itself would. */
xcc_i64 xcc_launch(struct xcc_loop *loop, void *frame, xcc_i64 gate);
void xcc_ran(struct xcc_loop *loop, xcc_i64 ticket, const xcc_u64 *outputs);

#endif
