/* A thread can neither begin nor end while another holds the loader's lock, as one does that runs a DLL's constructors
 * or destructors. So a join never waits for a thread's end, only for it to have left this library's code; and a thread
 * that cannot begin is given up. */
#include "../thread.h"

#include "../processor.h"
#include "win32.h"

/* How long a thread may take to begin before the loader's lock is taken to be in its way. */
enum { BEGIN_MILLISECONDS = 250 };

enum thread_stage { THREAD_NEW, THREAD_BEGUN, THREAD_LEAVING, THREAD_DISOWNED, THREAD_GIVEN_UP };

/* NtSetEvent, which gives 0 where SetEvent gives 1. */
typedef LONG WINAPI event_setter(HANDLE event, LONG *previous);

/* Freed by the thread if it finds itself disowned or given up, and otherwise by the owner. */
struct thread_record {
    void *(*function)(void *), *argument;
    struct fp_state fp;
    _Atomic uint32_t stage;
    HANDLE left, handle; /* an event, and the thread */
    event_setter *set_event;
};

static void free_record(struct thread_record *record)
{
    CloseHandle(record->left);
    if (record->handle)
        CloseHandle(record->handle);
    HeapFree(GetProcessHeap(), 0, record);
}

/* The last call is a jump, so the event is set only after the last instruction that a FreeLibrary could unmap.
 * Its result is the process's exit status if this thread outlasts a main thread that left by ExitThread. A jump needs
 * the same parameters, so there is a second, which Windows does not pass. */
static LONG WINAPI thread_main(HANDLE argument, LONG *unused) // NOLINT(readability-non-const-parameter)
{
    (void)unused;
    struct thread_record *record = argument;
    uint32_t stage = THREAD_NEW;
    atomic_compare_exchange_strong(&record->stage, &stage, THREAD_BEGUN);
    sys_wake_all(&record->stage);
    if (stage != THREAD_GIVEN_UP) {
        fp_set(record->fp);
        record->function(record->argument);
    }
    HANDLE left = record->left;
    event_setter *set_event = record->set_event;
    if (atomic_exchange(&record->stage, THREAD_LEAVING) == THREAD_BEGUN) __attribute__
        ((musttail)) return set_event(left, NULL);
    free_record(record);
    return 0;
}

/* Twice the main thread's, since a kernel may hold more private data than the original does. */
static size_t stack_bytes(void)
{
    enum { LEAST = 8 << 20, MOST = 256 << 20 };
    const IMAGE_DOS_HEADER *program = (const void *)GetModuleHandleW(NULL);
    const IMAGE_NT_HEADERS *headers = (const void *)((const char *)program + program->e_lfanew);
    return 2 * (size_t)clamp64((int64_t)headers->OptionalHeader.SizeOfStackReserve, LEAST, MOST);
}

/* A DLL must not be unloaded under a thread that has yet to begin in it. */
static void await_beginning(struct thread_record *record)
{
    static _Atomic bool stays_loaded;
    int64_t deadline = sys_now() + BEGIN_MILLISECONDS * MILLISECOND;
    while (runtime_is_in_dll() && !atomic_load(&stays_loaded) && atomic_load(&record->stage) == THREAD_NEW) {
        sys_wait_until(&record->stage, THREAD_NEW, deadline);
        if (sys_now() >= deadline) {
            sys_stay_loaded();
            atomic_store(&stays_loaded, true);
        }
    }
}

bool thread_start(struct thread *thread, void *(*function)(void *), void *argument)
{
    KEEP_LAST_ERROR();
    static void *_Atomic cache;
    win32_prepare_waits();
    struct thread_record *record = HeapAlloc(GetProcessHeap(), 0, sizeof *record);
    if (!record)
        return false;
    *record = (struct thread_record){function, argument, fp_get(), .left = CreateEventW(NULL, TRUE, FALSE, NULL)};
    record->set_event = (event_setter *)win32_function(&cache, L"ntdll.dll", "NtSetEvent");
    LPTHREAD_START_ROUTINE start = (LPTHREAD_START_ROUTINE)(any_function *)thread_main;
    if (record->left && record->set_event)
        record->handle = CreateThread(NULL, stack_bytes(), start, record, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!record->handle) {
        free_record(record);
        return false;
    }
    await_beginning(record);
    *thread = (struct thread){.record = record, .started = true};
    return true;
}

/* The second handle is for a thread that was killed. */
static bool await_leaving(struct thread_record *record, DWORD milliseconds)
{
    return WaitForMultipleObjects(2, (HANDLE[]){record->left, record->handle}, FALSE, milliseconds) != WAIT_TIMEOUT;
}

void thread_join(struct thread *thread)
{
    if (!thread->started)
        return;
    KEEP_LAST_ERROR();
    struct thread_record *record = thread->record;
    thread->started = false;
    uint32_t stage = THREAD_NEW;
    if (!await_leaving(record, BEGIN_MILLISECONDS) &&
        atomic_compare_exchange_strong(&record->stage, &stage, THREAD_GIVEN_UP))
        return;
    await_leaving(record, INFINITE);
    free_record(record);
}

void thread_detach(struct thread *thread)
{
    if (atomic_exchange(&thread->record->stage, THREAD_DISOWNED) == THREAD_LEAVING)
        thread_join(thread);
    thread->started = false;
}

/* FlsFree calls a key's function too, for every thread that has a value. That must not look like their ending. */
static void (*_Atomic key_ending)(void *);

static void WINAPI call_key_ending(void *value)
{
    void (*ending)(void *) = atomic_load(&key_ending);
    if (ending && value)
        ending(value);
}

bool thread_key_create(struct thread_key *key, void (*ending)(void *))
{
    KEEP_LAST_ERROR();
    if (ending)
        atomic_store(&key_ending, ending);
    *key = (struct thread_key){.index = FlsAlloc(ending ? call_key_ending : NULL), .has_ending = ending};
    return key->index != FLS_OUT_OF_INDEXES;
}

void thread_key_delete(struct thread_key *key)
{
    KEEP_LAST_ERROR();
    if (key->has_ending)
        atomic_store(&key_ending, NULL);
    FlsFree(key->index);
}

void *thread_key_get(const struct thread_key *key)
{
    KEEP_LAST_ERROR();
    return FlsGetValue(key->index);
}

bool thread_key_set(const struct thread_key *key, void *value)
{
    KEEP_LAST_ERROR();
    return FlsSetValue(key->index, value);
}

bool thread_key_may_allocate(const struct thread_key *key)
{
    (void)key;
    return true;
}
