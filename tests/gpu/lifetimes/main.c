/* Runs the time loop of steps.c in the circumstances that argv[1] names. */
#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../programs/check.h"

enum { N = 3000, STEPS = 40 };

typedef void stepper(float *a, float *b, int n, int steps);
stepper run_steps;

struct plate {
    float *a, *b;
};

static struct plate new_plate(void)
{
    return (struct plate){random_floats(N), random_floats(N)};
}

static void *advance(void *plate)
{
    run_steps(((struct plate *)plate)->a, ((struct plate *)plate)->b, N, STEPS);
    return NULL;
}

static void show_plate(struct plate plate)
{
    show("a", plate.a, N * sizeof *plate.a);
    show("b", plate.b, N * sizeof *plate.b);
    fflush(stdout);
}

static void once(void)
{
    struct plate plate = new_plate();
    advance(&plate);
    show_plate(plate);
}

static void overflow(void)
{
    struct plate plate = new_plate();
    plate.a[N / 2] = 1e34f;
    feclearexcept(FE_ALL_EXCEPT);
    advance(&plate);
    printf("overflow %d\n", fetestexcept(FE_OVERFLOW) != 0);
    show_plate(plate);
}

static void rounding(void)
{
    fesetround(FE_UPWARD);
    once();
}

static void threads(void)
{
    struct plate plates[3];
    pthread_t started[3];
    for (int i = 0; i < 3; i++) {
        plates[i] = new_plate();
        pthread_create(&started[i], NULL, advance, &plates[i]);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(started[i], NULL);
        show_plate(plates[i]);
    }
}

static void forks(void)
{
    once();
    if (fork() == 0) {
        once();
        exit(0);
    }
    int status = -1;
    wait(&status);
    printf("child %d\n", status);
    once();
}

static void at_exit(void)
{
    atexit(once);
    once();
}

static sigjmp_buf landing;

static void land(int number)
{
    siglongjmp(landing, number);
}

/* How far the first loop gets is a matter of chance, so it has nothing to show: zeros stay zeros. */
static void jumps(void)
{
    once();
    signal(SIGALRM, land);
    if (sigsetjmp(landing, 1) == 0) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 30000}, NULL);
        run_steps(fenced(N * sizeof(float)), fenced(N * sizeof(float)), N, 1 << 30);
    }
    once();
}

#ifdef LIBRARY
static void library(void)
{
    for (int round = 0; round < 2; round++) {
        void *opened = dlopen(LIBRARY, RTLD_NOW);
        struct plate plate = new_plate();
        ((stepper *)dlsym(opened, "run_steps"))(plate.a, plate.b, N, STEPS);
        dlclose(opened);
        show_plate(plate);
    }
}
#endif

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"once", once},   {"overflow", overflow}, {"rounding", rounding}, {"threads", threads},
        {"forks", forks}, {"at_exit", at_exit},   {"jumps", jumps},
#ifdef LIBRARY
        {"library", library},
#endif
    };
    for (size_t i = 0; argc > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
