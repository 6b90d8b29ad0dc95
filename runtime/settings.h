/* The XCC_ variables, read once. */
#ifndef XCC_SETTINGS_H
#define XCC_SETTINGS_H

#include "base.h"

enum workers_setting { WORKERS_AUTO, WORKERS_NONE, WORKERS_CPU };
enum check_setting { CHECK_OFF, CHECK_SHUFFLE, CHECK_VERIFY };
enum report_setting { REPORT_OFF, REPORT_SUMMARY, REPORT_FILE };

enum { PATH_ROOM = 4096 };

struct settings {
    enum workers_setting workers;
    enum check_setting check;
    enum report_setting report;
    int threads;  /* 0: as many as the system allows */
    int isa_cap;  /* enum xcc_isa */
    long process; /* the one that read them, as against its forks */
    char report_path[PATH_ROOM];
};

/* Null while another thread, or code that a signal interrupted, is reading them. */
INTERNAL const struct settings *settings_get(void);

#endif
