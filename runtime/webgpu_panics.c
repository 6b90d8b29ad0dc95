/* When a device is lost or runs out of memory, wgpu-native may panic: it prints, and then ends the
 * process, and its API offers no way round that. But it does both through functions that it imports.
 * So its own table of imports is made to point here. For a thread that is inside one of our calls, the
 * message is dropped and the panic jumps back out. Every other call is passed on as it came. */
#include "webgpu_panics.h"

#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "system.h"

static pthread_key_t panic_exit; /* a thread's jmp_buf, while it is in a call */

static int64_t (*imported_write)(int file, const void *data, size_t bytes);
static int (*imported_raise)(void *exception);
static void (*imported_abort)(void);

static int64_t diverted_write(int file, const void *data, size_t bytes)
{
    return file == 2 && pthread_getspecific(panic_exit) ? (int64_t)bytes : imported_write(file, data, bytes);
}

static void leave_our_call(void)
{
    jmp_buf *way_out = pthread_getspecific(panic_exit);
    if (way_out)
        longjmp(*way_out, 1);
}

static int diverted_raise(void *exception)
{
    leave_our_call();
    return imported_raise(exception);
}

static void diverted_abort(void)
{
    leave_our_call();
    imported_abort();
}

bool panics_survive(void (*work)(void *), void *context)
{
    jmp_buf way_out;
    if (pthread_setspecific(panic_exit, way_out))
        return false;
    if (setjmp(way_out)) {
        pthread_setspecific(panic_exit, NULL);
        return false;
    }
    work(context);
    pthread_setspecific(panic_exit, NULL);
    return true;
}

/* A loaded object, as far as its imports go. */
struct importer {
    uintptr_t base;
    const ElfW(Sym) * symbols;
    const char *names;
    struct range relocations, sealed; /* the loader made the second read-only */
};

static bool object_holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    }
    return false;
}

static uintptr_t page_around(uintptr_t address)
{
    return address & -getauxval(AT_PAGESZ);
}

/* glibc has added the base to a dynamic section's addresses, and other loaders have not. */
static uintptr_t dynamic_value(const struct dl_phdr_info *object, const ElfW(Dyn) * entry, int64_t tag, bool is_address)
{
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    uintptr_t value = entry->d_tag == tag ? entry->d_un.d_val : 0;
    return is_address && value < object->dlpi_addr ? object->dlpi_addr + value : value;
}

/* Keeps what it pointed to in `*original`. */
static void divert_import(const struct importer *importer, const char *name, void *original, void (*diverted)(void))
{
    const ElfW(Rela) *end = (const void *)importer->relocations.high;
    for (const ElfW(Rela) *entry = (const void *)importer->relocations.low; entry < end; entry++) {
        if (strcmp(importer->names + importer->symbols[ELF64_R_SYM(entry->r_info)].st_name, name) != 0)
            continue;
        uintptr_t *slot = (uintptr_t *)(importer->base + entry->r_offset);
        void *page = (void *)page_around((uintptr_t)slot);
        bool sealed = ranges_meet(importer->sealed, range_of(slot, sizeof *slot));
        if (sealed && mprotect(page, 1, PROT_READ | PROT_WRITE))
            return;
        memcpy(original, slot, sizeof *slot);
        __atomic_store_n(slot, (uintptr_t)diverted, __ATOMIC_RELEASE);
        if (sealed)
            mprotect(page, 1, PROT_READ);
    }
}

static void divert_imports(const struct dl_phdr_info *object)
{
    static const int64_t tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    struct importer importer = {.base = object->dlpi_addr};
    const ElfW(Dyn) *dynamic = NULL;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = importer.base + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC)
            dynamic = (const void *)start;
        if (part->p_type == PT_GNU_RELRO)
            importer.sealed = (struct range){(int64_t)page_around(start), (int64_t)page_around(start + part->p_memsz)};
    }
    for (int i = 0; dynamic && i < 2; i++) {
        importer.symbols = (const void *)dynamic_value(object, dynamic, DT_SYMTAB, true);
        importer.names = (const char *)dynamic_value(object, dynamic, DT_STRTAB, true);
        importer.relocations = range_of((const void *)dynamic_value(object, dynamic, tables[i][0], true),
                                        dynamic_value(object, dynamic, tables[i][1], false));
        divert_import(&importer, "write", (void *)&imported_write, (void (*)(void))diverted_write);
        divert_import(&importer, "_Unwind_RaiseException", (void *)&imported_raise, (void (*)(void))diverted_raise);
        divert_import(&importer, "abort", (void *)&imported_abort, diverted_abort);
    }
}

struct diversion {
    uintptr_t function;
    const char *own_object;
};

/* The loader's lock is held here, so the runtimes of two libraries take turns. */
static int visit_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct diversion *diversion = context;
    if (object_holds(object, (uintptr_t)diverted_abort))
        diversion->own_object = object->dlpi_name;
    if (object_holds(object, diversion->function))
        divert_imports(object);
    return 0;
}

bool panics_divert(uintptr_t function)
{
    struct diversion diversion = {.function = function};
    if (pthread_key_create(&panic_exit, NULL))
        return false;
    dl_iterate_phdr(visit_object, &diversion);
    if (diversion.own_object && *diversion.own_object)
        sys_library(diversion.own_object); /* the library now points into it, so it must stay loaded */
    return imported_write && imported_abort;
}
