"""The self-test is up to date, and fails each kind of inexact device. Those are mocks, whose probes run as C."""

from dataclasses import replace

import pytest

from tests.gpu.selftest_probes import HEADER, PROBES, build_host, header
from tests.support import call, succeeds
from xcc.codegen.gpu.kernel import Ability
from xcc.codegen.gpu.routine import TWIN
from xcc.ir.build import cast, const, op, real
from xcc.ir.nodes import Assign, Op, Opcode, Type
from xcc.ir.walk import rewrite

C = Opcode
EVERYTHING = ~(Ability.HAS_I64 | Ability.HAS_F64 | Ability.HAS_BYTES)
SINGLES = Ability.EXACT_F32 | Ability.KEEPS_F32 | Ability.FUSES_F32


def earned(host, flaw="none"):
    answer = int(succeeds(call([host, flaw])).stdout)
    return Ability(answer) if answer >= 0 else "fault"


def test_the_shipped_probes_are_fresh():
    is_fresh = HEADER.read_text() == header()
    assert is_fresh, "run `python -m tests.gpu.selftest_probes`"


def test_a_device_earns_what_it_has(tmp_path):
    host = build_host(tmp_path)
    assert earned(host) == EVERYTHING
    assert earned(host, "picky") == EVERYTHING & ~(Ability.KEEPS_F32 | Ability.KEEPS_F64)
    assert [earned(host, flaw) for flaw in ("flush", "upward", "reject", "lose")] == [*[Ability.NONE] * 3, "fault"]


@pytest.mark.parametrize("liberty", ["-fno-signed-zeros", "-fno-honor-nans", "-funsafe-math-optimizations"])
def test_a_careless_compiler_fails(liberty, tmp_path):
    assert earned(build_host(tmp_path, ["-O2", liberty, "-ffp-contract=off"])) == Ability.NONE


def a_little_off(node):
    return cast(C.BITCAST, node.type, op(C.OR, cast(C.BITCAST, TWIN[node.type], node), const(TWIN[node.type], 1)))


FLAWS = {
    C.FDIV: lambda node, _: op(C.FMUL, node.args[0], op(C.FDIV, real(node.type, 1), node.args[1])),
    C.SQRT: lambda node, _: a_little_off(node),
    C.FMA: lambda node, _: op(C.FADD, op(C.FMUL, *node.args[:2]), node.args[2]),
    C.FADD: lambda node, products: (
        op(C.FMA, *products[node.args[0]], node.args[1]) if node.args[0] in products else node
    ),
    C.FSUB: lambda node, _: real(node.type, 0) if node.args[0] == node.args[1] else node,
    C.FGE: lambda node, _: op(C.NOT, op(C.FLT, *node.args)),
    C.UITOFP: lambda node, _: Op(C.SITOFP, node.type, node.args),
}


def flawed(probe, code):
    products = {}

    def visit(stmt):
        if not isinstance(stmt, Assign) or not isinstance(stmt.value, Op):
            return (stmt,)
        if stmt.value.code is C.FMUL:
            products[stmt.target] = stmt.value.args
        return (Assign(stmt.target, FLAWS[code](stmt.value, products)) if stmt.value.code is code else stmt,)

    return replace(probe, kernel=replace(probe.kernel, body=rewrite(probe.kernel.body, visit)))


@pytest.mark.parametrize(("kind", "left"), [(Type.F32, Ability.NONE), (Type.F64, SINGLES)])
@pytest.mark.parametrize("code", FLAWS)
def test_one_inexact_operation_fails(code, kind, left, tmp_path):
    probes = [flawed(probe, code) if probe.kind is kind else probe for probe in PROBES]
    assert earned(build_host(tmp_path, probes=probes)) == left
