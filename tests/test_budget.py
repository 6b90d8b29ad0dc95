"""A file's budget goes to its likeliest loops, and a file with nothing to gain is not analysed."""

import pytest

from tests.analysis import preprocess, to_llvm
from xcc.driver import judging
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


def test_flat_loops_run_out_of_launches_before_a_later_nest_does(monkeypatch):
    monkeypatch.setattr(judging, "_FLAT_LAUNCHES", 2)
    text = "".join(map(FLAT.format, range(3))) + NEST
    *flats, outer, inner = verdicts(text, simd=False)
    assert [it.outcome for it in flats] == [Outcome.PARALLEL, Outcome.PARALLEL, Outcome.SERIAL]
    assert (flats[2].refusal.reason, flats[2].refusal.text) == (Reason.BUDGET, OVER_BUDGET)
    assert (outer.outcome, inner.outcome) == (Outcome.PARALLEL, Outcome.INSIDE)
    assert {it.outcome for it in verdicts(text, simd=False, budget=2)} == {Outcome.PARALLEL}


def test_small_loops_are_still_analysed_once_large_ones_have_spent_the_steps(monkeypatch):
    monkeypatch.setattr(judging, "_STEPS", 1500)
    large = "void large{0}(int *a, int n) {{ for (int i = 1; i < n; i++) {{ " + "a[i] += a[i - 1];" * 60 + " }} }}\n"
    first, second, small = verdicts(large.format(1) + large.format(2) + FLAT.format(3), simd=False)
    assert (first.refusal.reason, second.refusal.reason) == (Reason.CARRIED_DEPENDENCE, Reason.BUDGET)
    assert small.outcome is Outcome.PARALLEL


def test_minor_loops_past_the_budget_get_only_a_plain_kernel(monkeypatch):
    monkeypatch.setattr("xcc.codegen.effort._MINOR_LINES", 1)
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
