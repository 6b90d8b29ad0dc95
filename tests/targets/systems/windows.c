/* Launches in circumstances that only Windows has. With -DLIBRARY it is the DLL that they load. */
#include "helpers.h"

#ifdef LIBRARY

__declspec(dllexport) void count_in_library(void)
{
    count_with_helper((struct counting){.count = 500});
}

/* It does not wait for a helper, so may return before any has done a thing. */
__declspec(dllexport) void count_briefly(void)
{
    CHECK(count((struct counting){.count = 16}));
}

__declspec(dllexport) bool count_in_library_with(int64_t work, void (*body)(const struct counting *, int64_t, bool))
{
    return count((struct counting){.count = 64, .work = work, .body = body});
}

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *reserved)
{
    (void)library, (void)reserved;
    if (getenv("COUNT_IN_DLLMAIN") && (reason == DLL_PROCESS_ATTACH || reason == DLL_PROCESS_DETACH))
        count_briefly();
    return TRUE;
}

#else

static void last_error_survives(void)
{
    static int visits[4000];
    for (int round = 0; round < 60; round++) {
        SetLastError(ERROR_BAD_LENGTH);
        count_on((struct counting){.count = LENGTH(visits), .work = INT64_C(1) << (10 + round % 24)}, visits);
        CHECK(GetLastError() == ERROR_BAD_LENGTH);
    }
}

static HMODULE load_and_call(const char *name)
{
    HMODULE library = LoadLibraryA(getenv("LIBRARY"));
    CHECK(library);
    ((void (*)(void))dlsym(library, name))();
    return library;
}

/* On a busy machine a thread may be so slow to begin that the library is kept. */
static void library_comes_and_goes(void)
{
    int unloads = 0;
    for (; unloads < 20; unloads++) {
        CHECK(FreeLibrary(load_and_call(unloads % 2 ? "count_in_library" : "count_briefly")));
        if (GetModuleHandleA(getenv("LIBRARY")))
            break;
        while (thread_count() > 1)
            Sleep(1);
    }
    printf("%d", unloads);
}

static void library_launches_under_the_loaders_lock(void)
{
    CHECK(putenv("COUNT_IN_DLLMAIN=1") == 0);
    CHECK(FreeLibrary(load_and_call("count_in_library")));
}

static void exit_with_library_loaded(void)
{
    load_and_call("count_in_library");
    count_with_helper((struct counting){.count = 500});
}

static DWORD WINAPI count_once(void *unused)
{
    (void)unused;
    CHECK(count((struct counting){.count = 16}));
    return 0;
}

/* The helpers end with their last caller, which may be before they have begun. */
static void callers_come_and_go(void)
{
    for (int round = 0; round < 4; round++) {
        CHECK(WaitForSingleObject(CreateThread(NULL, 0, count_once, NULL, 0, NULL), INFINITE) == WAIT_OBJECT_0);
        while (thread_count() > 1)
            Sleep(1);
    }
}

static void main_thread_exits(void)
{
    count_with_helper((struct counting){.count = 500});
    ExitThread(0);
}

static _Atomic HANDLE helper;

static void open_helper(const struct counting *loop, int64_t i, bool in_kernel)
{
    if (on_helper() && !helper)
        helper = OpenThread(SYNCHRONIZE | THREAD_QUERY_INFORMATION, FALSE, GetCurrentThreadId());
    meet_helper(loop, i, in_kernel);
}

static DWORD WINAPI count_and_open_helper(void *unused)
{
    (void)unused;
    count_with_helper((struct counting){.count = 500, .body = open_helper});
    return 0;
}

/* A process has the status of its last thread, which may be a helper. */
static void helpers_end_with_success(void)
{
    DWORD status = 1;
    CHECK(WaitForSingleObject(CreateThread(NULL, 0, count_and_open_helper, NULL, 0, NULL), INFINITE) == WAIT_OBJECT_0);
    CHECK(WaitForSingleObject(helper, INFINITE) == WAIT_OBJECT_0 && GetExitCodeThread(helper, &status) && status == 0);
}

static DWORD WINAPI count_for_ever(void *unused)
{
    (void)unused;
    for (;;)
        count((struct counting){.count = 3000, .body = meet_helper});
}

static void exit_during_other_launch(void)
{
    CHECK(CreateThread(NULL, 0, count_for_ever, NULL, 0, NULL));
    while (!helper_came)
        Sleep(1);
}

static void change_folder_and_exit(void)
{
    count_with_helper((struct counting){.count = 500});
    CHECK(SetCurrentDirectoryA("C:\\"));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(last_error_survives),
        SCENARIO(library_comes_and_goes),
        SCENARIO(library_launches_under_the_loaders_lock),
        SCENARIO(exit_with_library_loaded),
        SCENARIO(callers_come_and_go),
        SCENARIO(main_thread_exits),
        SCENARIO(helpers_end_with_success),
        SCENARIO(exit_during_other_launch),
        SCENARIO(change_folder_and_exit),
    };
    return run_scenario(scenarios, LENGTH(scenarios), argv[argc - 1]);
}

#endif
