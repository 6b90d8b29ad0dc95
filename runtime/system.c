/* Raw system calls stand in for libc's wrappers, which are cancellation points, and whose
 * names (`read`, `open`) a C program is free to define for itself. */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "text.h"

int64_t sys_now(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

void *sys_map(int64_t bytes)
{
    void *start = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void sys_unmap(void *start, int64_t bytes)
{
    if (start)
        munmap(start, (size_t)bytes);
}

void sys_wait(_Atomic uint32_t *word, uint32_t expected)
{
    syscall(SYS_futex, word, (long)FUTEX_WAIT_PRIVATE, (long)expected, NULL, NULL, 0L);
}

void sys_wait_until(_Atomic uint32_t *word, uint32_t expected, int64_t deadline)
{
    struct timespec until = {deadline / (1000 * MILLISECOND), deadline % (1000 * MILLISECOND)};
    syscall(SYS_futex, word, (long)FUTEX_WAIT_BITSET_PRIVATE, (long)expected, deadline < INT64_MAX ? &until : NULL,
            NULL, (long)FUTEX_BITSET_MATCH_ANY);
}

void sys_wake_all(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, (long)FUTEX_WAKE_PRIVATE, (long)INT32_MAX, NULL, NULL, 0L);
}

void sys_wait_in_groups(_Atomic uint32_t *word, uint32_t expected, uint32_t groups)
{
    syscall(SYS_futex, word, (long)FUTEX_WAIT_BITSET_PRIVATE, (long)expected, NULL, NULL, (long)groups);
}

void sys_wake_groups(_Atomic uint32_t *word, uint32_t groups)
{
    syscall(SYS_futex, word, (long)FUTEX_WAKE_BITSET_PRIVATE, (long)INT32_MAX, NULL, NULL, (long)groups);
}

void sys_yield(void)
{
    syscall(SYS_sched_yield);
}

/* The kernel reads the word to compare it, and then wakes and moves no waiter. */
bool sys_readable(int64_t address)
{
    int64_t word = address & ~INT64_C(3);
    return syscall(SYS_futex, word, (long)FUTEX_CMP_REQUEUE_PRIVATE, 0L, 0L, word, 0L) >= 0 || errno == EAGAIN;
}

#ifdef __x86_64__
/* A handler's return address is the trampoline that libc registered with it. Above that the
 * kernel puts a context, which points to the floating-point registers a little further up.
 * What an earlier signal left in a dead variable looks the same, which only errs towards yes. */
__attribute__((no_sanitize("address", "thread"))) static bool handler_frame_on_stack(const struct sigaction *action)
{
    enum { DEPTH = 1 << 20, REGISTERS = 1 + offsetof(ucontext_t, uc_mcontext.fpregs) / sizeof(uintptr_t) };
    const volatile uintptr_t *word = __builtin_frame_address(0);
    for (size_t i = 1; i < DEPTH / sizeof *word; i++) {
        if ((uintptr_t)&word[i] % SYS_PAGE == 0 && !sys_readable((intptr_t)&word[i]))
            break;
        if (i >= REGISTERS && word[i - REGISTERS] == (uintptr_t)action->sa_restorer &&
            word[i] - (uintptr_t)&word[i] < SYS_PAGE)
            return true;
    }
    return false;
}
#else
static bool handler_frame_on_stack(const struct sigaction *action)
{
    (void)action;
    return true;
}
#endif

static bool is_handled(int number, struct sigaction *action)
{
    if (sigaction(number, NULL, action) != 0)
        return false;
    return (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) || action->sa_flags & SA_RESETHAND;
}

/* While its handler runs a signal is blocked, unless it was installed with SA_NODEFER. */
bool sys_maybe_in_signal_handler(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (is_handled(number, &action) && (sigismember(&blocked, number) == 1 || action.sa_flags & SA_NODEFER))
            return handler_frame_on_stack(&action);
    }
    return false;
}

bool sys_has_signal_handlers(void)
{
    struct sigaction action;
    for (int number = 1; number < NSIG; number++) {
        if (is_handled(number, &action))
            return true;
    }
    return false;
}

