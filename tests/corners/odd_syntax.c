/* flags: -std=gnu23 */
/* Unusual spellings around loops. */
#include "common.h"

#include <setjmp.h>
static jmp_buf jb;
inline long c99(long *a, long n) { long s = 0; for (long i = 0; i < n; i++) s += a[i] * i; return s; }
static long sq(long x) { return x * x; }
static long ng(long x) { return -x; }
void map(long *a, long n, long (*f)(long)) { for (long i = 0; i < n; i++) a[i] = f(a[i]); }
void fenv(double *d, long *a, long n) {
#pragma STDC FENV_ACCESS ON
    for (long i = 0; i < n; i++) a[i] += 1;
    for (long i = 0; i < n; i++) d[i] += 1;
}
__attribute__((optnone, noinline)) void slow(long *a, long n) { for (long i = 0; i < n; i++) a[i] += 2; }
__attribute__((ms_abi, noinline)) void win(long *a, long n) { for (long i = 0; i < n; i++) a[i] += 2; }
__attribute__((nodebug, noinline)) void nd(long *a, long n) { for (long i = 0; i < n; i++) a[i] += 2; }
__attribute__((pure, noinline)) long pu(long *a, long n) { long s = 0; for (long i = 0; i < n; i++) s += a[i]; return s; }
__attribute__((const, noinline)) long co(long n) { long s = 0; for (long i = 0; i < n; i++) s += i * i % 7; return s; }
int main(int argc, char **argv) {
    long n = 3000L * argc, *a = calloc(n, sizeof *a), s = 0, t = 0; double *d = calloc(n, 8);
    static void *to[] = {&&one, &&two};
    if (argc) for (long i = 0; i < n; i++) if (i & 1) a[i] = i; else a[i] = 2; else for (;;) ;
    switch (argc) case 1: default: for (long i = 0; i < n; i++) s += a[i];
    goto *to[argc & 1];
one: __attribute__((unused)) for (long i = 0; i < n; i++) t += a[i];
two: [[clang::code_align(32)]] for (long i = 0; i < ({ long m = 0; for (long j = 0; j < n; j++) m += 1; m; }) && i < 3; i++) { t ^= a[i]; done: }
    (void)({ for (long i = 0; i < n; i++) a[i] += 1'000; });
    t += sizeof(({ for (long i = 0; i < n; i++) a[i]++; 1; }));
    if (!setjmp(jb)) { for (long i = 0; i < n; i++) a[i] += 3; longjmp(jb, 1); }
#line 2147483647 "we\"ird\\*/ ??/.c"
    for (long i = 0; i < n; i++) s += a[i];
#line 0
#pragma unroll
    for (long i = 0; i < n; i++) a[i] += 3;
    asm goto("jmp %l0" :::: three);
    s = 0;
three:
    map(a, n, sq); map(a, n, ng); fenv(d, a, n); slow(a, n); win(a, n); nd(a, n);
    printf("%ld %ld %ld %ld %ld %lu\n", s, t, c99(a, n), pu(a, n), co(n), hash(a, n * 8));
    return 0;
}
