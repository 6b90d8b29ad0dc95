/* The entry points of a stand-in for NVIDIA's libcuda.so.1, declared by the real cuda.h.
 *
 * It is stricter than the real one. A call that the API forbids, or allows only by giving up
 * asynchrony, is named on stderr and aborts the process: a caller with a fallback would otherwise hide
 * its own mistake. stand_in.py lists the variables that configure it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

enum { MAX_NESTING = 16, MAX_HANDLES = 1 << 16, VERSION = 13000, OLD_VERSION = 8000, NEWEST_PTX = 99 };

struct CUmod_st {
    CUcontext card;
    struct module module;
};

struct CUfunc_st {
    CUcontext card;
    const struct kernel *kernel;
};

/* All that the caller may name. Each but a pinned block starts with its card. */
static struct handle {
    enum kind { STREAM, EVENT, MODULE, FUNCTION, PINNED } kind;
    void *object;
    size_t bytes;
} handles[MAX_HANDLES];
static int handle_count;

static pid_t owner; /* the process that called cuInit */
static _Thread_local CUcontext contexts[MAX_NESTING];
static _Thread_local int context_count;

#define CURRENT (contexts[context_count - 1])

#define REQUIRE(condition, error, rule)                                                                                \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return broken_rule(CUDA_ERROR_##error, __func__, rule);                                                    \
    } while (0)

static void unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds the lock until the function returns. */
#define ENTER()                                                                                                        \
    REQUIRE(owner, NOT_INITIALIZED, "cuInit has not succeeded");                                                       \
    REQUIRE(owner == getpid(), NOT_INITIALIZED, "the driver does not survive a fork");                                 \
    pthread_mutex_lock(&machine_lock);                                                                                 \
    __attribute__((cleanup(unlock), unused)) pthread_mutex_t *held = &machine_lock

#define ENTER_CONTEXT()                                                                                                \
    ENTER();                                                                                                           \
    REQUIRE(context_count, INVALID_CONTEXT, "this thread has no current context");                                     \
    if (CURRENT->lost)                                                                                                 \
    return CURRENT->lost

#define REQUIRE_DEVICE(device) REQUIRE((device) >= 0 && (device) < card_count, INVALID_DEVICE, "no such device")

#define REQUIRE_OWN(kind, object)                                                                                      \
    REQUIRE(find(kind, object) && (object)->card == CURRENT, INVALID_HANDLE,                                           \
            "`" #object "` is null, destroyed, or of another context")

static void *remember(enum kind kind, void *object, size_t bytes)
{
    if (handle_count == MAX_HANDLES)
        abort();
    handles[handle_count++] = (struct handle){kind, object, bytes};
    return object;
}

static struct handle *find(enum kind kind, const void *object)
{
    for (int k = 0; k < handle_count; k++)
        if (handles[k].kind == kind && handles[k].object == object)
            return &handles[k];
    return NULL;
}

static void forget(enum kind kind, const void *object)
{
    struct handle *handle = find(kind, object);
    *handle = handles[--handle_count];
}

/* As with the real driver, a child of fork does not get these pages. */
static void *map(size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, bytes, MADV_DONTFORK);
    return start;
}

__attribute__((destructor)) static void at_exit(void)
{
    if (owner == getpid())
        write_log();
}

