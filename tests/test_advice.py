"""Each kind of advice in the audit is given for some loop, and following it makes that loop parallel."""

import pytest

from tests.analysis import preprocess, to_llvm
from tests.support import audit
from xcc.audit.advice import ADVICE, advice_for
from xcc.driver.pipeline import translate
from xcc.ir.options import Options

HEAD = "int printf(const char *, ...); int rand(void); void *malloc(unsigned long);\n"
SIGNATURE = "void f(int *a, int *b, float *x, int n)"
EACH = "for (int i = 0; i < n; i++)"
MARK = "\n/*here*/ "
FOUR = "#define FOUR(x) x x x x\n"
SUM = f"float s = 0; {MARK}{EACH} s += x[i]; x[0] = s;"
FOR_ARM = ("-O2", "--target=aarch64-linux-gnu")
DOTS = f"{MARK}{EACH} {{ float s = 0; for (int k = 0; k < n; k++) s += x[k] * i; a[i] = s; }}"
SQUARES = f"{MARK}{EACH} a[i] = b[i] * b[i];"

# Before and after. Each is a function's body, after any text for the top of the file and a `|`, and any flags.
LOOPS = {
    "allow-reordering": (SUM, (SUM, "-fxcc-math=fast")),
    "remove-the-pragma": (
        f"{MARK}{EACH} {{ float s = 0;\n#pragma clang loop vectorize(enable)\n"
        "for (int k = 0; k < n; k++) s += x[k] * i; a[i] = s; }",
        f"{MARK}{EACH} {{ float s = 0; for (int k = 0; k < n; k++) s += x[k] * i; a[i] = s; }}",
    ),
    "fuse-alike": ((DOTS, *FOR_ARM), (DOTS, *FOR_ARM, "-ffp-contract=off")),
    "switch-on": ((SQUARES, "-O0"), (SQUARES, "-O0", "-fxcc")),
    "drop-the-flag": ((SQUARES, "-fno-xcc"), SQUARES),
    "plain-build": ((SQUARES, "-ftrapv"), SQUARES),
    "leave-it-to-xcc": ((f"\n#pragma omp simd{SQUARES}", "-fopenmp-simd"), (SQUARES, "-fopenmp-simd")),
    "read-a-copy": (f"{MARK}{EACH} a[i + 1] += a[i];", f"{MARK}{EACH} b[i + 1] = a[i + 1] + a[i];"),
    "own-place": (
        f"{MARK}{EACH} {{ a[i] = b[i]; a[i + 1] = i; }}",
        f"{MARK}{EACH} {{ a[2 * i] = b[i]; a[2 * i + 1] = i; }}",
    ),
    "copy-the-bound": (
        f"{MARK}{EACH} for (int k = 0; k < a[3]; k++) a[i * 64 + k % 64] = b[k];",
        f"int count = a[3]; {MARK}{EACH} for (int k = 0; k < count; k++) a[i * 64 + k % 64] = b[k];",
    ),
    "work-it-out-first": (
        f"int bit = 1; {MARK}{EACH} {{ a[i] = bit; bit *= 2; }}",
        f"{MARK}{EACH} a[i] = 1 << i;",
    ),
    "count-first": (
        f"{MARK}for (int i = 0; i * i < n; i++) a[i] = i;",
        f"int count = 0; while (count * count < n) count++; {MARK}for (int i = 0; i < count; i++) a[i] = i;",
    ),
    "count-alone": (
        f"int *c;|int *d = c; {MARK}{EACH} {{ a[b[i]]++; d[b[i] + n]++; }}",
        f"int *c;|int *d = c; {MARK}{EACH} a[b[i]]++;\n{EACH} d[b[i] + n]++;",
    ),
    "separate-indices": (f"{MARK}{EACH} a[a[i]] = i;", f"{MARK}{EACH} a[b[i]] = i;"),
    "go-to-the-end": (
        f"int at = n; {MARK}{EACH} if (b[i] == 7) {{ at = i; break; }} a[0] = at;",
        f"int at = n; {MARK}{EACH} {{ int here = b[i] == 7 ? i : n; at = here < at ? here : at; }} a[0] = at;",
    ),
    "enter-at-the-top": (
        f"int i = 0; if (n & 1) goto second; {MARK}for (; i < n; i += 2) {{ a[i] = 0; second: a[i + 1] = 1; }}",
        f"int i = 0; if (n & 1) a[1] = 1, i = 2; {MARK}for (; i < n; i += 2) {{ a[i] = 0; a[i + 1] = 1; }}",
    ),
    "print-afterwards": (
        f'{MARK}{EACH} printf("%d", b[i] * b[i]);',
        f'{SQUARES}\n{EACH} printf("%d", a[i]);',
    ),
    "draw-beforehand": (f"{MARK}{EACH} a[i] = rand() % n;", f"{EACH} b[i] = rand(); {MARK}{EACH} a[i] = b[i] % n;"),
    "read-beforehand": (
        f"int getchar(void);|{MARK}{EACH} a[i] = getchar() % n;",
        f"int getchar(void);|{EACH} b[i] = getchar(); {MARK}{EACH} a[i] = b[i] % n;",
    ),
    "free-afterwards": (
        f"void free(void *); int **rows;|int **r = rows; {MARK}{EACH} {{ a[i] = *r[i]; free(r[i]); }}",
        f"void free(void *); int **rows;|int **r = rows; {MARK}{EACH} a[i] = *r[i];\n{EACH} free(r[i]);",
    ),
    "grow-first": (
        f"void *realloc(void *, unsigned long);|{MARK}{EACH} {{ a = realloc(a, 4L * i + 4); a[i] = i; }}",
        f"void *realloc(void *, unsigned long);|a = realloc(a, 4L * n); {MARK}{EACH} a[i] = i;",
    ),
    "own-version": tuple(
        f"{top}|{MARK}{EACH} a[i] = !{name}(b + 8 * i, x, 32);"
        for name, top in {
            "memcmp": "int memcmp(const void *, const void *, unsigned long);",
            "differ": "static int differ(void *p, void *q, int size) { char *s = p, *t = q; int d = 0; "
            "for (int k = 0; k < size; k++) d += s[k] != t[k]; return d; }",
        }.items()
    ),
    "compare-characters": (
        f"unsigned short **__ctype_b_loc(void);|{MARK}{EACH} a[i] = (*__ctype_b_loc())[b[i]] & 2048;",
        f"{MARK}{EACH} a[i] = b[i] >= '0' && b[i] <= '9';",
    ),
    "make-it-static": tuple(
        f"{kind} int g(int v) {{ return v * v; }}|{MARK}{EACH} a[i] = g(i);"
        for kind in ("__attribute__((weak))", "static")
    ),
    "show-the-body": tuple(
        f"{g}|{MARK}{EACH} a[i] = g(i);" for g in ("int g(int);", "static inline int g(int v) { return v * v; }")
    ),
    "call-directly": (
        f"extern int (*g)(int);|{MARK}{EACH} a[i] = g(i);",
        f"static int g(int v) {{ return v * v; }}|{MARK}{EACH} a[i] = g(i);",
    ),
    "iterate": tuple(
        f"static int g(int v) {{ {body} }}|{MARK}{EACH} a[i] = g(i);"
        for body in ("return v < 2 ? 0 : 1 + g(v / 2);", "int k = 0; for (; v >= 2; v /= 2) k++; return k;")
    ),
    "plain-variable": (
        f"volatile int total;|{MARK}{EACH} total += b[i];",
        f"volatile int total;|int sum = 0; {MARK}{EACH} sum += b[i]; total += sum;",
    ),
    "write-it-in-c": (f'{MARK}{EACH} {{ int v = i; __asm__("" : "+r"(v)); a[i] = v; }}', f"{MARK}{EACH} a[i] = i;"),
    "ordinary-types": (f"{MARK}{EACH} x[i] = x[i] / 3.0L;", f"{MARK}{EACH} x[i] = x[i] / 3.0;"),
    "allocate-first": (
        f"int **rows;|{MARK}{EACH} rows[i] = malloc(64);",
        f"int **rows;|int *block = malloc(64L * n), **to = rows; {MARK}{EACH} to[i] = block + 16 * i;",
    ),
    "split": (
        f"{FOUR}|{MARK}{EACH} {{ FOUR(FOUR(FOUR(FOUR(FOUR(a[i] ^= a[i] >> 3 ^ i;))))) }}",
        f"{MARK}{EACH} for (int k = 0; k < 1024; k++) a[i] ^= a[i] >> 3 ^ i;",
    ),
}


def marked_loop(version):
    """Whether it is parallel, and the kind of its advice. Only flags need the whole command, which is slower."""
    text, *flags = (version,) if isinstance(version, str) else version
    top, _, body = text.rpartition("|")
    source = f"{HEAD}{top}\n{SIGNATURE} {{ {body} }}\n"
    line = source.partition("/*here*/")[0].count("\n") + 1
    if flags:
        loop = next(loop for loop in audit(source, "-O1", "-fxcc-workers=cpu", *flags) if loop["line"] == line)
        return loop["verdict"], loop["advice"] and loop["advice"]["kind"]
    verdicts = translate(preprocess(source), to_llvm(), Options(simd=False, strict=True)).verdicts
    verdict = next(verdict for verdict in verdicts if verdict.loc.line == line)
    advice = advice_for(verdict.refusal)
    return verdict.outcome.value, advice and advice[0]


def test_every_kind_has_a_loop():
    assert set(LOOPS) == {advice.kind for advice in ADVICE}


@pytest.mark.parametrize("kind", LOOPS)
def test_advice_unlocks_the_loop(kind):
    assert list(map(marked_loop, LOOPS[kind])) == [("serial", kind), ("parallel", None)]
