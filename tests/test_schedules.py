"""Rescheduled nests: each kind beside a near twin that must be refused, the check of a schedule, and random nests."""

import sys
from dataclasses import replace

import pytest

from tests import support
from tests.analysis import judge
from tests.fuzz import nests
from tests.fuzz.planted import NEST_FAULTS
from xcc.ir.plan import Plan
from xcc.ir.verdict import Refusal
from xcc.polyhedral import reschedule
from xcc.polyhedral.schedule import Axis, IllegalScheduleError

SHORTHANDS = {
    "STEPS": "for (int t = 0; t < steps; t++)",
    "ROWS": "for (int i = 1; i < n - 1; i++)",
    "COLUMNS": "for (int j = 1; j < n - 1; j++)",
    "RELAX": "a[i * w + j] += a[(i - 1) * w + j] + a[i * w + j - 1];",
}


def verdict(body):
    for name, text in SHORTHANDS.items():
        body = body.replace(name, text)
    head = "double f(double *a, double *b, double *c, int n, int w, int steps, int k) { double s = 0;"
    return judge(f"{head}\n/*here*/{body}\nreturn s; }}")


def factorisation(depth, between=""):
    return (
        "for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) { double v = a[i * w + j];"
        f"for ({depth}) v -= a[i * w + k] * a[j * w + k]; {between} a[i * w + j] = v / a[j * w + j]; }}"
    )


