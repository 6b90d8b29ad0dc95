"""No loop may take the proof long. Effort is counted here, never timed."""

import importlib.metadata
import subprocess
import sys

import pytest

from tests.analysis import judge
from xcc.ir.plan import Plan
from xcc.ir.verdict import Reason, Refuse
from xcc.polyhedral import dependence
from xcc.polyhedral.poly import Poly
from xcc.polyhedral.solver import CONTEXT, Budget, isl


def test_a_long_chain_of_conditional_steps_runs_out_of_budget_soon(monkeypatch):
    """Each step of this bit reader brings its conditions along, so the facts that bound `have` pile up."""
    refill = "if (have < 24) { have += 8; if (*in == 7) { have -= 3; if (in[1] > have) have += 2; } in++; }"
    take = "code = lengths[have]; if (code > 3) have -= code & 15; if (have > 40) have -= 5;"
    looks, has = [], Poly.has
    monkeypatch.setattr(Poly, "has", lambda poly, atom: looks.append(None) or has(poly, atom))
    result = judge(
        "void f(int *out, unsigned char *in, unsigned char *lengths, int have, int n) { int code;"
        f"for (int i = 0; i < n; i++) {{ {(refill * 3 + take) * 6} out[i] = code; }} }}"
    )
    assert result.reason is Reason.BUDGET
    assert len(looks) < 300_000


@pytest.mark.parametrize(("side", "is_rescheduled"), [(100, False), (1000, True)])
def test_a_nest_of_constant_size_is_rescheduled_only_if_it_is_large(side, is_rescheduled):
    loops = f"for (int i = 1; i < {side}; i++) for (int j = 1; j < {side}; j++)"
    result = judge(f"void f(double (*a)[{side}]) {{ {loops} a[i][j] += a[i - 1][j] + a[i][j - 1]; }}")
    assert (isinstance(result, Plan) and result.stages is not None) is is_rescheduled


def test_the_queries_of_a_loop_share_one_budget(monkeypatch, capfd):
    def stores(count):
        body = "".join(f"a[i + {at} * k] = {at};" for at in range(count))
        return judge(f"void f(int *a, int n, int k) {{ for (int i = 0; i < n; i++) {{ {body} }} }}")

    monkeypatch.setattr(dependence, "_MOST_OPERATIONS", 3000)
    assert isinstance(stores(2), Plan)
    assert stores(30).reason is Reason.BUDGET
    assert capfd.readouterr().err == ""


def test_a_budget_within_another_does_not_lift_it():
    def spend():
        for _ in range(1000):
            with Budget(1_000_000).spending():
                isl.Set.read_from_str(CONTEXT, "{ [i] : 0 <= i < 9 }")

    with pytest.raises(Refuse, match="budget"), Budget(2000).spending():
        spend()
    spend()


def test_a_budget_is_a_refusal_at_whichever_operation_it_ends():
    """islpy's own Python code fails in ways of its own, as when it reads a number."""
    number, refused = isl.Val("123456789", CONTEXT), []
    for operations in range(1, 20):
        try:
            with Budget(operations).spending():
                assert number.to_python() == 123456789
        except Refuse:
            refused.append(operations)
    assert 0 < len(refused) < 19
    with pytest.raises(KeyError), Budget(1000).spending():
        raise KeyError


def test_islpy_knows_its_version_without_the_slow_import():
    code = (
        "import sys; from xcc.polyhedral.solver import isl; print(isl.__version__, 'importlib.metadata' in sys.modules)"
    )
    version, is_imported = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert version == importlib.metadata.version("islpy")
    assert is_imported == "False" or not version.startswith("2026.")
