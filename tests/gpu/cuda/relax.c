/* A heavy loop, run several times. With an argument it forks, and WITH_CUDA it has a context of its own. */
#include <cuda.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 1 << 16 };

static unsigned cells[N];

__attribute__((noinline)) static void relax(unsigned salt)
{
    for (int i = 0; i < N; i++)
        for (int k = 0; k < 8; k++)
            cells[i] = (cells[i] ^ cells[i] >> 7) * 2654435761u + salt + i;
}

static void rounds(void)
{
    for (unsigned round = 0; round < 4; round++) {
        relax(round);
        unsigned hash = 0;
        for (int i = 0; i < N; i++)
            hash = hash * 31 + cells[i];
        printf("%08x\n", hash);
    }
    fflush(stdout);
}

int main(int argc, char **argv)
{
    (void)argv;
#ifdef WITH_CUDA
    CUcontext own = NULL;
    CUcontext current = NULL;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&own, 1) || cuCtxPushCurrent(own))
        return 3;
#endif
    rounds();
    if (argc > 1 && fork() > 0)
        wait(NULL);
    rounds();
#ifdef WITH_CUDA
    return cuCtxGetCurrent(&current) || current != own;
#endif
}