CUresult cuDriverGetVersion(int *version)
{
    *version = fault_is_due("old-driver", 0, 1) ? OLD_VERSION : VERSION;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(!flags, INVALID_VALUE, "the flags must be 0");
    REQUIRE(!owner || owner == getpid(), NOT_INITIALIZED, "the driver does not survive a fork");
    pthread_mutex_lock(&machine_lock);
    if (!owner)
        start_machine();
    owner = card_count ? getpid() : 0;
    pthread_mutex_unlock(&machine_lock);
    return card_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

/* cuda-python finds the others through this, by their names without a version. */
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    (void)version, (void)flags;
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char newer[128];
    snprintf(newer, sizeof newer, "%s_v2", name);
    *function = dlsym(self, newer) ? dlsym(self, newer) : dlsym(self, name);
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = card_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int number)
{
    ENTER();
    REQUIRE_DEVICE(number);
    *device = number;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    snprintf(name, (size_t)room, "Simulated CUDA device %d", device);
    return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    snprintf(uuid->bytes, sizeof uuid->bytes, "stand-in card %c", 'a' + device);
    const char *digits = device == 0 ? getenv("CUDA_STAND_IN_UUID") : NULL;
    for (size_t k = 0; digits && strlen(digits) == 32 && k < 16; k++)
        sscanf(digits + 2 * k, "%2hhx", (unsigned char *)&uuid->bytes[k]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    if (attribute != CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID)
        return CUDA_ERROR_INVALID_VALUE;
    *value = 0x7fff << 16 | 0x10de;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    *bytes = cards[device].memory;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER();
    REQUIRE_DEVICE(device);
    cards[device].retained = true;
    *context = &cards[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER();
    REQUIRE(context >= cards && context < cards + card_count && context->retained, INVALID_CONTEXT, "no such context");
    REQUIRE(context_count < MAX_NESTING, INVALID_VALUE, "contexts are pushed and never popped");
    contexts[context_count++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    ENTER();
    REQUIRE(context_count, INVALID_CONTEXT, "this thread has no current context");
    if (context)
        *context = CURRENT;
    context_count--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER();
    *context = context_count ? CURRENT : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER_CONTEXT();
    for (int k = 0; k < handle_count; k++) {
        CUstream stream = handles[k].kind == STREAM ? handles[k].object : NULL;
        if (stream && stream->card == CURRENT)
            drain(stream, stream->queued);
    }
    return CURRENT->lost;
}

CUresult cuModuleLoadData(CUmodule *module, const void *text)
{
    ENTER_CONTEXT();
    if (fault_is_due("rejected", CURRENT->number, ++CURRENT->modules))
        return CUDA_ERROR_INVALID_PTX;
    struct module parsed;
    char message[MESSAGE_ROOM];
    REQUIRE(parse_module(text, &parsed, message), INVALID_PTX, message);
    if (parsed.version > NEWEST_PTX || fault_is_due("old-compiler", CURRENT->number, 1))
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    *module = remember(MODULE, malloc(sizeof **module), 0);
    **module = (struct CUmod_st){CURRENT, parsed};
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(MODULE, module);
    for (int k = 0; k < module->module.kernel_count; k++) {
        if (strcmp(module->module.kernels[k].name, name) == 0) {
            *function = remember(FUNCTION, malloc(sizeof **function), 0);
            **function = (struct CUfunc_st){CURRENT, &module->module.kernels[k]};
            return CUDA_SUCCESS;
        }
    }
    return broken_rule(CUDA_ERROR_NOT_FOUND, __func__, "the module has no such kernel");
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER_CONTEXT();
    REQUIRE(bytes, INVALID_VALUE, "the size is 0");
    static int slot; /* goes round, so that an address is not soon valid again */
    for (int tries = 0; tries == 0 || (tries < SLOTS && allocations[slot].data); tries++)
        slot = (slot + 1) % SLOTS;
    bool refused = fault_is_due("no-memory", CURRENT->number, ++CURRENT->allocations);
    char *data = refused || allocations[slot].data || bytes > CURRENT->memory - CURRENT->used ? NULL : map(bytes);
    if (!data)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocations[slot] = (struct allocation){data, bytes, CURRENT->number};
    CURRENT->used += bytes;
    *address = (CUdeviceptr)(FIRST_SLOT + slot) << SLOT_SHIFT;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER_CONTEXT();
    REQUIRE(device_bytes(CURRENT->number, address, 1) && address % (UINT64_C(1) << SLOT_SHIFT) == 0, INVALID_VALUE,
            "no allocation of this context starts there");
    struct allocation *allocation = &allocations[(address >> SLOT_SHIFT) - FIRST_SLOT];
    munmap(allocation->data, allocation->bytes);
    CURRENT->used -= allocation->bytes;
    allocation->data = NULL;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **start, size_t bytes, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(bytes && !flags, INVALID_VALUE, "the size is 0, or there are flags that the stand-in lacks");
    void *pages = fault_is_due("no-pinned-memory", CURRENT->number, CURRENT->allocations) ? NULL : map(bytes);
    if (!pages)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *start = remember(PINNED, pages, bytes);
    return CUDA_SUCCESS;
}

static bool holds(const struct handle *block, const char *start, size_t bytes)
{
    size_t offset = (uintptr_t)start - (uintptr_t)block->object;
    return block->kind == PINNED && offset < block->bytes && bytes <= block->bytes - offset;
}

static bool is_pinned(const void *start, size_t bytes)
{
    for (int k = 0; k < handle_count; k++)
        if (holds(&handles[k], start, bytes))
            return true;
    return false;
}

/* Whether some queued work has yet to use this event or pinned block. */
static bool is_awaited(const struct handle *handle)
{
    for (int k = 0; k < handle_count; k++) {
        CUstream stream = handles[k].kind == STREAM ? handles[k].object : NULL;
        for (const struct work *work = stream ? stream->first : NULL; work; work = work->next)
            if (work->event == handle->object || holds(handle, work->host, work->bytes))
                return true;
    }
    return false;
}

CUresult cuMemFreeHost(void *start)
{
    ENTER_CONTEXT();
    const struct handle *block = find(PINNED, start);
    REQUIRE(block, INVALID_VALUE, "no page-locked block starts there");
    REQUIRE(!is_awaited(block), INVALID_VALUE, "a copy has yet to use this memory");
    munmap(start, block->bytes);
    forget(PINNED, start);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE, "the stream would wait for the default one");
    *stream = remember(STREAM, malloc(sizeof **stream), 0);
    **stream = (struct CUstream_st){.card = CURRENT};
    start_stream(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(STREAM, stream);
    drain(stream, stream->queued);
    return CURRENT->lost;
}

CUresult cuStreamDestroy(CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(STREAM, stream);
    stop_stream(stream);
    forget(STREAM, stream);
    free(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER_CONTEXT();
    REQUIRE(!(flags & ~(unsigned)CU_EVENT_BLOCKING_SYNC), INVALID_VALUE, "there are flags that the stand-in lacks");
    *event = remember(EVENT, malloc(sizeof **event), 0);
    **event = (struct CUevent_st){.card = CURRENT, .flags = flags};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(EVENT, event);
    REQUIRE_OWN(STREAM, stream);
    enqueue(stream, (struct work){.kind = RECORD, .event = event});
    event->stream = stream;
    event->ticket = stream->queued;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(EVENT, event);
    REQUIRE(event->flags & CU_EVENT_BLOCKING_SYNC, INVALID_VALUE, "waiting for this event would spin");
    if (event->stream)
        drain(event->stream, event->ticket);
    return CURRENT->lost;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(EVENT, start);
    REQUIRE_OWN(EVENT, end);
    if (start->stream || end->stream)
        return CUDA_ERROR_NOT_READY;
    REQUIRE(start->time && end->time, INVALID_HANDLE, "an event was never recorded");
    *milliseconds = (float)(end->time - start->time) / 1e6F;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(EVENT, event);
    if (!is_awaited(find(EVENT, event))) /* else its record still needs it */
        free(event);
    forget(EVENT, event);
    return CUDA_SUCCESS;
}

#define REQUIRE_ON_DEVICE(address, bytes)                                                                              \
    REQUIRE(device_bytes(CURRENT->number, address, bytes), INVALID_VALUE,                                              \
            "the bytes at `" #address "` are not within an allocation of this context")

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(STREAM, stream);
    REQUIRE_ON_DEVICE(to, bytes);
    REQUIRE(is_pinned(from, bytes), INVALID_VALUE, "the host memory is not page-locked");
    enqueue(stream, (struct work){.kind = UPLOAD, .to = to, .host = (char *)from, .bytes = bytes});
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(STREAM, stream);
    REQUIRE_ON_DEVICE(from, bytes);
    REQUIRE(is_pinned(to, bytes), INVALID_VALUE, "the host memory is not page-locked");
    enqueue(stream, (struct work){.kind = DOWNLOAD, .from = from, .host = to, .bytes = bytes});
    return CUDA_SUCCESS;
}

/* These two take ordinary memory. They wait for no stream, since none here waits for the default one. */
static CUresult copy_now(struct work work)
{
    struct CUstream_st own = {.card = CURRENT};
    enqueue(&own, work);
    drain(&own, 1);
    return CURRENT->lost;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    ENTER_CONTEXT();
    REQUIRE_ON_DEVICE(to, bytes);
    return copy_now((struct work){.kind = UPLOAD, .to = to, .host = (char *)from, .bytes = bytes});
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    ENTER_CONTEXT();
    REQUIRE_ON_DEVICE(from, bytes);
    return copy_now((struct work){.kind = DOWNLOAD, .from = from, .host = to, .bytes = bytes});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(STREAM, stream);
    REQUIRE_ON_DEVICE(to, bytes);
    REQUIRE_ON_DEVICE(from, bytes);
    REQUIRE(to + bytes <= from || from + bytes <= to, INVALID_VALUE, "the two ranges overlap");
    enqueue(stream, (struct work){.kind = MOVE, .to = to, .from = from, .bytes = bytes});
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra)
{
    ENTER_CONTEXT();
    REQUIRE_OWN(FUNCTION, function);
    REQUIRE_OWN(STREAM, stream);
    const struct kernel *kernel = function->kernel;
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    REQUIRE(grid_x - 1 < INT32_MAX && grid_y - 1 < 65535 && grid_z - 1 < 65535, INVALID_VALUE, "no such grid");
    REQUIRE(threads && threads <= kernel->most_threads, INVALID_VALUE, "the kernel allows no such group");
    REQUIRE(!shared_bytes && !extra, NOT_SUPPORTED, "the stand-in lacks dynamic shared memory and `extra`");

    uint64_t ordinal = ++CURRENT->launches;
    if (fault_is_due("no-resources", CURRENT->number, ordinal))
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    struct work work = {.kind = LAUNCH, .launch = malloc(sizeof *work.launch)};
    *work.launch = (struct launch){.kernel = kernel,
                                   .device = CURRENT->number,
                                   .grid = {grid_x, grid_y, grid_z},
                                   .block = {block_x, block_y, block_z},
                                   .backwards = ordinal % 2};
    for (int k = 0; k < kernel->parameter_count; k++)
        memcpy(work.launch->parameters + kernel->parameters[k].offset, parameters[k], kernel->parameters[k].bytes);
    if (fault_is_due("lost", CURRENT->number, ordinal))
        work.planted = CUDA_ERROR_LAUNCH_FAILED;
    if (fault_is_due("watchdog", CURRENT->number, ordinal))
        work.planted = CUDA_ERROR_LAUNCH_TIMEOUT;
    enqueue(stream, work);
    return CUDA_SUCCESS;
}
