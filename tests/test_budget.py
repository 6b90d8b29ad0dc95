"""A file's budget goes to its likeliest loops, and a file with nothing to gain is not analysed."""

import pytest

from tests.analysis import judge, preprocess, to_llvm
from tests.support import EXAMPLES
from xcc.cfe.hopeless import refusals_by_tokens
from xcc.cfe.loops import find_loops
from xcc.cfe.tokens import Source
from xcc.driver import judging
from xcc.driver.cursors import NOT_WORTH_A_TEST
from xcc.driver.pipeline import translate
from xcc.ir.options import Options
from xcc.ir.verdict import OVER_BUDGET, Outcome, Reason

FLAT = "void flat{0}(float *a, int n) {{ for (int i = 0; i < n; i++) a[i] = a[i] * {0} + 1; }}\n"
NEST = """void nest(float *a, int n) {
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) a[y * n + x] /= 3;
}
"""


def verdicts(text, **options):
    return translate(preprocess(text), to_llvm(), Options(strict=True, **options)).verdicts


def with_budget(monkeypatch, **steps):
    for name, left in steps.items():
        monkeypatch.setitem(judging._BUDGET, judging._Part[name], (left, left, 10**9))


def test_flat_loops_run_out_of_budget_before_a_later_nest_or_a_long_loop_does(monkeypatch):
    with_budget(monkeypatch, TINY_FLAT=600)
    text = "".join(map(FLAT.format, range(3))) + NEST + FLAT.format(9).replace("< n", "< 50000")
    *flats, outer, inner, long = verdicts(text, simd=False)
    assert [it.outcome for it in flats] == [Outcome.PARALLEL, Outcome.PARALLEL, Outcome.SERIAL]
    assert (flats[2].refusal.reason, flats[2].refusal.text) == (Reason.BUDGET, OVER_BUDGET)
    assert (outer.outcome, inner.outcome, long.outcome) == (Outcome.PARALLEL, Outcome.INSIDE, Outcome.PARALLEL)
    assert {it.outcome for it in verdicts(text, simd=False, budget=3)} == {Outcome.PARALLEL}


def test_small_nests_are_still_analysed_once_large_ones_have_spent_the_steps(monkeypatch):
    with_budget(monkeypatch, NESTS=1)
    large = NEST.replace("nest", "large{0}").replace("a[y * n + x] /= 3;", "{ " + "*a = *a * a[x] + 1;" * 60 + " }")
    text = large.replace("{0}", "1") + large.replace("{0}", "2") + NEST
    first, _, second, _, small, _ = verdicts(text, simd=False, explains=False)
    assert first.refusal.reason != second.refusal.reason == Reason.BUDGET
    assert small.outcome is Outcome.PARALLEL
    assert verdicts(text, simd=False)[2].refusal.reason is first.refusal.reason


def test_file_with_main_has_the_larger_budget():
    text = "".join(map(FLAT.format, range(20)))
    assert verdicts(text, simd=False)[-1].refusal.reason is Reason.BUDGET
    assert verdicts(text + "int main(void) { return 0; }", simd=False)[-1].outcome is Outcome.PARALLEL


DECLARED = """
void other(float), fail(void) __attribute__((noreturn));
static void always(float x) { if (x > 0) other(x); else other(-x); }
static float checked(float x) { if (x < 0) fail(); return x; }
int printf(const char *, ...);
static void noisy(float x, int y) { if (x > y) always(x); }
static float quiet(float x) { if (x < 0) { if (x < -1) other(x); fail(); } return x; }
void (*noisy_hook)(float, int) = noisy;
float (*quiet_hook)(float) = quiet;
"""


