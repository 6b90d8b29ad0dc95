/* The report is written beside its path and then renamed, so it appears whole or not at all.
 *
 * Each shared library has its own copy of the runtime, and the copies share no symbol. They
 * meet in the file instead: its first line names the process, and a copy that finds its own
 * process there keeps the loops that are listed. */
#include "report.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loop.h"
#include "system.h"
#include "text.h"

static const char report_ending[] = "\n]}\n";

static int64_t total_tiles(const struct loop_state *state)
{
    int64_t tiles = 0;
    for (int64_t i = 0; i < state->loop->info->kernel_count; i++)
        tiles += LOAD_RELAXED(state->tile_counts[i]);
    return tiles;
}

static void add_field(struct text *text, const char *before, int64_t number)
{
    text_add(text, before);
    text_add_number(text, number);
}

static void add_summary(struct text *text, const struct loop_state *state)
{
    text_add(text, "xcc: ");
    text_add_location(text, state->loop->info);
    add_field(text, ": parallel runs ", LOAD_RELAXED(state->counters[PARALLEL_RUNS]));
    add_field(text, " (on several threads ", LOAD_RELAXED(state->counters[THREADED_RUNS]));
    add_field(text, "), tiles ", total_tiles(state));
    text_add(text, ", seconds ");
    text_add_seconds(text, LOAD_RELAXED(state->counters[NANOSECONDS]));
    add_field(text, ", declined ", LOAD_RELAXED(state->counters[DECLINED_RUNS]));
    add_field(text, " (guard failures ", LOAD_RELAXED(state->counters[GUARD_FAILURES]));
    text_add(text, ")\n");
}

static void add_kernels(struct text *text, const struct loop_state *state)
{
    static const char *const isas[] = {"base", "avx2", "avx512"};
    const struct xcc_loop_info *info = state->loop->info;
    const char *separator = "";
    for (int64_t i = 0; i < info->kernel_count; i++) {
        const struct xcc_kernel *kernel = &info->kernels[i];
        if (!LOAD_RELAXED(state->tile_counts[i]))
            continue;
        text_add(text, separator);
        text_add(text, "{\"name\": ");
        text_add_json(text, kernel->name);
        add_field(text, ", \"form\": ", kernel->form);
        text_add(text, ", \"isa\": ");
        text_add_json(text, isas[kernel->isa]);
        add_field(text, ", \"tiles\": ", LOAD_RELAXED(state->tile_counts[i]));
        text_add(text, "}");
        separator = ", ";
    }
}

static void add_loop(struct text *text, const struct loop_state *state)
{
    const struct xcc_loop_info *info = state->loop->info;
    text_add(text, "{\"file\": ");
    text_add_json(text, info->file);
    add_field(text, ", \"line\": ", info->line);
    add_field(text, ", \"column\": ", info->column);
    text_add(text, ", \"function\": ");
    text_add_json(text, info->function);
    add_field(text, ", \"parallel_runs\": ", LOAD_RELAXED(state->counters[PARALLEL_RUNS]));
    add_field(text, ", \"threaded_runs\": ", LOAD_RELAXED(state->counters[THREADED_RUNS]));
    add_field(text, ", \"verified_runs\": ", LOAD_RELAXED(state->counters[VERIFIED_RUNS]));
    add_field(text, ", \"declined_runs\": ", LOAD_RELAXED(state->counters[DECLINED_RUNS]));
    add_field(text, ", \"guard_failures\": ", LOAD_RELAXED(state->counters[GUARD_FAILURES]));
    add_field(text, ", \"least_gate\": ", __atomic_load_n(&state->loop->least_gate, __ATOMIC_RELAXED));
    text_add(text, ", \"seconds\": ");
    text_add_seconds(text, LOAD_RELAXED(state->counters[NANOSECONDS]));
    text_add(text, ", \"tiles\": {");
    if (total_tiles(state)) {
        text_add_json(text, cpu_worker()->name);
        add_field(text, ": ", total_tiles(state));
    }
    text_add(text, "}, \"kernels\": [");
    add_kernels(text, state);
    text_add(text, "]}");
}

