#include "record.h"

#include <string.h>

#include "fleet.h"
#include "store.h"

bool reader_open(struct reader *reader, const char *kind, uint64_t key)
{
    *reader = (struct reader){.block = memory_borrow(STORE_ROOM)};
    if (reader->block.start && store_get(kind, key, reader->block.start, STORE_ROOM) > 0)
        return true;
    memory_return(&reader->block);
    return false;
}

bool reader_next_line(struct reader *reader)
{
    const char *end = reader->at ? strchr(reader->at, '\n') : NULL;
    if (reader->at && (!end || !end[1])) {
        memory_return(&reader->block);
        return false;
    }
    reader->at = end ? end + 1 : reader->block.start;
    return true;
}

static size_t word_length(const struct reader *reader)
{
    return strcspn(reader->at, " \n");
}

static const char *take_word(struct reader *reader)
{
    const char *word = reader->at;
    reader->at += word_length(reader);
    reader->at += *reader->at == ' ';
    return word;
}

bool reader_at_line_end(const struct reader *reader)
{
    return word_length(reader) == 0;
}

bool read_keyword(struct reader *reader, const char *keyword)
{
    return text_equals(reader->at, word_length(reader), keyword) && take_word(reader);
}

int64_t read_number(struct reader *reader, int64_t least, int64_t most)
{
    size_t length = word_length(reader);
    return clamp64(text_to_number(take_word(reader), length), least, most);
}

bool read_string(struct reader *reader, char *string, size_t room)
{
    struct text text = text_in(string, room);
    size_t length = word_length(reader);
    text_add_bytes(&text, take_word(reader), length);
    return !text.failed;
}

bool read_identity(struct reader *reader, uint64_t identity)
{
    char digits[24];
    struct text text = text_in(digits, sizeof digits);
    text_add_key(&text, identity);
    return read_keyword(reader, digits);
}

crew_set read_crew(struct reader *reader)
{
    crew_set crew = 0;
    for (const char *name = take_word(reader);; name++) {
        size_t length = strcspn(name, ", \n");
        struct worker_name device;
        if (text_equals(name, length, cpu_worker()->name))
            crew |= CPU_CREW;
        else if (worker_name_read(&device, name, length) && fleet_worker(device) != CPU_WORKER)
            crew |= crew_of(fleet_worker(device));
        else
            return 0;
        name += length;
        if (*name != ',')
            return crew;
    }
}

bool writer_open(struct writer *writer)
{
    writer->block = memory_borrow(STORE_ROOM);
    if (writer->block.start)
        writer->text = text_in(writer->block.start, STORE_ROOM);
    return writer->block.start;
}

void writer_store(struct writer *writer, const char *kind, uint64_t key)
{
    text_add(&writer->text, "\n");
    if (!writer->text.failed)
        store_put(kind, key, writer->text.data, (int64_t)writer->text.length);
    memory_return(&writer->block);
}

void write_origin(struct text *text, uint64_t identity, const char *file, int line, int column)
{
    text_add(text, "code ");
    text_add_key(text, identity);
    WRITE_NUMBERS(text, line, column);
    text_add(text, " ");
    text_add_printable(text, file, file ? strlen(file) : 0);
    text_add_field(text, "\nthreads ", cpu_worker()->width());
}

void write_numbers(struct text *text, const int64_t *numbers, int count)
{
    for (int k = 0; k < count; k++)
        text_add_field(text, " ", clamp64(numbers[k], 0, LARGEST_RECORDED));
}

void write_crew(struct text *text, crew_set crew)
{
    text_add(text, " ");
    fleet_add_crew(text, crew);
}
