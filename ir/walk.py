"""Generic traversal and rewriting, so that a pass names only the nodes it cares about."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from xcc.ir.build import Names, i64, simplified
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Atomic,
    Block,
    Body,
    Break,
    Call,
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
    Site,
    Stmt,
    Store,
    Touch,
    Var,
)  # fmt: skip
from xcc.ir.records import memoised, replace

WRITES = (Store, Copy, Fill)
_LABELLED = (Block, Loop, For)
_COMPOUND = frozenset({If, *_LABELLED})
_WITH_TARGET = (Assign, Load, Alloc, Atomic)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    """The statement lists directly inside `stmt`."""
    if type(stmt) not in _COMPOUND:
        return ()
    if isinstance(stmt, If):
        return (stmt.then, stmt.otherwise)
    return (stmt.body,) if isinstance(stmt, _LABELLED) else ()


def statements(body: Iterable[Stmt]) -> list[Stmt]:
    """Every statement at any depth, in program order, parents first."""
    found: list[Stmt] = []
    _list(body, found)
    return found


def _list(body: Iterable[Stmt], found: list[Stmt]) -> None:
    for stmt in body:
        found.append(stmt)
        if type(stmt) in _COMPOUND:
            for part in bodies(stmt):
                _list(part, found)


# Every pass asks these of every statement, and a table is several times as quick as `match`.
_OPERANDS: dict[type, Callable[[Any], tuple[Expr, ...]]] = {
    Load: lambda it: (it.address,),
    Free: lambda it: (it.address,),
    Store: attrgetter("address", "value"),
    Atomic: attrgetter("address", "value"),
    If: lambda it: (it.condition,),
    Require: lambda it: (it.condition,),
    For: lambda it: (it.count,),
    Call: attrgetter("args"),
    Copy: attrgetter("to", "source", "size"),
    Fill: attrgetter("to", "byte", "size"),
    Alloc: lambda it: (it.size,),
    Touch: attrgetter("low", "high"),
    Describe: lambda it: (it.low, it.high, it.start, it.size, it.step, *chain.from_iterable(it.dims)),
}
_TARGETS: dict[type, Callable[[Any], tuple[Var, ...]]] = {
    **dict.fromkeys(_WITH_TARGET, lambda it: (it.target,)),
    Call: attrgetter("targets"),
    For: lambda it: (it.index,),
}


def operands(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions that `stmt` itself evaluates."""
    if type(stmt) is Assign:  # most are
        return (stmt.value,)
    return get(stmt) if (get := _OPERANDS.get(type(stmt))) else ()


def targets(stmt: Stmt) -> tuple[Var, ...]:
    """The variables that `stmt` itself assigns."""
    if type(stmt) is Assign:
        return (stmt.target,)
    return get(stmt) if (get := _TARGETS.get(type(stmt))) else ()


def read_by(stmt: Stmt) -> tuple[Var, ...]:
    """The variables that `stmt` itself reads, in order, with repeats."""
    if type(stmt) is Assign:
        return _variables_of(stmt.value)
    return sum(map(_variables_of, get(stmt)), ()) if (get := _OPERANDS.get(type(stmt))) else ()


def subexpressions(expr: Expr) -> Iterator[Expr]:
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if type(node) is Op:
            pending += node.args[::-1]


@memoised
def opcodes(expr: Expr) -> frozenset[Opcode]:
    """All that occur in it."""
    return frozenset({expr.code}).union(*map(opcodes, expr.args)) if type(expr) is Op else frozenset()


def variables(*exprs: Expr) -> list[Var]:
    """In order, with repeats."""
    found: list[Var] = []
    for expr in exprs:
        found += _variables_of(expr)
    return found


@memoised
def _variables_of(expr: Expr) -> tuple[Var, ...]:
    if type(expr) is Op:
        return sum(map(_variables_of, expr.args), ())
    return (expr,) if type(expr) is Var else ()


def read_in(body: Iterable[Stmt]) -> list[Var]:
    """The variables that `body` reads, each once, in order of appearance."""
    return list(dict.fromkeys(chain.from_iterable(map(read_by, statements(body)))))


def assigned_in(body: Iterable[Stmt]) -> list[Var]:
    """The variables that `body` assigns, each once, in order of appearance."""
    return list(dict.fromkeys(chain.from_iterable(map(targets, statements(body)))))


class MemoryOperand(NamedTuple):
    number: int  # among the statement's `operands`
    address: Expr
    size: Expr
    writes: bool
    site: Site


def memory_operands(stmt: Stmt) -> tuple[MemoryOperand, ...]:
    """Each access of a statement. A copy reads before it writes."""
    if type(stmt) is Assign:
        return ()
    match stmt:
        case Load():
            return (MemoryOperand(0, stmt.address, i64(stmt.target.type.size), False, stmt.site),)
        case Store():
            return (MemoryOperand(0, stmt.address, i64(stmt.value.type.size), True, stmt.site),)
        case Copy():
            source = MemoryOperand(1, stmt.source, stmt.size, False, stmt.site)
            return source, MemoryOperand(0, stmt.to, stmt.size, True, stmt.site)
        case Fill():
            return (MemoryOperand(0, stmt.to, stmt.size, True, stmt.site),)
    return ()


def contains(body: Iterable[Stmt], *kinds: type) -> bool:
    """Whether there is a statement of one of these kinds, at any depth."""
    return not set(kinds).isdisjoint(map(type, statements(body)))


def writes_memory(body: Iterable[Stmt]) -> bool:
    return contains(body, *WRITES)


