/* The whole runtime as one translation unit, which is how programs get it: one object, in
 * which all but the entry points is static. */
#define _GNU_SOURCE
#define XCC_UNITY

#include "cpu.c"
#include "launch.c"
#include "libraries.c"
#include "loop.c"
#include "memory.c"
#include "overlap.c"
#include "policy.c"
#include "pool.c"
#include "report.c"
#include "settings.c"
#include "spans.c"
#include "system.c"
#include "text.c"
#include "trial.c"
#include "verify.c"
