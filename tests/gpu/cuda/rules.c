/* Calls the stand-in rightly and wrongly. argv[1] names the scene, and argv[2] may hold a kernel's statements.
 * It prints what test_stand_in.py judges. */
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

enum { BYTES = 4096, THREADS = 64 };

#define MUST(call) ((call) == CUDA_SUCCESS ? (void)0 : exit(9))
#define SCENE(name) (strcmp(argv[1], name) == 0)

static CUdeviceptr memory;
static CUstream stream;
static unsigned *pinned;

/* The statements start with the thread's number in %r0, and its word's address in %rd0, where %r1 then goes. */
static CUresult launch(const char *statements, unsigned threads)
{
    static char text[4096];
    snprintf(text, sizeof text,
             ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry k(.param .u64 p) .maxntid 64 {\n"
             ".reg .pred %%p<4>; .reg .b16 %%rs<4>; .reg .b32 %%r<8>; .reg .b64 %%rd<4>; .shared .align 4 .b8 s[256];\n"
             "ld.param.u64 %%rd0, [p]; mov.u32 %%r0, %%tid.x; mad.wide.u32 %%rd0, %%r0, 4, %%rd0;\n"
             "%s\nst.global.b32 [%%rd0], %%r1; ret; }",
             statements);
    CUmodule module;
    CUfunction function;
    CUresult error = cuModuleLoadData(&module, text);
    error = error ? error : cuModuleGetFunction(&function, module, "k");
    return error ? error : cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, (void *[]){&memory}, NULL);
}

static void *from_new_thread(void *result)
{
    *(CUresult *)result = cuMemAlloc(&memory, BYTES);
    return NULL;
}

static CUresult mistake(char **argv)
{
    CUresult result = CUDA_SUCCESS;
    CUcontext other;
    CUevent event;
    pthread_t thread;
    if (SCENE("thread without a context")) {
        pthread_create(&thread, NULL, from_new_thread, &result);
        pthread_join(thread, NULL);
    }
    if (SCENE("stream of another context")) {
        MUST(cuDevicePrimaryCtxRetain(&other, 1));
        MUST(cuCtxPushCurrent(other));
        return cuStreamSynchronize(stream);
    }
    if (SCENE("destroyed stream")) {
        MUST(cuStreamDestroy(stream));
        return cuStreamSynchronize(stream);
    }
    if (SCENE("pageable memory"))
        return cuMemcpyHtoDAsync(memory, argv[1], 4, stream);
    if (SCENE("copy past the end"))
        return cuMemcpyHtoDAsync(memory + 4, pinned, BYTES, stream);
    if (SCENE("overlapping move"))
        return cuMemcpyDtoDAsync(memory + 4, memory, 8, stream);
    if (SCENE("group too large"))
        return launch("", 2 * THREADS);
    if (SCENE("staging freed too soon")) {
        MUST(cuMemcpyHtoDAsync(memory, pinned, BYTES, stream));
        return cuMemFreeHost(pinned);
    }
    if (SCENE("memory freed too soon")) {
        MUST(launch("", THREADS));
        MUST(cuMemFree(memory));
        return cuStreamSynchronize(stream);
    }
    if (SCENE("spinning wait")) {
        MUST(cuEventCreate(&event, 0));
        return cuEventSynchronize(event);
    }
    if (SCENE("fork")) {
        int status = 0;
        if (fork() == 0)
            _exit((int)cuStreamSynchronize(stream));
        wait(&status);
        return (CUresult)WEXITSTATUS(status);
    }
    return result;
}

static void late_copies(void)
{
    pinned[0] = 1;
    MUST(cuMemcpyHtoDAsync(memory, pinned, 4, stream));
    MUST(cuMemcpyDtoHAsync(pinned + 2, memory, 8, stream));
    pinned[0] = 2;
    printf("%x ", pinned[2]);
    MUST(cuStreamSynchronize(stream));
    printf("%x %x\n", pinned[2], pinned[3]);
}

static void modelled_times(void)
{
    CUevent marks[3];
    for (int k = 0; k < 3; k++) {
        MUST(cuEventCreate(&marks[k], CU_EVENT_BLOCKING_SYNC));
        MUST(cuEventRecord(marks[k], stream));
        MUST(k == 1 ? launch("", THREADS) : cuMemcpyHtoDAsync(memory, pinned, BYTES, stream));
    }
    MUST(cuStreamSynchronize(stream));
    for (int k = 0; k < 2; k++) {
        float milliseconds = 0;
        MUST(cuEventElapsedTime(&milliseconds, marks[k], marks[k + 1]));
        printf("%f ", milliseconds);
    }
}

/* The first error, a later call's, and each thread's word. */
static void kernel(const char *statements)
{
    CUresult error = launch(statements, THREADS);
    error = error ? error : cuStreamSynchronize(stream);
    printf("%d %d", error, cuMemcpyDtoH(pinned, memory, BYTES));
    for (int k = 0; k < THREADS; k++)
        printf(" %u", pinned[k]);
}

int main(int argc, char **argv)
{
    CUcontext context;
    if (argc < 2)
        return 2;
    if (SCENE("no cuInit"))
        return !printf("%d\n", cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    MUST(cuMemAlloc(&memory, BYTES));
    MUST(cuMemHostAlloc((void **)&pinned, BYTES, 0));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    if (SCENE("kernel"))
        kernel(argv[2]);
    else if (SCENE("late copies"))
        late_copies();
    else if (SCENE("modelled times"))
        modelled_times();
    else
        printf("%d\n", mistake(argv));
}
