/* Finds wgpu-native: where a variable says, else in the wheel that xcc has, else on the library path. */
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "system.h"
#include "webgpu_api.h"

/* The library of the `wgpu` wheel that was beside xcc at the link. */
#ifndef XCC_WGPU_WHEEL
#define XCC_WGPU_WHEEL ""
#endif

/* A program may be copied to a machine where the path that it holds is another user's to fill. */
static bool wg_only_we_can_replace(const char *path)
{
    char prefix[sizeof XCC_WGPU_WHEEL] = "";
    for (size_t length = 1; path[length - 1]; length++) {
        prefix[length - 1] = path[length - 1];
        if (path[length] && path[length] != '/')
            continue;
        struct stat status;
        if (lstat(prefix, &status) || (status.st_uid != 0 && status.st_uid != geteuid()))
            return false;
        bool sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
        bool shared = (status.st_mode & S_IWOTH) || ((status.st_mode & S_IWGRP) && status.st_gid != getegid());
        if (shared && !sticky)
            return false;
    }
    return path[0] == '/';
}

static enum fault wg_load(const char *name, struct wg_functions *functions)
{
    void *library = sys_library(name);
    if (!library)
        return FAULT_NO_DRIVER;
    uint32_t (*version)(void) = (uint32_t (*)(void))sys_symbol(library, "wgpuGetVersion");
    if (!version || version() < WG_FIRST_VERSION || version() > WG_LAST_VERSION)
        return FAULT_OLD_DRIVER;
    bool whole = true;
#define WG_LOOK_UP(result, name, ...)                                                                                  \
    functions->name = (result (*)(__VA_ARGS__))sys_symbol(library, "wgpu" #name);                                      \
    whole &= functions->name != NULL;
    WG_FUNCTIONS(WG_LOOK_UP)
    return whole ? FAULT_NONE : FAULT_OLD_DRIVER;
}

/* A set-user-ID program takes only what the system's loader finds. */
enum fault wg_find_library(struct wg_functions *functions)
{
    bool privileged = getauxval(AT_SECURE);
    const char *named = privileged ? NULL : getenv("XCC_WEBGPU_LIBRARY");
    if (named && *named)
        return wg_load(named, functions);
    enum fault wheel =
        privileged || !wg_only_we_can_replace(XCC_WGPU_WHEEL) ? FAULT_NO_DRIVER : wg_load(XCC_WGPU_WHEEL, functions);
    if (!wheel)
        return FAULT_NONE;
    enum fault system = wg_load("libwgpu_native.so", functions);
    return system == FAULT_NO_DRIVER ? wheel : system;
}
