/* The store's values as files in one folder. Each is written as a draft and then renamed, so writers need no lock,
 * and one that is killed leaves only a draft, which a later one sweeps away. Nothing is synced: after a crash the
 * seal shows what was lost. */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "memory.h"
#include "settings.h"
#include "store.h"
#include "system.h"

enum { DRAFT_SECONDS = 60 };

static int open_in(int folder, const char *name, int flags)
{
    /* Without O_NONBLOCK, a pipe in a record's place would block for good. */
    return (int)syscall(SYS_openat, (long)folder, name, (long)(flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), 0666L);
}

static bool status_of(int folder, const char *name, struct stat *status)
{
    return syscall(SYS_newfstatat, (long)folder, name, status, (long)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) == 0;
}

static int open_shelf(void)
{
    return open_in(AT_FDCWD, settings_get()->store_path, O_RDONLY | O_DIRECTORY);
}

int64_t shelf_read(const char *name, char *data, int64_t room)
{
    int folder = open_shelf();
    if (folder < 0)
        return -1;
    int file = open_in(folder, name, O_RDONLY);
    sys_close(folder);
    if (file < 0)
        return -1;
    struct stat status = {0};
    int64_t length = status_of(file, "", &status) && S_ISREG(status.st_mode) ? sys_read(file, data, room) : -1;
    sys_close(file);
    return length;
}

/* Under sudo, HOME may be another user's, who could never remove what was made there. */
static bool may_write_in(int folder)
{
    struct stat status = {0};
    return settings_get()->store_was_named || (status_of(folder, "", &status) && status.st_uid == geteuid());
}

/* Opens the shelf's folder, making each part of its path that is missing. */
static int make_shelf(void)
{
    const char *path = settings_get()->store_path;
    int folder = *path ? open_in(AT_FDCWD, "/", O_PATH) : -1;
    while (folder >= 0 && *(path += strspn(path, "/"))) {
        char part[256];
        struct text text = text_in(part, sizeof part);
        text_add_bytes(&text, path, strcspn(path, "/"));
        path += strcspn(path, "/");
        int inner = text.failed ? -1 : open_in(folder, part, O_PATH | O_DIRECTORY);
        if (inner < 0 && !text.failed && may_write_in(folder)) {
            syscall(SYS_mkdirat, (long)folder, part, 0700L);
            inner = open_in(folder, part, O_PATH | O_DIRECTORY);
        }
        sys_close(folder);
        folder = inner;
    }
    if (folder < 0)
        return -1;
    sys_close(folder);
    return open_shelf();
}

/* The folder may be one that the user has other things in, so only names such as "v1-cpu-0123456789abcdef" are
 * ours. The result is what follows that, as in a draft's name, or null. */
static const char *after_record_name(const char *name)
{
    size_t version = name[0] == 'v' ? strspn(name + 1, "0123456789") : 0;
    if (!version || name[1 + version] != '-')
        return NULL;
    const char *kind = name + version + 2;
    const char *key = kind + strspn(kind, "abcdefghijklmnopqrstuvwxyz");
    if (*key != '-' || strspn(key + 1, "0123456789abcdef") != 16 || text_equals(kind, (size_t)(key - kind), "pins"))
        return NULL;
    return key + 17;
}

struct tidying {
    int folder;
    bool dates;     /* find the oldest record, which takes a system call for each */
    int64_t cutoff; /* remove records that are no newer */
    int64_t records, oldest, newest;
};

static void tidy_file(struct tidying *tidying, const char *name)
{
    const char *rest = after_record_name(name);
    bool draft = rest && strncmp(rest, ".draft", strlen(".draft")) == 0;
    if (!rest || (*rest && !draft))
        return;
    struct stat status = {0};
    if ((draft || tidying->dates) && !status_of(tidying->folder, name, &status))
        return;
    int64_t date = capped_sum(capped_product(max64(status.st_mtim.tv_sec, 0), 1000000), status.st_mtim.tv_nsec / 1000);
    bool expired = draft ? status.st_mtim.tv_sec < time(NULL) - DRAFT_SECONDS
                         : tidying->dates && date <= tidying->cutoff && tidying->records > STORE_RECORDS * 7 / 8;
    if (expired) {
        tidying->records -= syscall(SYS_unlinkat, (long)tidying->folder, name, 0L) == 0 && !draft;
    } else if (!draft) {
        tidying->records += !tidying->dates;
        tidying->oldest = min64(tidying->oldest, date);
        tidying->newest = max64(tidying->newest, date);
    }
}

static void tidy_folder(struct tidying *tidying)
{
    struct entry { /* the kernel's linux_dirent64 */
        uint64_t inode;
        int64_t offset;
        unsigned short length;
        unsigned char type;
        char name[];
    };
    struct block block = memory_borrow(STORE_ROOM);
    tidying->oldest = INT64_MAX;
    syscall(SYS_lseek, (long)tidying->folder, 0L, (long)SEEK_SET);
    for (long bytes = 0;
         block.start && (bytes = syscall(SYS_getdents64, (long)tidying->folder, block.start, block.bytes)) > 0;) {
        for (long at = 0; at < bytes; at += ((struct entry *)(block.start + at))->length)
            tidy_file(tidying, ((struct entry *)(block.start + at))->name);
    }
    memory_return(&block);
}

/* When there are too many it makes room for an eighth more, so that it is seldom needed. Each pass takes the oldest
 * part of the span of dates, and a larger part than the pass before. */
static void keep_within_bounds(int folder)
{
    struct tidying tidying = {.folder = folder, .cutoff = -1};
    tidy_folder(&tidying);
    if (tidying.records <= STORE_RECORDS)
        return;
    tidying.dates = true;
    tidy_folder(&tidying);
    for (int64_t parts = 16; parts > 0 && tidying.records > STORE_RECORDS * 7 / 8; parts /= 2) {
        tidying.cutoff = tidying.oldest + (tidying.newest - tidying.oldest) / parts;
        tidy_folder(&tidying);
    }
}

/* Going past this limit would raise SIGXFSZ, which ends the program. */
static bool fits_file_limit(int64_t bytes)
{
    struct rlimit limit = {0};
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= (rlim_t)bytes;
}

static bool write_in(int folder, const char *name, const char *head, const char *body, int64_t body_length)
{
    char draft[128];
    struct text text = text_in(draft, sizeof draft);
    text_add(&text, name);
    text_add_field(&text, ".draft-", syscall(SYS_gettid));
    text_add_field(&text, "-", sys_now());
    int file = open_in(folder, draft, O_WRONLY | O_CREAT | O_EXCL);
    if (file < 0)
        return false;
    bool whole = sys_write(file, head, (int64_t)strlen(head)) && sys_write(file, body, body_length);
    sys_close(file);
    if (whole && syscall(SYS_renameat, (long)folder, draft, (long)folder, name) == 0)
        return true;
    syscall(SYS_unlinkat, (long)folder, draft, 0L);
    return false;
}

bool shelf_write(const char *name, const char *head, const char *body, int64_t body_length)
{
    static _Atomic int writes;
    if (!fits_file_limit((int64_t)strlen(head) + body_length))
        return false;
    int folder = open_shelf();
    if (folder < 0)
        folder = make_shelf();
    if (folder < 0)
        return false;
    bool written = may_write_in(folder) && write_in(folder, name, head, body, body_length);
    if (written && atomic_fetch_add(&writes, 1) % (STORE_RECORDS / 16) == 0)
        keep_within_bounds(folder);
    sys_close(folder);
    return written;
}
