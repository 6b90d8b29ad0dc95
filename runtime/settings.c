#include "settings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "text.h"

/* Null if unset or empty, or if the program has privileges that its user lacks. */
static const char *variable(const char *name)
{
    const char *value = getauxval(AT_SECURE) ? NULL : getenv(name);
    return value && *value ? value : NULL;
}

static void complain(const char *name, const char *value, size_t length, const char *problem)
{
    enum { SHOWN = 60 };
    char line[256];
    struct text text = text_for_file(line, sizeof line, STDERR_FILENO);
    text_add(&text, "xcc: ");
    text_add(&text, name);
    text_add(&text, ": '");
    text_add_printable(&text, value, length < SHOWN ? length : SHOWN);
    text_add(&text, length > SHOWN ? "...' " : "' ");
    text_add(&text, problem);
    text_add(&text, "\n");
    text_flush(&text);
}

/* The position of the variable's value among three words, else `otherwise`. */
static int read_word(const char *name, const char *const words[3], int otherwise, const char *problem)
{
    const char *value = variable(name);
    if (!value)
        return otherwise;
    for (int i = 0; i < 3; i++) {
        if (strcmp(value, words[i]) == 0)
            return i;
    }
    complain(name, value, strlen(value), problem);
    return otherwise;
}

static int read_threads(void)
{
    const char *value = variable("XCC_THREADS");
    if (!value)
        return 0;
    int64_t threads = text_to_number(value, strlen(value));
    if (threads >= 1 && threads <= MAX_THREADS)
        return (int)threads;
    _Static_assert(MAX_THREADS == 256, "the message names the limit");
    complain("XCC_THREADS", value, strlen(value), "is not a number from 1 to 256; using the default");
    return 0;
}

/* Whether the name is a kind of worker, with or without a device's number, as in "vulkan:1". */
static bool names_a_worker(const char *name, size_t length)
{
    static const char *const kinds[] = {"cpu", "cuda", "vulkan", "webgpu", "metal", "remote"};
    size_t kind = strcspn(name, ":,");
    if (kind < length && text_to_number(name + kind + 1, length - kind - 1) < 0)
        return false;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (text_equals(name, kind, kinds[i]))
            return true;
    }
    return false;
}

/* The name after this one in a list, or null. */
static const char *next_name(const char *name)
{
    const char *comma = strchr(name, ',');
    return comma ? comma + 1 : NULL;
}

static bool listed_earlier(const char *list, const char *name, size_t length)
{
    for (const char *other = list; other && other != name; other = next_name(other)) {
        if (strcspn(other, ",") == length && strncmp(other, name, length) == 0)
            return true;
    }
    return false;
}

static enum workers_setting read_workers(void)
{
    const char *list = variable("XCC_WORKERS");
    if (!list || strcmp(list, "auto") == 0)
        return WORKERS_AUTO;
    if (strcmp(list, "none") == 0)
        return WORKERS_NONE;

    bool cpu = false;
    bool any_known = false;
    for (const char *name = list; name; name = next_name(name))
        any_known |= names_a_worker(name, strcspn(name, ","));
    if (!any_known) {
        complain("XCC_WORKERS", list, strlen(list), "is not auto, none or a list of workers; using auto");
        return WORKERS_AUTO;
    }
    for (const char *name = list; name; name = next_name(name)) {
        size_t length = strcspn(name, ",");
        if (text_equals(name, length, "cpu") || text_equals(name, length, "cpu:0"))
            cpu = true;
        else if (!listed_earlier(list, name, length))
            complain("XCC_WORKERS", name, length, names_a_worker(name, length) ? "finds no device" : "is not a worker");
    }
    return cpu ? WORKERS_CPU : WORKERS_NONE;
}

/* The path is made absolute now, since the program may change its directory. */
static enum report_setting read_report(char path[PATH_ROOM])
{
    const char *value = variable("XCC_REPORT");
    if (!value || strcmp(value, "0") == 0)
        return REPORT_OFF;
    if (strcmp(value, "1") == 0)
        return REPORT_SUMMARY;
    struct text text = text_in(path, PATH_ROOM);
    if (value[0] != '/' && syscall(SYS_getcwd, path, (long)PATH_ROOM) > 0) {
        text.length = strlen(path);
        text_add(&text, "/");
    }
    text_add(&text, value);
    if (!text.failed)
        return REPORT_FILE;
    complain("XCC_REPORT", value, strlen(value), "is too long a path; writing no report");
    return REPORT_OFF;
}

__attribute__((noinline)) static void read_settings(struct settings *settings)
{
    static const char *const checks[] = {"none", "shuffle", "verify"};
    static const char *const isas[] = {"base", "avx2", "avx512"};
    settings->workers = read_workers();
    settings->threads = read_threads();
    settings->check = read_word("XCC_CHECK", checks, CHECK_OFF, "is not none, shuffle or verify; checking nothing");
    settings->isa_cap = read_word("XCC_ISA", isas, XCC_ISA_AVX512, "is not base, avx2 or avx512; using the best");
    settings->report = read_report(settings->report_path);
    settings->process = syscall(SYS_getpid);
}

const struct settings *settings_get(void)
{
    enum { UNREAD, READING, READ };
    static struct settings settings;
    static _Atomic int progress;

    int seen = atomic_load_explicit(&progress, memory_order_acquire);
    if (seen == UNREAD && atomic_compare_exchange_strong(&progress, &seen, READING)) {
        read_settings(&settings);
        atomic_store(&progress, READ);
        return &settings;
    }
    return seen == READ ? &settings : NULL;
}
