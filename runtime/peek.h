/* Copies the program's memory where it may not exist. */
#ifndef XCC_PEEK_H
#define XCC_PEEK_H

#include "layout.h"

/* Copies `bytes` to their places in `image`, but for pages that cannot be read, which it lists in `holes`.
 * False if the program might read a page that this cannot. */
INTERNAL bool peek_bytes(const struct byte_set *bytes, const struct layout *layout, char *image,
                         struct byte_set *holes);

#endif