@pytest.mark.parametrize(
    ("loop", "reason"),
    [
        ("for (int i = 0; i < n; i++) other(a[i]);", Reason.UNKNOWN_CALL),
        ("while (n--) { if (a[n] > 1) a[n] = 1; always(a[n]); }", Reason.UNKNOWN_CALL),
        ("for (int i = 0; i < n; i++) noisy_hook(a[i], 0);", Reason.UNKNOWN_CALL),
        ("for (int i = 0; i < n; i++) a[i] = quiet_hook(a[i]);", None),
        ("for (int i = 0; i < n; i++) { a[i] = 0; for (int j = 0; j < verbose; j++) other(0); }", Reason.UNKNOWN_CALL),
        (
            "for (int i = 0; i < n; i++) { a[i] = 0; if (verbose) { other(1); while (n--) other(0); } }",
            None,
        ),
        ("for (int i = 0; i < n; i++) *(volatile float *)(a + i) = 0;", Reason.VOLATILE_OR_ATOMIC),
        ('do { __asm__(""); a[n] = 0; } while (--n);', Reason.INLINE_ASSEMBLY),
        ("for (int i = 2; i <= 17; i++) a[i] = checked(a[i]) * 2;", Reason.TOO_LITTLE_WORK),
        ("for (int i = 0; i < n; i++) a[i] = checked(a[i]) * 2;", None),
        ('for (int i = 0; i < n; i++) { if (verbose) printf("%d", i); a[i] = 0; }', None),
        ("for (int i = 0; i < 16; i++) __builtin_memset(a + (long)i * n, 0, n * 4L);", None),
        ("for (int i = 0; i < 16; i++) for (int j = 0; j < n; j++) a[i] *= 3;", None),
    ],
)
def test_first_look_rules_out_only_what_the_proof_would(loop, reason, monkeypatch):
    text = f"{DECLARED}void f(float *a, int n, int verbose) {{ {loop} }}"
    told = verdicts(text, simd=False)[0]
    if reason:
        monkeypatch.setattr("xcc.cfe.front_end.FrontEnd.region", None)
    glimpsed = verdicts(text, simd=False, explains=False)[0]
    assert (glimpsed.refusal and glimpsed.refusal.reason) == (told.refusal and told.refusal.reason) == reason


@pytest.mark.parametrize(
    ("loop", "counts"),
    [
        ("for (i = 0; i < n; i++) ;", True),
        ("for (i = n; i; i--) ;", True),
        ("while (n--) *p++ = 0;", True),
        ("while (i < n) { p[i] = 0; i += 2; }", True),
        ("do *p++ = 0; while (--n);", True),
        ("while (i < n) { i++; if (p[i]) i += p[i]; }", False),
        ("for (; *p; p++) ;", False),
        ("for (;;) if (!*p++) break;", False),
        ("while (n) n = p[n];", False),
    ],
)
def test_loops_that_look_as_if_they_count(loop, counts):
    (found,) = find_loops(Source(f"void f(char *p, int i, int n) {{ {loop} }}".encode()), openmp=False)
    assert found.counts == counts


def test_in_a_library_only_the_loops_that_promise_little_lose_their_forms():
    copies = "".join(
        f"void copy{n}(char *a, char *b, int n) {{ for (int i = 0; i < n; i++) a[i] = b[9 * i]; }}\n" for n in range(5)
    )
    workers = ("cpu", "vulkan")
    *copied, scaled = verdicts(copies + FLAT.format(2), workers=workers)
    assert {it.workers for it in copied} == {("cpu",)}
    assert scaled.workers == workers
    assert {it.workers for it in verdicts(copies + "int main(void) {}", workers=workers)} == {workers}


CURSOR = "while (n-- > 0) *to++ = *from++;"


@pytest.mark.parametrize(
    ("head", "loop", "rest", "budget", "is_launched"),
    [
        ("static inline", CURSOR, "", 1, False),
        ("static __attribute__((always_inline))", "for (; n >= 255; n -= 255) *to++ = 255;", "", 1, False),
        ("static inline", "do __builtin_memcpy(to, from, 8), to += 8, from += 8; while (--n > 0);", "", 1, False),
        ("static", CURSOR, "", 1, True),
        ("static inline", CURSOR, "int main(void) {}", 1, True),
        ("static inline", CURSOR, "", 2, True),
        ("static inline", "for (int i = 0; i < n; i++) to[i] = from[i];", "", 1, True),
        ("static inline", "while (n-- > 0) *to++ = *from++ * 0.3f;", "", 1, True),
    ],
)
def test_a_librarys_inline_cursors_get_no_launch(head, loop, rest, budget, is_launched):
    text = f"inline void other(void) {{}} {head} void f(char *to, char *from, int n) {{ {loop} }} void *p = f; {rest}"
    (verdict,) = verdicts(text, workers=("cpu",), simd=False, budget=budget)
    assert (verdict.outcome is Outcome.PARALLEL) == is_launched
    assert is_launched or verdict.refusal is NOT_WORTH_A_TEST


