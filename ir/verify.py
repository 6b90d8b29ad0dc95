"""Checks the rules of the IR. A broken rule is a bug of ours, and is never taken for a refusal."""

from __future__ import annotations

from collections.abc import Iterable

from xcc.ir.build import CASTS, COMPARISONS, INT_COMPARISONS
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Block,
    Body,
    Break,
    Const,
    Copy,
    Describe,
    Expr,
    Fill,
    For,
    Free,
    If,
    Leave,
    Load,
    Loop,
    Op,
    Opcode,
    Require,
    Separate,
    Space,
    Stmt,
    Store,
    Touch,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.plan import Plan, Region, fold_inputs, fold_results
from xcc.ir.printer import show, show_body
from xcc.ir.records import memoised
from xcc.ir.walk import WRITES, assigned_in, bodies, contains, operands, targets, variables

C = Opcode
_ON_FLOATS = frozenset(
    {C.FADD, C.FSUB, C.FMUL, C.FDIV, C.FNEG, C.FMA, C.FABS, C.SQRT, C.COPYSIGN, C.MINNUM, C.MAXNUM}
    | {C.FLOOR, C.CEIL, C.FTRUNC, C.ROUND, C.RINT, C.NEARBYINT}
    | (COMPARISONS - INT_COMPARISONS)
)
_UNARY = frozenset(
    {C.FNEG, C.FABS, C.SQRT, C.FLOOR, C.CEIL, C.FTRUNC, C.ROUND, C.RINT, C.NEARBYINT}
    | {C.ABS, C.CTPOP, C.CTLZ, C.CTTZ, C.BSWAP, C.NOT}
    | CASTS
)
_GUARD_ONLY = (Require, Describe, Separate, Touch)
_SIGNATURES: dict[type, tuple[Type | None, ...]] = {
    Load: (Type.PTR,), Store: (Type.PTR, None), Free: (Type.PTR,), If: (Type.I1,), Require: (Type.I1,),
    For: (Type.I64,), Alloc: (Type.I64,), Copy: (Type.PTR, Type.PTR, Type.I64), Fill: (Type.PTR, Type.I8, Type.I64),
    Touch: (Type.I64, Type.I64),
}  # fmt: skip


class InvalidIRError(Exception):
    pass


def _cast_is_valid(code: Opcode, source: Type, result: Type) -> bool:
    if code in (C.TRUNC, C.ZEXT, C.SEXT, C.FPTRUNC, C.FPEXT):
        alike = source.is_float and result.is_float if code in (C.FPTRUNC, C.FPEXT) else source.is_int and result.is_int
        return alike and (result.bits < source.bits if code in (C.TRUNC, C.FPTRUNC) else result.bits > source.bits)
    if code in (C.FPTOSI, C.FPTOUI):
        return source.is_float and result.is_int
    if code in (C.SITOFP, C.UITOFP):
        return source.is_int and result.is_float
    if code is C.BITCAST:
        return source.bits == result.bits and source.is_float != result.is_float
    return (source, result) == ((Type.PTR, Type.I64) if code is C.PTRTOINT else (Type.I64, Type.PTR))


def _is_well_typed(node: Op) -> bool:
    code, kinds = node.code, tuple([arg.type for arg in node.args])
    if len(kinds) != (1 if code in _UNARY else 3 if code in (C.FMA, C.SELECT) else 2):
        return False
    if code in CASTS:
        return _cast_is_valid(code, kinds[0], node.type)
    if code is C.SELECT:
        return kinds == (Type.I1, node.type, node.type)
    if code is C.PTRADD:
        return (node.type, *kinds) == (Type.PTR, Type.PTR, Type.I64)
    suits = (
        kinds[0].is_float
        if code in _ON_FLOATS
        else kinds[0].is_int or (code in INT_COMPARISONS and kinds[0] is Type.PTR)
    )
    return (
        suits and len(set(kinds)) == 1 and node.type is (Type.I1 if code in COMPARISONS or code is C.NOT else kinds[0])
    )


