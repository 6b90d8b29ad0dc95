/* A record's first line is its seal, "xcc-settings VERSION HASH", where the hash covers its name and text. The
 * version is in the name too, so releases with different formats never touch each other's records. */
#include "store.h"

#include <string.h>

#include "text.h"

#define STORE_VERSION "1"
enum { NAME_ROOM = 48, SEAL_ROOM = 48 };

static void name_record(char name[NAME_ROOM], const char *kind, uint64_t key)
{
    struct text text = text_in(name, NAME_ROOM);
    text_add(&text, "v" STORE_VERSION "-");
    text_add(&text, kind);
    text_add(&text, "-");
    text_add_key(&text, key);
}

static int64_t make_seal(char seal[SEAL_ROOM], const char *name, const char *body, int64_t length)
{
    struct text text = text_in(seal, SEAL_ROOM);
    text_add(&text, "xcc-settings " STORE_VERSION " ");
    text_add_key(&text, hash_bytes(hash_text(HASH_START, name), body, (size_t)length));
    text_add(&text, "\n");
    return (int64_t)text.length;
}

int64_t store_get(const char *kind, uint64_t key, char *text, int64_t room)
{
    char name[NAME_ROOM];
    char seal[SEAL_ROOM];
    name_record(name, kind, key);
    int64_t sealed = make_seal(seal, name, "", 0);
    int64_t length = shelf_read(name, text, room - 1) - sealed;
    if (length < 0)
        return -1;
    make_seal(seal, name, text + sealed, length);
    if (memcmp(seal, text, (size_t)sealed) != 0)
        return -1;
    memmove(text, text + sealed, (size_t)length);
    text[length] = '\0';
    return length;
}

bool store_put(const char *kind, uint64_t key, const char *text, int64_t length)
{
    char name[NAME_ROOM];
    char seal[SEAL_ROOM];
    name_record(name, kind, key);
    return make_seal(seal, name, text, length) + length < STORE_ROOM && shelf_write(name, seal, text, length);
}

bool store_get_number(const char *kind, uint64_t key, int64_t *number)
{
    char text[SEAL_ROOM + 32];
    int64_t found = store_get(kind, key, text, sizeof text) > 0 ? text_to_number(text, strcspn(text, "\n")) : -1;
    if (found >= 0)
        *number = found;
    return found >= 0;
}

bool store_put_number(const char *kind, uint64_t key, int64_t number)
{
    char digits[32];
    struct text text = text_in(digits, sizeof digits);
    text_add_number(&text, number);
    text_add(&text, "\n");
    return store_put(kind, key, digits, (int64_t)text.length);
}
