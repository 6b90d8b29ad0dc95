"""The routines for exact floats, printed as C, against the host's arithmetic.

A software device divides exactly, and would hide most mistakes. Here the device is as bad as its specification
allows: it flushes subnormals, its quotients and roots are far off, and its multiply-add rounds twice.
"""

import functools
import os
from pathlib import Path

import pytest

from tests.support import call, reference, succeeds
from xcc.codegen.c_printer import Printer
from xcc.codegen.gpu.exact import routine_for
from xcc.codegen.gpu.kernel import Ability
from xcc.codegen.gpu.routine import ABILITIES, TWIN, ZERO
from xcc.ir.build import cast, op, real
from xcc.ir.nodes import Assign, Op, Opcode, Type, Var

C = Opcode
COUNT = int(os.environ.get("EXACT_OPERANDS", "30000"))  # for each operation
KEEPS, FUSES = Ability.KEEPS_F32 | Ability.KEEPS_F64, Ability.FUSES_F32 | Ability.FUSES_F64

UNARY = [C.SQRT, C.FNEG, C.FABS, C.FLOOR, C.CEIL, C.FTRUNC, C.ROUND, C.RINT, C.NEARBYINT]
BINARY = [C.FADD, C.FSUB, C.FMUL, C.FDIV, C.COPYSIGN, C.MINNUM, C.MAXNUM]
BINARY += [C.FEQ, C.FNE, C.FLT, C.FLE, C.FGT, C.FGE, C.FUNO]
MAY_OVERFLOW = {C.FADD, C.FSUB, C.FMUL, C.FDIV, C.FMA, C.SQRT, C.FPTRUNC, C.FPEXT, C.MINNUM, C.MAXNUM, *UNARY[3:]}


def operations():
    for kind, other in ((Type.F32, Type.F64), (Type.F64, Type.F32)):
        a, b, c = (Var(name, kind) for name in "abc")
        yield from (op(code, a) for code in UNARY)
        yield from (op(code, a, b) for code in BINARY)
        yield from (op(C.FDIV, a, real(kind, divisor)) for divisor in (2, -0.125, 3, 2.0**127, 2.0**-126))
        yield op(C.FMA, a, b, c)
        yield cast(C.FPEXT if kind is Type.F32 else C.FPTRUNC, other, a)
        yield from (cast(code, kind, Var("a", Type.I64)) for code in (C.SITOFP, C.UITOFP))


class DevicePrinter(Printer):
    def expr(self, expr):
        return {ZERO: "zero", ABILITIES: "abilities"}.get(expr) if expr in (ZERO, ABILITIES) else super().expr(expr)

    def operation(self, node):
        text = super().operation(node)
        if node.code in (C.FDIV, C.SQRT):
            assert node.type is Type.F32
            return f"rough({text}, {60 if node.code is C.FDIV else 15})"
        if node.code is C.FMA:
            unfused = self.expr(Op(C.FADD, node.type, (op(C.FMUL, *node.args[:2]), node.args[2])))
            return f"(abilities & {FUSES.value} ? {text} : {unfused})"
        return text


def function_of_bits(printer, name, node, body, result):
    for place, operand in enumerate(node.args):
        if isinstance(operand, Var):
            bits = Var("bits", Type.I64)
            printer.line(f"{printer.name(bits)} = x[{place}];")
            narrow = cast(C.TRUNC, TWIN[operand.type], bits) if operand.type.is_float else bits
            printer.statement(Assign(operand, cast(C.BITCAST, operand.type, narrow)))
    printer.body(body)
    printer.line(
        f"return {printer.text(cast(C.BITCAST, TWIN[result.type], result) if result.type.is_float else result)};"
    )
    return printer.function(f"unsigned long {name}(const unsigned long *x)")


def sources(fenced):
    """The C of the routines, and that of the references and the table of both."""
    routines, references, rows = ["extern unsigned zero, abilities; float rough(float, int);"], [], []
    for number, node in enumerate(operations()):
        routine = routine_for(node, fenced=fenced)
        body = (*map(Assign, routine.parameters, node.args), *routine.body)
        routines.append(function_of_bits(DevicePrinter(None), f"routine{number}", node, body, routine.result))
        expected = node
        if node.code in (C.MINNUM, C.MAXNUM):  # C leaves open which of two zeros it is
            a, b = node.args
            second = op(C.OR, op(C.FUNO, a, a), op(C.FLT if node.code is C.MINNUM else C.FGT, b, a))
            expected = op(C.SELECT, second, b, a)
        references.append(function_of_bits(Printer(None), f"reference{number}", node, (), expected))
        references.append(f"unsigned long routine{number}(const unsigned long *);")
        source, infinity = node.args[0].type, real(node.type, float("inf")).bits if node.code in MAY_OVERFLOW else 0
        rows.append(
            f'{{"{routine.name}", routine{number}, reference{number}, {source.bits}, {source.is_float:d}, {infinity}}}'
        )
    table = "const struct { const char *name; void *routine, *reference; int width, floats; unsigned long infinity; }"
    return "\n".join(routines), "\n".join([*references, f"{table} operations[] = {{{', '.join(rows)}, {{0}}}};"])


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    @functools.cache
    def program(fenced):
        folder = tmp_path_factory.mktemp("exact")
        for name, text in zip(("routines.c", "references.c"), sources(fenced), strict=True):
            (folder / name).write_text(text)
        # Fenced routines must survive a compiler that takes every liberty.
        liberties = ["-ffast-math", "-march=native"] if fenced else ["-ffp-contract=off"]
        succeeds(reference("-O1", *liberties, "-c", "routines.c", cwd=folder))
        files = ["routines.o", "references.c", Path(__file__).with_name("exact_check.c")]
        succeeds(reference("-O1", "-ffp-contract=off", *files, "-o", "check", "-lm", cwd=folder))
        return folder / "check"

    def run(abilities, *, flush, fenced=False, count=COUNT):
        done = succeeds(call([program(fenced), str(count), str(abilities.value), str(int(flush))]))
        return done.stdout.decode().splitlines()

    return run


@pytest.mark.parametrize(
    ("abilities", "flush"), [(Ability.NONE, True), (Ability.NONE, False), (KEEPS, False), (FUSES, True)]
)
def test_routines_give_ieee_results(mistakes, abilities, flush):
    assert mistakes(abilities, flush=flush) == []


def test_fenced_routines_survive_a_careless_compiler(mistakes):
    assert mistakes(Ability.NONE, flush=True, fenced=True) == []


def test_a_false_shortcut_is_noticed(mistakes):
    wrong = {line.partition("(")[0] for line in mistakes(KEEPS, flush=True, count=10000)}
    assert {"fadd_f32", "fmul_f64", "flt_f32", "fpext_f32", "fptrunc_f64"} <= wrong