@memoised
def _fault_in(expr: Expr) -> str | None:
    if isinstance(expr, Op):
        if not _is_well_typed(expr):
            return f"{show(expr)} is not well typed"
        return next(filter(None, map(_fault_in, expr.args)), None)
    return f"{expr} does not fit its type" if isinstance(expr, Const) and expr.bits >> expr.type.bits else None


def _check_expression(expr: Expr, known: set[Var]) -> None:
    if fault := _fault_in(expr):
        raise InvalidIRError(fault)
    for var in variables(expr):
        if var not in known:
            raise InvalidIRError(f"{var.name} is read before it is assigned")


def _check_body(body: Body, known: set[Var], labels: frozenset[int]) -> None:
    for stmt in body:
        if type(stmt) is Assign and stmt.target.type is stmt.value.type:  # most statements
            _check_expression(stmt.value, known)
            known.add(stmt.target)
        else:
            _check_statement(stmt, known, labels)


def _check_statement(stmt: Stmt, known: set[Var], labels: frozenset[int]) -> None:
    given = operands(stmt)
    for expr in given:
        _check_expression(expr, known)
    wanted = (stmt.target.type,) if isinstance(stmt, Assign) else _SIGNATURES.get(type(stmt), ())
    if isinstance(stmt, (Load, Store)) and stmt.site.space is not Space.HOST:
        wanted = (Type.I32,)
    for kind, expr in zip(wanted, given, strict=False):
        if kind not in (None, expr.type):
            raise InvalidIRError(f"an operand has the wrong type: {show_body((stmt,)).splitlines()[0]}")
    if isinstance(stmt, Break) and stmt.label not in labels:
        raise InvalidIRError(f"nothing around `break L{stmt.label}` has that label")
    known.update(targets(stmt))
    for body in bodies(stmt):
        _check_body(body, known, labels | {stmt.label} if isinstance(stmt, Block | Loop | For) else labels)


def verify_body(body: Body, given: Iterable[Var], results: Iterable[Expr] = ()) -> set[Var]:
    """Checks types, labels, and that each read follows an assignment. Gives the variables known at the end."""
    known = set(given)
    _check_body(body, known, frozenset())
    for result in results:
        _check_expression(result, known)
    return known


def verify_region(region: Region) -> None:
    verify_body(region.body, (port.var for port in region.inputs))


def verify_plan(plan: Plan) -> None:
    inputs = [port.var for port in plan.inputs]
    verify_body(plan.gate, inputs, [plan.gate_value])
    results = fold_results(plan.folds)
    sizes = [*(area.size for area in plan.scratch), *(buffer.size for buffer in plan.buffers)]
    hints = (plan.stages.threads, plan.stages.block) if plan.stages else ()
    shared = verify_body(plan.setup, (*inputs, *hints), [plan.count, plan.work, *results, *sizes]).difference(hints)
    if plan.stages:
        verify_body(plan.stages.search, {*shared, plan.index}, [plan.stages.first, plan.stages.end])
    scratch, buffers = {area.pointer for area in plan.scratch}, {buffer.pointer for buffer in plan.buffers}
    for piece in (plan.inspector, plan.commit):
        verify_body(piece, {*shared, *buffers, plan.index})
    verify_body(plan.before, shared | buffers)
    verify_body(plan.body, {*shared, *scratch, *buffers, plan.index}, fold_inputs(plan.folds))
    verify_body(plan.drain, shared | scratch)
    verify_body(plan.finish, shared | buffers, [port.var for port in plan.outputs])
    running = (*plan.before, *plan.body, *plan.drain, *plan.finish)
    if contains(running, Leave, Free, *_GUARD_ONLY):
        raise InvalidIRError("a kernel holds a statement that only a region or a guard may")
    if contains((*plan.gate, *plan.setup), *WRITES):
        raise InvalidIRError("the guard writes memory")
    if stale := {*inputs, plan.count, plan.index, *results}.intersection(assigned_in(plan.body)):
        raise InvalidIRError(f"the body assigns {stale.pop().name}")
