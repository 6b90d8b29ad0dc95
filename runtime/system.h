/* What the runtime asks of Linux. Everything here is safe in a signal handler, is no
 * cancellation point, and may change errno. */
#ifndef XCC_SYSTEM_H
#define XCC_SYSTEM_H

#include "base.h"

/* Nanoseconds on a clock that never goes back. */
INTERNAL int64_t sys_now(void);

/* Zeroed pages, or null. */
INTERNAL void *sys_map(int64_t bytes);
INTERNAL void sys_unmap(void *start, int64_t bytes);

/* Sleeps if the word holds `expected`. May return early. */
INTERNAL void sys_wait(_Atomic uint32_t *word, uint32_t expected);
INTERNAL void sys_wait_until(_Atomic uint32_t *word, uint32_t expected, int64_t deadline); /* on sys_now's clock */
INTERNAL void sys_wake_all(_Atomic uint32_t *word);

/* Likewise, but a sleeper is woken only by a mask of groups that meets its own. */
INTERNAL void sys_wait_in_groups(_Atomic uint32_t *word, uint32_t expected, uint32_t groups);
INTERNAL void sys_wake_groups(_Atomic uint32_t *word, uint32_t groups);

INTERNAL void sys_yield(void);

/* Readability is the same throughout an aligned block of this many bytes. */
enum { SYS_PAGE = 4096 };
INTERNAL bool sys_readable(int64_t address);

/* Errs towards yes. Costs tens of microseconds. */
INTERNAL bool sys_maybe_in_signal_handler(void);
INTERNAL bool sys_has_signal_handlers(void);

/* Files. Failure is a negative number or false. */
INTERNAL int sys_open(const char *path, int flags);
INTERNAL int64_t sys_read(int file, char *data, int64_t room);
INTERNAL bool sys_write(int file, const char *data, int64_t bytes);
INTERNAL void sys_close(int file);

/* The start of a file, with a terminating zero. */
INTERNAL bool sys_read_text(const char *path, char *text, int64_t room);

/* Shared libraries, which stay loaded. Null if there is none, and always in a static program.
 * Unlike the rest, these two call malloc. */
INTERNAL void *sys_library(const char *name);
INTERNAL void *sys_symbol(void *library, const char *name);

/* How many threads the affinity mask and the cgroup quota allow: at least 1. */
INTERNAL int sys_cpu_count(void);

/* The quota in whole CPUs, rounded up, given the text of /proc/self/cgroup and where the
 * hierarchies are mounted. INT64_MAX if there is none. */
INTERNAL int64_t sys_cgroup_cpus(const char *membership, const char *mount);

#endif