def breaks_out(body: Iterable[Stmt]) -> set[int]:
    """The labels outside `body` that it breaks to."""
    broken, defined = set(), set()
    pending = [body]
    while pending:
        for stmt in pending.pop():
            if type(stmt) is Break:
                broken.add(stmt.label)
            elif type(stmt) in _COMPOUND:
                pending += bodies(stmt)
                if isinstance(stmt, _LABELLED):
                    defined.add(stmt.label)
    return broken - defined


def falls_through(body: Body) -> bool:
    """Whether control may reach the end of `body`. Expects no statement to be unreachable."""
    if not body:
        return True
    last = body[-1]
    if isinstance(last, If):
        return falls_through(last.then) or falls_through(last.otherwise)
    if isinstance(last, (Block, Loop)):
        return (isinstance(last, Block) and falls_through(last.body)) or last.label in breaks_out(last.body)
    return not isinstance(last, (Break, Leave))


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    """It is also simplified throughout, even where nothing is replaced."""
    if type(expr) is not Op:
        return values.get(expr, expr) if type(expr) is Var else expr
    if values.keys().isdisjoint(_variables_of(expr)):
        return _simplified_throughout(expr)
    return simplified(Op(expr.code, expr.type, tuple([substitute(arg, values) for arg in expr.args]), expr.nsw))


@memoised
def _simplified_throughout(expr: Expr) -> Expr:
    if type(expr) is not Op:
        return expr
    return simplified(Op(expr.code, expr.type, tuple(map(_simplified_throughout, expr.args)), expr.nsw))


def map_operands(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """`stmt` with `change` applied to each of its own operands."""
    if type(stmt) is Assign:
        return Assign(stmt.target, change(stmt.value))
    match stmt:
        case Load():
            return Load(stmt.target, change(stmt.address), stmt.site)
        case Store():
            return Store(change(stmt.address), change(stmt.value), stmt.site)
        case If():
            return If(change(stmt.condition), stmt.then, stmt.otherwise)
        case Break() | Block() | Loop():
            return stmt
        case Require():
            return replace(stmt, condition=change(stmt.condition))
        case For():
            return replace(stmt, count=change(stmt.count))
        case Call():
            return replace(stmt, args=tuple(map(change, stmt.args)))
        case Copy():
            return Copy(change(stmt.to), change(stmt.source), change(stmt.size), stmt.site)
        case Fill():
            return Fill(change(stmt.to), change(stmt.byte), change(stmt.size), stmt.site)
        case Alloc():
            return replace(stmt, size=change(stmt.size))
        case Free():
            return replace(stmt, address=change(stmt.address))
        case Atomic():
            return replace(stmt, address=change(stmt.address), value=change(stmt.value))
        case Touch():
            return Touch(change(stmt.low), change(stmt.high), stmt.mode)
        case Describe():
            low, high, start, size, step = map(change, operands(stmt)[:5])
            dims = tuple((change(stride), change(count)) for stride, count in stmt.dims)
            return Describe(stmt.number, stmt.mode, low, high, start, size, step, dims)
    return stmt


def map_targets(stmt: Stmt, change: Callable[[Var], Var]) -> Stmt:
    """`stmt` with `change` applied to each variable that it assigns itself."""
    if type(stmt) is Assign:
        return Assign(change(stmt.target), stmt.value)
    if isinstance(stmt, _WITH_TARGET):
        return replace(stmt, target=change(stmt.target))
    if isinstance(stmt, Call):
        return replace(stmt, targets=tuple(map(change, stmt.targets)))
    return replace(stmt, index=change(stmt.index)) if isinstance(stmt, For) else stmt


def map_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    """`stmt` with `change` applied to each statement list directly inside it."""
    if type(stmt) not in _COMPOUND:
        return stmt
    if isinstance(stmt, If):
        return If(stmt.condition, change(stmt.then), change(stmt.otherwise))
    return replace(stmt, body=change(stmt.body)) if isinstance(stmt, _LABELLED) else stmt


def with_bodies(stmt: Stmt, parts: Iterable[Body]) -> Stmt:
    """`stmt` with other statement lists, in the order of `bodies`."""
    remaining = iter(parts)
    return map_bodies(stmt, lambda _: next(remaining))


def rewrite(body: Body, visit: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replace each statement by what `visit` gives for it, innermost first."""
    result: list[Stmt] = []
    for stmt in body:
        result += visit(map_bodies(stmt, lambda inner: rewrite(inner, visit)) if type(stmt) in _COMPOUND else stmt)
    return tuple(result)


def substitute_in(body: Body, values: Mapping[Var, Expr]) -> Body:
    """`body` with every read of a variable in `values` replaced."""
    return rewrite(body, lambda stmt: (map_operands(stmt, lambda expr: substitute(expr, values)),))


def copied(body: Body, names: Names, kept: Collection[Var] = (), values: Mapping[Var, Expr] | None = None) -> Body:
    """`body` with labels of its own, and variables of its own but for those `kept`. It reads `values` instead."""
    fresh = {var: names.var(var.name, var.type) for var in assigned_in(body) if var not in kept}
    labels = {stmt.label: names.label() for stmt in statements(body) if isinstance(stmt, _LABELLED)}

    def relabel(stmt: Stmt) -> Body:
        if isinstance(stmt, Block | Loop | For | Break) and stmt.label in labels:
            return (replace(stmt, label=labels[stmt.label]),)
        return (stmt,)

    return rewrite(renamed(substitute_in(body, values or {}), fresh), relabel)


def renamed(body: Body, names: Mapping[Var, Expr]) -> Body:
    """`body` with other variables, wherever they are read or assigned. One that is only read may become any value."""

    def target(var: Var) -> Var:
        new = names.get(var, var)
        assert isinstance(new, Var)
        return new

    return rewrite(substitute_in(body, names), lambda stmt: (map_targets(stmt, target),))