/* Numbers of processes are reused, but not together with their start times: field 22 of
 * /proc/self/stat, where field 2 is a name in parentheses that may hold anything. */
static void add_opening(struct text *text, long process)
{
    char status[512];
    const char *field = sys_read_text("/proc/self/stat", status, sizeof status) ? strrchr(status, ')') : NULL;
    for (int number = 2; field && number < 22; number++)
        field = strchr(field + 1, ' ');
    add_field(text, "{\"version\": 1, \"process\": \"", process);
    add_field(text, "@", field ? text_to_number(field + 1, strcspn(field + 1, " ")) : sys_now());
    text_add(text, "\", \"loops\": [");
}

/* Copies the loops of a report that has this opening, and says whether there were any. */
static bool add_earlier_loops(struct text *text, const struct text *opening, const char *path, int64_t size)
{
    int64_t left = size - (int64_t)opening->length - (int64_t)strlen(report_ending);
    int file = left > 0 ? sys_open(path, O_RDONLY) : -1;
    if (file < 0)
        return false;
    char chunk[512];
    int64_t bytes = sys_read(file, chunk, (int64_t)opening->length);
    bool ours = bytes > 0 && text_equals(chunk, (size_t)bytes, opening->data);
    for (; ours && left > 0 && !text->failed; left -= bytes) {
        bytes = sys_read(file, chunk, min64(left, sizeof chunk));
        text->failed |= bytes <= 0;
        text_add_bytes(text, chunk, (size_t)max64(bytes, 0));
    }
    sys_close(file);
    return ours;
}

static bool write_json(const struct settings *settings, const char *path, int flags, int64_t earlier_size)
{
    int file = sys_open(path, O_WRONLY | O_CREAT | flags);
    if (file < 0)
        return false;
    char first_line[128];
    struct text opening = text_in(first_line, sizeof first_line);
    add_opening(&opening, settings->process);

    char buffer[2048];
    struct text text = text_for_file(buffer, sizeof buffer, file);
    text_add(&text, opening.data);
    bool any = add_earlier_loops(&text, &opening, settings->report_path, earlier_size);
    for (const struct loop_state *state = loop_latest(); state; state = state->earlier) {
        text_add(&text, any ? ",\n" : "\n");
        add_loop(&text, state);
        any = true;
    }
    text_add(&text, report_ending);
    bool whole = text_flush(&text);
    sys_close(file);
    return whole;
}

static bool write_file(const struct settings *settings)
{
    const char *path = settings->report_path;
    struct stat status = {0};
    bool exists = syscall(SYS_newfstatat, (long)AT_FDCWD, path, &status, (long)AT_SYMLINK_NOFOLLOW) == 0;

    /* Renaming would replace a link, a pipe or /dev/stderr itself. */
    if (exists && !S_ISREG(status.st_mode)) {
        bool stream = strncmp(path, "/dev/", strlen("/dev/")) == 0;
        return write_json(settings, path, stream ? O_APPEND : O_TRUNC, 0);
    }

    char name[PATH_ROOM + 32];
    struct text draft = text_in(name, sizeof name);
    text_add(&draft, path);
    add_field(&draft, ".", sys_now());
    if (write_json(settings, name, O_EXCL, status.st_size) &&
        syscall(SYS_renameat, (long)AT_FDCWD, name, (long)AT_FDCWD, path) == 0)
        return true;
    syscall(SYS_unlinkat, (long)AT_FDCWD, name, 0L);
    return false;
}

void report_write(const struct settings *settings)
{
    if (settings->report == REPORT_OFF || settings->process != syscall(SYS_getpid))
        return;
    char buffer[512];
    struct text message = text_for_file(buffer, sizeof buffer, STDERR_FILENO);
    if (settings->report == REPORT_SUMMARY) {
        for (const struct loop_state *state = loop_latest(); state; state = state->earlier)
            add_summary(&message, state);
        text_add(&message, loop_latest() ? "" : "xcc: no loop was launched\n");
    } else if (!write_file(settings)) {
        text_add(&message, "xcc: XCC_REPORT: cannot write '");
        text_add_printable(&message, settings->report_path, strlen(settings->report_path));
        text_add(&message, "'\n");
    }
    text_flush(&message);
}
