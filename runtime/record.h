/* Reads and writes the store's records. A record is lines of words, and the first word says what the line is. A
 * reader skips lines that it does not know, and any value that it gets may be nonsense. */
#ifndef XCC_RECORD_H
#define XCC_RECORD_H

#include "crew.h"
#include "memory.h"
#include "text.h"

/* Far above any true value, and far enough from overflow to add a few. */
#define LARGEST_RECORDED (INT64_C(1) << 58)

struct reader {
    struct block block;
    const char *at; /* null before the first line */
};

/* A true result obliges the caller to take lines until there are none. */
INTERNAL bool reader_open(struct reader *reader, const char *kind, uint64_t key);
INTERNAL bool reader_next_line(struct reader *reader);

/* Each takes the line's next word. The first does so only if it is that word. */
INTERNAL bool read_keyword(struct reader *reader, const char *keyword);
INTERNAL int64_t read_number(struct reader *reader, int64_t least, int64_t most); /* brought within those */
INTERNAL crew_set read_crew(struct reader *reader);                               /* 0 if it is none */
INTERNAL bool read_identity(struct reader *reader, uint64_t identity);            /* whether it is that one */

/* Copies the next word, if it fits. */
INTERNAL bool read_string(struct reader *reader, char *string, size_t room);

INTERNAL bool reader_at_line_end(const struct reader *reader);

struct writer {
    struct block block;
    struct text text;
};

/* A true result must be followed by writer_store. */
INTERNAL bool writer_open(struct writer *writer);
INTERNAL void writer_store(struct writer *writer, const char *kind, uint64_t key);

/* The first lines of a record about a loop or a stay, which are for `xcc settings`. */
INTERNAL void write_origin(struct text *text, uint64_t identity, const char *file, int line, int column);

/* Each of these adds a space first. */
INTERNAL void write_numbers(struct text *text, const int64_t *numbers, int count);
INTERNAL void write_crew(struct text *text, crew_set crew);

#define WRITE_NUMBERS(text, ...)                                                                                       \
    write_numbers(text, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* The key of what is known about some code on some hardware. */
static inline uint64_t record_key(uint64_t identity, uint64_t hardware)
{
    return hash_bytes(hardware, &identity, sizeof identity);
}

#endif
