"""Each loop that the proof accepts, beside a near twin that it must refuse, and for the right reason."""

import re

import pytest

from tests.analysis import judge
from tests.support import ROOT, audit
from xcc.ir.nodes import Op, Opcode
from xcc.ir.plan import READABLE, Plan
from xcc.ir.verdict import Reason, Refusal
from xcc.ir.walk import operands, statements, subexpressions

DECLARATIONS = """
struct point { float x, y; };
struct image { int w, h; unsigned char *px; };
int total;
int shuffled(int);
static int twice(int v) { return 2 * v; }
static int counted(int v) { return v + total++; }
static int again(int v) { return v ? again(v - 1) + 1 : 0; }
int (*chosen)(int) = twice;
"""
PARAMETERS = (
    "int *a, int *b, float *x, float *y, int **rows, unsigned char *bytes, struct point *p, struct image *im, "
    "int n, int w, int k, unsigned u, long *out"
)
EACH = "for (int i = 0; i < n; i++)"


def verdict(body, **options):
    return judge(f"{DECLARATIONS}void f({PARAMETERS}) {{\n/*here*/{body.replace('EACH', EACH)}\n}}", **options)


# name: (accepted, its twin, the twin's reason, words of that reason)
TWINS = {
    "map": ("EACH a[i] = a[i] + 1;", "EACH a[i] = a[i + 1] + 1;", "carried-dependence", "`a[i + 1]` reads what `a[i]`"),
    "strides": (
        "EACH a[2 * i] = a[2 * i + 3];",
        "EACH a[2 * i] = a[2 * i + 4];",
        "carried-dependence",
        "`a[2 * i + 4]`",
    ),
    "halves": ("EACH a[i] = b[i / 2];", "EACH a[i / 2] = b[i];", "carried-dependence", "through `a[i / 2]`"),
    "fields": ("EACH p[i].x = p[i + 1].y;", "EACH p[i].x = p[i + 1].x;", "carried-dependence", "`p[i + 1].x`"),
    "rows": (
        "EACH for (int j = 1; j < w; j++) a[i * w + j] += a[i * w + j - 1];",
        "EACH for (int j = 1; j < w; j++) a[(i + 1) * w + j] += a[i * w + j];",
        "carried-dependence",
        "`a[i * w + j]` reads",
    ),
    "four dimensions": (
        "EACH for (int c = 0; c < k; c++) for (int r = 0; r < w; r++) for (int s = 0; s < w; s++)"
        " a[((c * n + i) * w + r) * w + s]++;",
        "EACH for (int c = 0; c < k; c++) for (int r = 0; r < w; r++) for (int s = 0; s < w; s++)"
        " a[(c * w + r) * w + s] *= i;",
        "carried-dependence",
        "a[(c * w + r) * w + s]",
    ),
    "triangle": (
        "EACH for (int j = 0; j < i; j++) a[i * n + j] = a[j * n + i];",
        "EACH for (int j = 0; j < n; j++) a[i * n + j] = a[j * n + i];",
        "carried-dependence",
        "`a[j * n + i]`",
    ),
    "walking pointer": (
        "EACH for (int j = 0; j < w; j++) *a++ = j;",
        "EACH if (b[i]) *a++ = i;",
        "carried-scalar",
        "`a`",
    ),
    "packed triangle": (
        "EACH for (int j = 0; j <= i; j++) a[k++] = j;",
        "EACH for (int j = 0; j <= b[i]; j++) a[k++] = j;",
        "carried-scalar",
        "`k`",
    ),
    "countdown": ("while (u--) a[u] = 0;", "while (a[u]) a[u--] = 0;", "unknown-trip-count", "not known"),
    "do": ("do a[k] = 1; while (++k < n);", "do a[k] = 1; while (b[++k]);", "unknown-trip-count", "not known"),
    "continue": (
        "EACH { if (b[i]) continue; a[i] = 1; }",
        "EACH { if (b[i]) break; a[i] = 1; }",
        "early-exit",
        "early",
    ),
    "bound in memory": (
        "for (int i = 0; i < im->h; i++) im->px[i] = 0;",
        "for (int i = 0; i < im->h; i++) im->px[i] = im->h -= bytes[i];",
        "unknown-trip-count",
        "",
    ),
    "fields read under a condition": (
        "EACH if (a[i]) for (int c = 0; c < k; c++) im->px[(c * im->h + i) * im->w] = c;",
        "EACH if (a[i]) for (int c = 0; c < k; c++) im->px[c * im->h * im->w] += i * im->px[0];",
        "carried-dependence",
        "im->px",
    ),
    "sum": ("EACH k += a[i]; *out = k;", "EACH b[i] = k += a[i];", "carried-scalar", "`k`"),
    "one operator": ("EACH k ^= a[i]; *out = k;", "EACH k = (k ^ a[i]) + 1; *out = k;", "carried-scalar", "`k`"),
    "sum through a pointer": ("EACH *out += a[i];", "EACH *x += y[i];", "float-reduction", "`*x`"),
    "last value": (
        "EACH if (a[i]) k = i; *out = k;",
        "EACH { if (a[i]) k = i; b[i] = k; }",
        "carried-scalar",
        "`k`",
    ),
    "position of a minimum": (
        "EACH if (a[i] < k) { k = a[i]; w = i; } *out = k + w;",
        "EACH if (a[i] < k) { k = a[i]; w++; } *out = k + w;",
        "carried-scalar",
        "`k`",
    ),
    "maximum that takes a NaN": (
        "float m = 0; EACH m = m > x[i] ? m : x[i]; *y = m;",
        "float m = 0; EACH m = m > x[i] ? m : y[i]; *y = m;",
        "carried-scalar",
        "`m`",
    ),
    "histogram": ("EACH a[bytes[i]] += 2;", "EACH a[bytes[i]] = i;", "carried-dependence", "`a[bytes[i]]`"),
    "scatter": (
        "EACH a[b[i]] = i;",
        "EACH for (int j = 0; j < w; j++) a[b[j]] = i;",
        "carried-dependence",
        "`a[b[j]]`",
    ),
    "row pointers": (
        "EACH for (int j = 0; j < w; j++) rows[i][j] *= 3;",
        "EACH for (int j = 0; j < w; j++) rows[i + 1][j] = rows[i][j] * 3;",
        "carried-dependence",
        "`rows[i][j]`",
    ),
    "scratch": (
        "EACH { for (int j = 0; j < w; j++) y[j] = x[i] * j; x[i] = y[w - 1] * y[0]; }",
        "EACH { for (int j = 0; j < w; j++) y[j] += x[i] * j; x[i] = y[w - 1] * y[0]; }",
        "carried-dependence",
        "`y[",
    ),
    "scratch filled by a recurrence": (
        "EACH { y[0] = 0; for (int j = 1; j < w; j++) y[j] = y[j - 1] + x[i]; x[i] = y[w / 2]; }",
        "EACH { y[0] = 0; for (int j = 1; j < w; j++) if (b[j]) y[j] = y[j - 1] + x[i]; x[i] = y[w / 2] + y[1]; }",
        "carried-dependence",
        "`y[",
    ),
    "malloc": (
        "EACH { int *t = malloc(w * 4); if (!t) exit(1); memcpy(t, b, w * 4); a[i] = t[i % w]; free(t); }",
        "EACH { int *t = malloc(w * 4); rows[i] = t; }",
        "escaping-pointer",
        "stored",
    ),
    "memmove": (
        "EACH memmove(a + i * 4, a + i * 4 + 1, 12);",
        "EACH memmove(a + i * 4, a + i * 4 + 1, 16);",
        "carried-dependence",
        "memmove",
    ),
    "callee": ("EACH a[i] = twice(i);", "EACH a[i] = shuffled(i);", "unknown-call", "`shuffled`"),
    "callee with state": ("EACH a[i] = counted(i);", "EACH a[i] = again(i);", "recursion", "`again`"),
    "function pointer": (
        "EACH a[i] = chosen(i);",
        "EACH a[i] = ((int (*)(int))rows[i])(i);",
        "unknown-call",
        "through a pointer",
    ),
    "printing": (
        'EACH { a[i] = 0; if (k) printf("%d", i); }',
        'EACH { a[i] = 0; if (b[i]) printf("%d", i); }',
        "unknown-call",
        "`printf`",
    ),
    "assertion": (
        "EACH { assert(b[i] > 0); a[i] = 9 / b[i]; }",
        "EACH { a[i] = b[i]; assert(a[i] + a[i] > b[i] * b[i]); }",
        "unknown-address",
        "an exit depends on",
    ),
    "float sum beside work": (
        "float s = 0; EACH s += y[i] = expf(x[i]); *x = s;",
        "float s = 0; EACH s += y[i] * x[i]; *x = s;",
        "float-reduction",
        "`s`",
    ),
    "fission": (
        "EACH { a[i + 1] = a[i] + 1; x[i] = y[i]; }",
        "EACH { a[i + 1] = a[i] + b[i]; b[i + 1] = a[i]; }",
        "carried-dependence",
        "another iteration",
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_loop_is_accepted_and_its_twin_is_refused(name):
    accepted, twin, code, words = TWINS[name]
    assert isinstance(verdict(accepted, may_reschedule=False), Plan)
    refusal = verdict(twin, may_reschedule=False)
    assert isinstance(refusal, Refusal)
    assert refusal.reason is Reason(code)
    assert words in refusal.text


@pytest.mark.parametrize(
    ("body", "guards"),
    [
        ("EACH a[i]++;", []),
        ("EACH a[i] = b[i];", ["`a` does not overlap `b`"]),
        ("EACH a[i] = a[i + k];", ["iterations keep to their own elements of `a`"]),
        ("for (unsigned i = 0; i < u; i++) a[i + 5] = 0;", ["no index wraps around"]),
        (
            "for (int i = 0; i < n; i += k) a[i] = 0;",
            ["iterations keep to their own elements of `a`", "the step `k` is positive"],
        ),
        ("EACH { assert(i < w); a[i] = 0; }", ["the exit at line 11 is not taken"]),
        (
            "EACH a[i] = b[bytes[i] * w + b[i]];",
            ["`a` does not overlap `bytes` or `b`", "where `b[bytes[i] * w + b[i]]` goes is checked first"],
        ),
    ],
)
def test_the_guard_checks_what_is_needed_and_no_more(body, guards):
    assert sorted(verdict(body).guards) == sorted(guards)


def test_a_refusal_points_at_the_access():
    refusal = judge("void f(int *a, int n) {\n  for (int i = 1; i < n; i++)\n    a[i] =\n      2 * a[i - 1];\n}")
    assert (refusal.loc.line, refusal.loc.column) == (4, 11)


def test_float_sums_are_reductions_only_if_the_user_allows_it():
    body = "float s = 0; EACH s += x[i] * y[i]; *x = s;"
    assert verdict(body).reason is Reason.FLOAT_REDUCTION
    assert verdict(body, fast_math=True).reductions == ("sum `s`",)


@pytest.mark.parametrize(
    ("flag", "is_bounded"),
    [
        ("_Bool ok = j >= 0 && j < w;", True),
        ("int ok = !(j < 0 || j >= w);", True),
        ("_Bool ok = j >= 0 || j < w;", False),
        ("_Bool ok = j >= 0 && (j < w || k);", False),
        ("_Bool ok = 0; for (int c = 0; c < k; c++) ok = j >= c && j < w, j++;", False),
    ],
)
def test_a_flag_bounds_a_subscript_only_if_it_has_one_way_to_be_true(flag, is_bounded):
    plan = verdict(f"EACH {{ int j = b[i]; {flag} x[i] = ok ? y[j] : 0; }}")
    assert bool(plan.inspector) is not is_bounded


@pytest.mark.parametrize(
    ("body", "asks"),
    [
        ("EACH if (a[i]) im->px[i] = 0;", True),
        ("EACH im->px[i] = 0;", False),  # the program is sure to read it
        ("EACH if (a[i]) b[i] = im->w;", False),  # no address depends on it
    ],
)
def test_the_guard_asks_whether_memory_exists_only_where_it_must(body, asks):
    plan = verdict(body)
    assert not plan.inspector
    assert (READABLE in repr(plan.setup)) is asks


def test_an_inspector_visits_each_row_once():
    plan = verdict("EACH for (int j = 0; j < w; j++) rows[i][j] = j;")
    assert plan.inspector
    assert "For(" not in repr(plan.inspector)


@pytest.mark.parametrize(
    ("inner", "independent"),
    [("a[i * w + j] += b[j];", True), ("a[i * w + j] += a[i * w + j - 1];", False), ("a[i] += b[j];", False)],
)
def test_an_inner_loop_is_marked_independent_only_if_it_is(inner, independent):
    plan = verdict(f"EACH for (int j = 1; j < w; j++) {inner}")
    assert ("independent=True" in repr(plan.body)) is independent


def test_a_body_with_too_many_accesses_runs_out_of_budget():
    stores = "".join(f"a[i * {size} + k] = {size};" for size in range(300, 360))
    assert verdict(f"EACH {{ {stores} }}".replace("+ k]", "+ k * i]")).reason in (Reason.BUDGET, Reason.TOO_LARGE)


def documented_reasons():
    text = (ROOT / "docs" / "reasons.md").read_text()
    return re.findall(r"^## `([\w-]+)`\n(?:(?!^## ).)*?(?:^```c\n(.*?)^```|(?=^## )|\Z)", text, re.M | re.S)


def test_every_reason_is_documented():
    assert sorted(code for code, _ in documented_reasons()) == sorted(reason.value for reason in Reason)


@pytest.mark.parametrize(
    ("code", "example"), [pair for pair in documented_reasons() if pair[1]], ids=lambda it: it[:20]
)
def test_the_example_of_a_reason_gets_that_reason(code, example):
    flags = re.match(r"/\* (-.*?) \*/", example)
    assert audit(example, *(flags[1].split() if flags else []))[0]["reason"]["code"] == code


@pytest.mark.parametrize(
    "loop",
    [
        "for (int i = 1; i < n; i += 3) a[i] = i;",
        "long *end = out + n; do { *out = 1; out += 2; } while (out < end);",
        "for (unsigned long left = u; left >= 255; left -= 255) *bytes++ = 255;",
    ],
)
def test_gate_of_a_flat_loop_neither_divides_nor_clamps(loop):
    gate = verdict(loop).gate
    nodes = [node for stmt in statements(gate) for expr in operands(stmt) for node in subexpressions(expr)]
    codes = {node.code for node in nodes if isinstance(node, Op)}
    assert codes
    assert not codes & {Opcode.SDIV, Opcode.SREM, Opcode.SMAX}