def test_a_heavy_nest_of_a_library_gets_the_widest_vectors():
    text = (EXAMPLES / "particles.c").read_text().replace(" main(", " simulate(")
    assert "xcc_k0_form1_avx512" in translate(preprocess(text), to_llvm(), Options(workers=("cpu",))).kernels


def test_minor_loops_past_the_budget_get_only_a_plain_kernel(monkeypatch):
    monkeypatch.setattr("xcc.codegen.effort._MINOR", 1)
    first, second, outer, _ = verdicts(FLAT.format(2) + FLAT.format(3) + NEST, workers=("cpu", "vulkan"))
    assert first.workers == outer.workers == ("cpu", "vulkan")
    assert (second.workers, second.kernels, second.excluded) == (("cpu",), ("plain loop",), (("vulkan", OVER_BUDGET),))


@pytest.mark.parametrize(
    ("rest", "is_used"),
    [
        ("", False),
        ("static void caller(float *a) { flat1(a, 9); }", False),
        ("static void caller(float *a) { flat1(a, 9); } void *table[] = {caller};", True),
        ("__attribute__((constructor)) static void caller(void) { flat1(0, 0); }", True),
        ('void other(float *, int) __attribute__((alias("flat1")));', True),
        ("static void caller(void) __attribute__((used)); static void caller(void) { flat1(0, 0); }", True),
        ("int caller(a) float *a; { flat1(a, 9); return 0; }", True),
    ],
)
def test_file_whose_loops_are_unused_is_not_compiled_again(rest, is_used):
    compiled = []

    def watched(*arguments):
        compiled.append(arguments)
        return to_llvm()(*arguments)

    (verdict,) = translate(preprocess("static " + FLAT.format(1) + rest), watched, Options(simd=False)).verdicts
    assert bool(compiled) == is_used
    assert verdict.outcome is Outcome.PARALLEL if is_used else verdict.refusal.reason is Reason.UNUSED_CODE


@pytest.mark.parametrize(
    ("loop", "reason"),
    [
        ("for (int i = 0; i < n; i++) a[i] = far_away(i);", Reason.UNKNOWN_CALL),
        ("while (far_away(n) && n--) ;", Reason.UNKNOWN_CALL),
        ("do { if (!a[n]) break; if (far_away(n)) a[n] = 0; } while (--n);", Reason.UNKNOWN_CALL),
        ("for (; node; node = node->next) *a++ = 0;", Reason.UNKNOWN_TRIP_COUNT),
        ("for (int i = far_away(0); i < n; i++) a[i] = 0;", None),
        ("for (int i = 0; i < n; i++) if (!node) far_away(i);", None),
        ("for (int i = 0; i < n; i++) { if (node) continue; far_away(i); }", None),
        ("for (int i = 0; i < n; i++) a[i] = node || far_away(i);", None),
        ("for (int i = 0; i < n; i++) a[i] = sizeof far_away(i) + sizeof(far_away(i));", None),
        ("for (int i = 0; i < n; i++) a[i] = close_by(i) + fabs(a[i]) + renamed_abs(i);", None),
        ("int (*far_away)(int) = close_by; for (int i = 0; i < n; i++) a[i] = far_away(i);", None),
        ("for (; n--; node = node->next) a[n] = 0;", None),
    ],
)
def test_file_is_not_compiled_again_if_its_tokens_leave_no_hope(loop, reason):
    text = f"""struct node {{ struct node *next; }};
        int far_away(int); double fabs(double); int renamed_abs(int) __asm__("abs"); int close_by(int x) {{ return x; }}
        void f(float *a, int n, struct node *node) {{ {loop} }}"""
    source = Source(text.encode())
    refusals = refusals_by_tokens(source, find_loops(source, openmp=False), only_unused=False)
    assert (refusals and refusals[0].reason) == reason
    if reason:
        assert translate(text.encode(), None, Options()).verdicts[0].refusal.reason is reason
        assert judge(text).reason is reason