int sys_open(const char *path, int flags)
{
    return (int)syscall(SYS_openat, (long)AT_FDCWD, path, (long)(flags | O_CLOEXEC), 0666L);
}

int64_t sys_read(int file, char *data, int64_t room)
{
    for (;;) {
        long bytes = syscall(SYS_read, (long)file, data, room);
        if (bytes >= 0 || errno != EINTR)
            return bytes;
    }
}

bool sys_write(int file, const char *data, int64_t bytes)
{
    for (int64_t done = 0; done < bytes;) {
        long written = syscall(SYS_write, (long)file, data + done, bytes - done);
        if (written == 0 || (written < 0 && errno != EINTR))
            return false;
        done += max64(written, 0);
    }
    return true;
}

void sys_close(int file)
{
    syscall(SYS_close, (long)file);
}

bool sys_read_text(const char *path, char *text, int64_t room)
{
    int file = sys_open(path, O_RDONLY);
    if (file < 0)
        return false;
    int64_t bytes = sys_read(file, text, room - 1);
    sys_close(file);
    text[max64(bytes, 0)] = '\0';
    return bytes > 0;
}

/* Word `index` of the file `name` in `folder` as a number; not positive for "max", -1 or no file. */
static int64_t cgroup_number(struct text folder, const char *name, int index)
{
    char contents[64];
    text_add(&folder, name);
    if (folder.failed || !sys_read_text(folder.data, contents, sizeof contents))
        return 0;
    const char *word = index == 0 ? contents : contents + strcspn(contents, " ");
    word += *word == ' ';
    return text_to_number(word, strcspn(word, " \n"));
}

/* A quota binds every group below it. In a container, only the root of the path may exist. */
static int64_t hierarchy_cpus(const char *mount, bool unified, const char *group, size_t length)
{
    int64_t cpus = INT64_MAX;
    for (size_t end = 0; end <= length; end++) {
        if (end < length && group[end] != '/')
            continue;
        char path[512];
        struct text folder = text_in(path, sizeof path);
        text_add(&folder, mount);
        text_add(&folder, unified ? "" : "/cpu");
        text_add_bytes(&folder, group, end);
        int64_t quota = cgroup_number(folder, unified ? "/cpu.max" : "/cpu.cfs_quota_us", 0);
        if (quota <= 0)
            continue;
        int64_t period =
            unified ? cgroup_number(folder, "/cpu.max", 1) : cgroup_number(folder, "/cpu.cfs_period_us", 0);
        if (period > 0)
            cpus = min64(cpus, divide_up(quota, period));
    }
    return cpus;
}

/* Whether a list such as "cpu,cpuacct:" names the CPU controller. */
static bool lists_cpu(const char *name)
{
    for (;; name++) {
        size_t length = strcspn(name, ",:");
        if (text_equals(name, length, "cpu"))
            return true;
        name += length;
        if (*name != ',')
            return false;
    }
}

/* Each line is "number:controllers:path". Version 2 lists no controllers. */
int64_t sys_cgroup_cpus(const char *membership, const char *mount)
{
    int64_t cpus = INT64_MAX;
    for (const char *line = membership; *line;) {
        const char *end = line + strcspn(line, "\n");
        const char *controllers = strchr(line, ':');
        const char *group = controllers ? strchr(controllers + 1, ':') : NULL;
        if (group && group < end) {
            bool unified = group == controllers + 1;
            if (unified || lists_cpu(controllers + 1))
                cpus = min64(cpus, hierarchy_cpus(mount, unified, group + 1, (size_t)(end - group - 1)));
        }
        line = end + (*end == '\n');
    }
    return cpus;
}

int sys_cpu_count(void)
{
    uint64_t mask[128] = {0};
    syscall(SYS_sched_getaffinity, 0L, sizeof mask, mask);
    int64_t cpus = 0;
    for (size_t i = 0; i < sizeof mask / sizeof *mask; i++)
        cpus += __builtin_popcountll(mask[i]);

    char membership[2048];
    if (cpus > 1 && sys_read_text("/proc/self/cgroup", membership, sizeof membership))
        cpus = min64(cpus, sys_cgroup_cpus(membership, "/sys/fs/cgroup"));
    return (int)clamp64(cpus, 1, MAX_THREADS);
}
