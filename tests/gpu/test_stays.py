"""Where the compiler finds stays, and that the data then really stays. programs/stays.c checks the results."""

import json

import pytest

from tests.analysis import preprocess, to_llvm
from tests.gpu.support import WORKERS, on_worker
from tests.support import EXAMPLES, build_reference, build_xcc, run
from xcc.driver.pipeline import translate
from xcc.ir.options import Options

STAGES = """
#include <assert.h>
#include <setjmp.h>
#include <stdio.h>
struct plate { float *now, *next; int n; };
void unknown(void);
static void blur(float *out, const float *in, int n) { for (int i = 1; i < n; i++) out[i] = in[i - 1] + in[i]; }
static void nested(float *a, int n) { for (int y = 0; y < n; y++) blur(a + 2 * y * n, a + 2 * y * n + n, n); }
inline void anywhere(float *a, int n) { for (int i = 0; i < n; i++) a[i] *= 2; }
struct parts { float of[5]; };
static struct parts parts_of(float x) { return (struct parts){{x, x + 1}}; }
static void by_parts(float *a, int n) { for (int i = 0; i < n; i++) a[i] = parts_of(a[i]).of[1]; }
#line 100
void simulate(float *a, float *b, struct plate *p, int n, int *at) {
"""
STEPS = "for (int t = 0; t < n; t++) { blur(a, b, n); blur(b, a, n); %s }"


def stays(statements):
    """The lines at which a stay begins that `blur` is a member of."""
    options = Options(workers=("cpu", "webgpu"), simd=False, strict=True)
    verdicts = translate(preprocess(STAGES + statements + "\n}\n"), to_llvm(), options).verdicts
    return [place.line for verdict in verdicts if verdict.function == "blur" for place in verdict.stays]


@pytest.mark.parametrize(
    "between",
    [
        "float *old = a; a = b; b = old;",
        "float *old = p->now; p->now = p->next; p->next = old; blur(p->now, p->next, p->n);",
        "a[5] += 1; assert(n > t);",
        "by_parts(a, n);",  # the temporary for each result is the loop's own
    ],
)
def test_a_time_loop_is_a_stay(between):
    assert stays(STEPS % between) == [101]


@pytest.mark.parametrize(
    "between",
    [
        "unknown();",
        "a[t] = 0;",
        "p->now[3] = 0;",
        "if (a[0] > 1) return;",
        'if (t > 9) { printf("%f", a[t]); assert(0); }',
        "anywhere(a, n);",  # the call may go to another file's definition, whose loop is no member
        "float own[64] = {0}; blur(a, own, 64);",
        "for (int i = 1; i < n; i++) a[i] += a[i - 1];",
    ],
)
def test_only_the_stages_are_a_stay_if_the_loop_does_more(between):
    assert stays((STEPS % between).replace("{ blur", "{\nblur", 1)) == [102]


def test_a_loop_that_only_repeats_is_a_stay():
    assert stays("for (int r = 0; r < n; r++) blur(a, b, n);") == [101]


def test_a_run_ends_at_a_statement_that_is_not_known():
    assert stays("blur(a, b, n); blur(b, a, n);\nunknown();\nblur(a, b, n);\nunknown();") == [101]


@pytest.mark.parametrize(
    "statements",
    [
        "if (n > 9) blur(a, b, n); blur(b, a, n);",
        "blur(a, b, n); again: blur(b, a, n); if (--n) goto again;",
        "blur(a, (float[9]){0}, 9); blur(b, a, n);",
        "blur(a, b, n); blur(b, a, at[n]);",
        "blur(a, b, n); nested(a, n);",  # if that loop ran as written, it would launch a member
        "jmp_buf back; if (setjmp(back)) return; blur(a, b, n); blur(b, a, n);",
    ],
)
def test_no_stay(statements):
    assert stays(statements) == []


@pytest.fixture(scope="module")
def heat2d(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heat2d")
    source = folder / "heat2d.c"
    source.write_text((EXAMPLES / "heat2d.c").read_text().replace("steps = 2000", "steps = atoi(argv[2])"))
    return build_reference(source, folder / "plain", ["-O1"]), build_xcc(source, folder / "program", ["-O1"])


@pytest.mark.parametrize("worker", WORKERS)
def test_the_grids_are_uploaded_once(worker, heat2d, tmp_path):
    plain, program = heat2d
    grid = 8 * 70 * 50
    for steps in (3, 60):
        trace = tmp_path / f"{steps}.json"
        ran = run(program, 0.01, steps, env={**on_worker(worker), "XCC_TRACE": str(trace)})
        assert ran.result == run(plain, 0.01, steps).result
        events = json.loads(trace.read_text())["traceEvents"]
        assert grid < sum(event["args"]["bytes"] for event in events if event["name"] == "upload") <= 3.1 * grid
