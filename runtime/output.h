/* A JSON file that a program leaves at its end: an object whose last member is a list. */
#ifndef XCC_OUTPUT_H
#define XCC_OUTPUT_H

#include "text.h"

struct output {
    const char *variable;                       /* that asks for it */
    const char *before_process, *after_process; /* the opening, around the name of the process */
    void (*add_items)(struct text *text, bool follows);
};

/* Does nothing in a fork. A failure gets a line on stderr. */
INTERNAL void output_write(const struct output *output, const char *path);

#endif
