/* XCC_REPORT. */
#ifndef XCC_REPORT_H
#define XCC_REPORT_H

#include "settings.h"

/* Writes what the settings ask for, unless this process is a fork. */
INTERNAL void report_write(const struct settings *settings);

#endif
