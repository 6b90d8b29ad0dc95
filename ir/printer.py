"""The IR as readable text."""

from __future__ import annotations

from collections.abc import Iterable

from xcc.ir.build import CASTS
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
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
    Require,
    Separate,
    Site,
    Space,
    Stmt,
    Store,
    Table,
    Touch,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.plan import Fold, Plan, Port, Reduction, Region
from xcc.ir.records import memoised


@memoised
def show(expr: Expr) -> str:
    if isinstance(expr, Var):
        return expr.name
    if isinstance(expr, Table):
        return f"table({expr.data[:16].hex()}{'...' * (len(expr.data) > 16)})"
    if isinstance(expr, Const):
        if expr.type is Type.I1:
            return "true" if expr.bits else "false"
        return repr(expr.real) if expr.type.is_float else str(expr.signed)
    suffix = f".{expr.type.value}" if expr.code in CASTS else ".nsw" * expr.nsw
    return f"{expr.code.value}{suffix}({_listed(expr.args)})"


def _listed(exprs: Iterable[Expr]) -> str:
    return ", ".join(map(show, exprs))


def _declared(*variables: Var) -> str:
    return ", ".join(f"{var.name}: {var.type.value}" for var in variables)


def _place(address: Expr, site: Site) -> str:
    return show(address) if site.space is Space.HOST else f"{site.space.value}[{show(address)}]"


def _heading(stmt: Stmt) -> str:
    match stmt:
        case Assign():
            return f"{stmt.target.name}: {stmt.target.type.value} = {show(stmt.value)}"
        case Load():
            return f"{_declared(stmt.target)} = load {_place(stmt.address, stmt.site)}"
        case Store():
            return f"store {_place(stmt.address, stmt.site)} <- {show(stmt.value)}"
        case Copy():
            return f"copy {show(stmt.to)} <- {show(stmt.source)}, {show(stmt.size)} bytes"
        case Fill():
            return f"fill {show(stmt.to)} <- {show(stmt.byte)}, {show(stmt.size)} bytes"
        case Call():
            return f"{_declared(*stmt.targets)} = call {stmt.name}({_listed(stmt.args)})"
        case Alloc():
            return f"{_declared(stmt.target)} = {'malloc' if stmt.heap else 'alloc'} {show(stmt.size)}"
        case Free():
            return f"free {show(stmt.address)}"
        case If():
            return f"if {show(stmt.condition)}:"
        case Block():
            return f"block L{stmt.label}:"
        case Loop():
            return f"loop L{stmt.label}:"
        case For():
            return f"{'independent ' * stmt.independent}for L{stmt.label} {stmt.index.name} < {show(stmt.count)}:"
        case Break():
            return f"break L{stmt.label}"
        case Leave():
            return f"leave [{stmt.refusal.reason.value}]"
        case Require():
            return (
                f"{'prefer' if stmt.only_for_apart else 'require'} {show(stmt.condition)}"
                + f"  # {stmt.text}" * bool(stmt.text)
            )
        case Describe():
            dims = "".join(f" + {show(stride)} * [0, {show(count)})" for stride, count in stmt.dims)
            return (
                f"footprint {stmt.number}: {stmt.mode.value} {show(stmt.size)} bytes at "
                f"{show(stmt.start)} + {show(stmt.step)} * i{dims}, within [{show(stmt.low)}, {show(stmt.high)})"
            )
        case Separate():
            return "separate " + ", ".join(f"{first} {need.value} {second}" for first, second, need in stmt.pairs)
        case Atomic():
            return f"{_declared(stmt.target)} = atomic {stmt.code.value} {show(stmt.address)}, {show(stmt.value)}"
        case Barrier():
            return "barrier"
        case Touch():
            return f"touch {stmt.mode.value} [{show(stmt.low)}, {show(stmt.high)})"


def show_body(body: Body, indent: str = "") -> str:
    text = ""
    for stmt in body:
        text += f"{indent}{_heading(stmt)}\n"
        if isinstance(stmt, If):
            text += show_body(stmt.then, indent + "  ")
            text += f"{indent}else:\n{show_body(stmt.otherwise, indent + '  ')}" * bool(stmt.otherwise)
        elif isinstance(stmt, Block | Loop | For):
            text += show_body(stmt.body, indent + "  ")
    return text


def _ports(inputs: Iterable[Port], outputs: Iterable[Port]) -> str:
    return "".join(
        f"  {way} {_declared(port.var)} = {port.binding.value} {port.name}{f'+{port.offset}' * bool(port.offset)}\n"
        for way, ports in (("in", inputs), ("out", outputs))
        for port in ports
    )


def _fold(fold: Fold) -> str:
    if isinstance(fold, Reduction):
        return f"  reduce {fold.result.name} by {fold.code.value} with {show(fold.value)}\n"
    test = f" and {'not ' * fold.negated}{fold.compare.value} or {show(fold.forced)}" if fold.compare else ""
    return f"  select {_listed(fold.results)} <- {_listed(fold.values)} if {show(fold.offered)}{test}\n"


def show_region(region: Region) -> str:
    return f"region at {region.loc}\n{_ports(region.inputs, region.outputs)}{show_body(region.body, '  ')}"


def show_plan(plan: Plan) -> str:
    def piece(title: str, body: Body) -> str:
        return f"  {title}:\n{show_body(body, '    ')}" if body else ""

    each = f"for each {plan.index.name} < {plan.count.name}"
    return "".join(
        [
            f"plan at {plan.loc}\n{_ports(plan.inputs, plan.outputs)}",
            piece(f"gate {show(plan.gate_value)}", plan.gate),
            piece("setup", plan.setup),
            *(f"  scratch {s.pointer.name}: {show(s.size)} bytes{', zeroed' * s.zeroed}\n" for s in plan.scratch),
            *(f"  buffer {buffer.pointer.name}: {show(buffer.size)} bytes\n" for buffer in plan.buffers),
            piece(f"inspector {each}{', in order' * plan.inspect_in_order}", plan.inspector),
            piece("before", plan.before),
            piece("next stage", plan.stages.search if plan.stages else ()),
            piece(f"body {each}", plan.body),
            *map(_fold, plan.folds),
            piece(f"commit {each}", plan.commit),
            piece("drain", plan.drain),
            piece("finish", plan.finish),
        ]
    )