# name: (accepted, words of its schedule, its twin)
TWINS = {
    "wavefront": (
        "ROWS COLUMNS RELAX",
        "a wavefront of blocks of `i` and `j`, with 8 rows in step",
        "ROWS COLUMNS a[i * w + j] += a[(i - 1) * w + n - 1 - j] + a[i * w + j - 1];",
    ),
    "skewed wavefront": (
        "ROWS COLUMNS a[i * w + j] += a[(i - 1) * w + j + 1] + a[i * w + j - 1];",
        "`i` and `i + j`",
        "ROWS COLUMNS a[i * w + j] += a[(i - 1) * w + j * 9] + a[i * w + j - 1];",
    ),
    "an extreme": (
        "ROWS COLUMNS { RELAX if (a[i * w + j] > s) s = a[i * w + j]; }",
        "a wavefront",
        "ROWS COLUMNS { RELAX s = s > a[i * w + j] ? s : a[i * w + j]; }",
    ),
    "a sum": (
        "ROWS COLUMNS { RELAX k += a[i * w + j] > 0; } s = k;",
        "a wavefront",
        "ROWS COLUMNS { RELAX k = 3 * k + (a[i * w + j] > 0); } s = k;",
    ),
    "a float sum": (
        "ROWS COLUMNS { RELAX s += a[i * w + j]; }",
        "a wavefront",
        "ROWS COLUMNS { RELAX s += a[i * w + j]; b[i * w + j] = s; }",
    ),
    "errno": (
        "ROWS COLUMNS a[i * w + j] = sqrt(a[(i - 1) * w + j]) + sqrt(a[i * w + j - 1]);",
        "a wavefront",
        "ROWS COLUMNS a[i * w + j] = sqrt(a[(i - 1) * w + j]) + exp(a[i * w + j - 1]);",
    ),
    "exits": (
        "ROWS COLUMNS { assert(j < w); RELAX }",
        "a wavefront",
        "ROWS COLUMNS { assert(a[i * w + j] > 0); RELAX }",
    ),
    "interchange": (
        "STEPS COLUMNS a[j] = a[j] * b[t] + c[t % 2 * w + j];",
        "independent blocks of `j`, in tiles of `t`",
        "STEPS COLUMNS a[j] = a[n - 1 - j] * b[t] + c[t % 2 * w + j];",
    ),
    "fission": (
        "ROWS COLUMNS { a[j] += c[i * w + j]; b[i] += c[i * w + j]; }",
        "independent blocks of `i`",
        "ROWS COLUMNS { a[j] += c[i * w + j] * b[i]; b[i] += a[n - 1 - j]; }",
    ),
    "time tiles": (
        "STEPS { COLUMNS b[j] = a[j - 1] + a[j + 1]; COLUMNS a[j] = b[j - 1] + b[j + 1]; }",
        "a wavefront of blocks of `t` and `2 * t + j`",
        "STEPS { COLUMNS b[j] = a[j - 1] + a[j + 1]; COLUMNS a[j] = b[j - 1] + b[n - 1 - j]; }",
    ),
    "swapped buffers": (
        "STEPS { COLUMNS b[j] = a[j - 1] + a[j + 1]; double *old = a; a = b; b = old; }",
        "a wavefront of blocks of `t` and `t + j`",
        "STEPS { COLUMNS b[j] = a[j - 1] + a[j + 1]; double *old = a; a = b; b = old + 1; }",
    ),
    "factorisation": (
        factorisation("int k = 0; k < j; k++"),
        "in tiles of `k`, with code of its own for tiles off the diagonal",
        factorisation("int k = 0; k < j; k++", "v += a[(i - 1) * w + i - j];"),
    ),
    "pivot": (
        "ROWS COLUMNS a[i * w + j] += a[i * w + k] * a[k * w + j];",
        "before and after that of the pivot",
        "ROWS COLUMNS a[i * w + j] += a[(i - 1) * w + n - 1 - j] * a[k * w + j];",
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_nest_is_rescheduled_and_its_twin_is_refused(name):
    accepted, words, twin = TWINS[name]
    plan = verdict(accepted)
    assert isinstance(plan, Plan)
    assert plan.is_cpu_only
    assert words in "; ".join(plan.stages.notes)
    other = verdict(twin)
    assert isinstance(other, Refusal) or not other.stages


def test_a_sum_stays_in_its_variable_if_its_element_is_read_meanwhile():
    assert "`k`" not in verdict(factorisation("int k = 0; k <= j; k++")).stages.notes[0]


def test_a_loop_that_its_guard_can_clear_keeps_its_plain_plan():
    assert not verdict("ROWS COLUMNS a[i * w + j] += a[(i + k) * w + j];").is_cpu_only


def test_a_repeated_matrix_product_is_left_to_its_own_launches():
    product = "STEPS ROWS COLUMNS for (int k = 0; k < n; k++) a[i * w + j] += b[i * w + k] * c[k * w + j];"
    assert isinstance(verdict(product), Refusal)


def changed(placement, change):
    return {statement: change(point) for statement, point in placement.items()}


SPOILED = {
    "a coordinate runs backward": lambda p: [replace(p, coordinates=changed(p.coordinates, lambda c: [c[0], -c[1]]))],
    "a wavefront is taken for independent": lambda p: [replace(p, axes=(p.axes[0], Axis(None, 8)))],
    "a box runs backward": lambda p: [replace(p, times=changed(p.times, lambda time: [-time[0], *time[1:]]))],
    "a phase runs twice": lambda p: [p, p],
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_wrong_schedule_is_caught_before_code_is_made(name, monkeypatch):
    choose = reschedule.choose_phases
    monkeypatch.setattr(reschedule, "choose_phases", lambda order: SPOILED[name](*choose(order)))
    with pytest.raises(IllegalScheduleError):
        verdict("ROWS COLUMNS RELAX")


def test_phases_in_the_wrong_order_are_caught(monkeypatch):
    choose = reschedule.choose_phases
    monkeypatch.setattr(reschedule, "choose_phases", lambda order: choose(order)[::-1])
    with pytest.raises(IllegalScheduleError, match="later one"):
        verdict("ROWS { COLUMNS b[i] += c[i * w + j]; COLUMNS a[j] += c[i * w + j] * b[i]; }")


@pytest.mark.parametrize(("seeds", "flags"), [(range(304, 309), ["-O2"]), (range(164, 172), ["-O1"])])
def test_random_nests_agree_with_clang(seeds, flags, tmp_path):
    outcome = nests.check(seeds, flags, tmp_path)
    assert outcome.wrong == set()
    assert len(outcome.rescheduled) >= 4


@pytest.mark.parametrize("fault", NEST_FAULTS)
def test_a_fault_planted_in_a_schedule_is_caught(fault, tmp_path):
    planted = [sys.executable, "-P", support.ROOT / "tests" / "fuzz" / "planted.py", fault]
    assert nests.check([112 if "pointers" in fault else 104], ["-O1"], tmp_path, planted).wrong
