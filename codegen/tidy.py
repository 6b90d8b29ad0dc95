"""Brings a tile into the shape that the other passes expect, and copies code for them.

After `tidy`, an address, a count or a condition is spelled out in terms of loop indices and of
values that cannot be looked into, so a pass can judge it without following definitions.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache

from xcc.ir.build import DIVISIONS
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Block,
    Body,
    Call,
    Const,
    Expr,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Type,
    Var,
)
from xcc.ir.walk import (
    breaks_out,
    falls_through,
    map_bodies,
    map_operands,
    operands,
    rewrite,
    statements,
    subexpressions,
    substitute,
    targets,
    variables,
)

PREFETCH = "__builtin_prefetch"  # the name of a `Call`, whose result means nothing

_LARGEST_EXPANSION = 64  # nodes


def tidy(body: Body) -> Body:
    """Expects no variable that `body` assigns to be read outside it."""
    return _without_dead_code(_Propagation(body).body(body, {}))


@cache
def may_fault(expr: Expr) -> bool:
    return isinstance(expr, Op) and (is_risky_division(expr) or any(map(may_fault, expr.args)))


def is_risky_division(node: Op) -> bool:
    return node.code in DIVISIONS and not (isinstance(node.args[1], Const) and node.args[1].signed > 0)


def without_promises(expr: Expr) -> Expr:
    """`expr`, for a place where the program would not have evaluated it."""
    return Op(expr.code, expr.type, tuple(map(without_promises, expr.args))) if isinstance(expr, Op) else expr


def prefetch(address: Expr) -> Call:
    return Call((Var(".prefetched", Type.I32),), PREFETCH, (address,), sets_errno=False)


def size_of(body: Body) -> int:
    """Statements and operations."""
    return sum(1 + sum(map(_operations, operands(stmt))) for stmt in statements(body))


@cache
def _operations(expr: Expr) -> int:
    return 1 + sum(map(_operations, expr.args)) if isinstance(expr, Op) else 0


@cache
def _is_worth_expanding(value: Expr) -> bool:
    nodes = list(subexpressions(value))
    if len(nodes) > _LARGEST_EXPANSION:
        return False
    return len(nodes) == 1 or not (may_fault(value) or any(node.type.is_float for node in nodes))


class _Propagation:
    """A definition holds for the rest of its statement list if it, and all that it reads, is settled.

    A variable is settled once its only assignment has been passed.
    """

    def __init__(self, body: Body) -> None:
        self._assignments = Counter(var for stmt in statements(body) for var in targets(stmt))
        self._unsettled = set(self._assignments)

    def body(self, body: Body, outer: Mapping[Var, Expr]) -> Body:
        known = dict(outer)
        result: list[Stmt] = []
        pending = list(reversed(body))
        while pending:
            stmt = self._with_known_operands(pending.pop(), known)
            if isinstance(stmt, If) and isinstance(stmt.condition, Const):
                pending += reversed(stmt.then if stmt.condition.bits else stmt.otherwise)
                continue
            if isinstance(stmt, Block) and stmt.label not in breaks_out(stmt.body):
                pending += reversed(stmt.body)
                continue
            if isinstance(stmt, Assign) and self._assignments[stmt.target] == 1:
                value = substitute(stmt.value, known)
                if self._unsettled.isdisjoint(variables(value)) and _is_worth_expanding(value):
                    known[stmt.target] = value
            self._unsettled -= {var for var in targets(stmt) if self._assignments[var] == 1}
            result.append(map_bodies(stmt, lambda inner: self.body(inner, known)))
            if not falls_through((result[-1],)):
                break
        return tuple(result)

    @staticmethod
    def _with_known_operands(stmt: Stmt, known: Mapping[Var, Expr]) -> Stmt:
        def atoms_only(expr: Expr) -> Expr:
            atoms = {var: known[var] for var in variables(expr) if var in known and not isinstance(known[var], Op)}
            return substitute(expr, atoms)

        if isinstance(stmt, Assign | Call):
            return map_operands(stmt, atoms_only)
        if isinstance(stmt, Store):
            return Store(substitute(stmt.address, known), atoms_only(stmt.value), stmt.site)
        return map_operands(stmt, lambda expr: substitute(expr, known))


def _is_pure(stmt: Stmt) -> bool:
    if isinstance(stmt, Call):
        return not stmt.sets_errno and stmt.name != PREFETCH
    return isinstance(stmt, Assign | Load | Alloc)


def _without_dead_code(body: Body) -> Body:
    sources: dict[Var, list[Var]] = defaultdict(list)
    pending: list[Var] = []
    for stmt in statements(body):
        reads = variables(*operands(stmt))
        if _is_pure(stmt):
            for var in targets(stmt):
                sources[var] += reads
        else:
            pending += reads
    needed: set[Var] = set()
    while pending:
        if (var := pending.pop()) not in needed:
            needed.add(var)
            pending += sources[var]

    def visit(stmt: Stmt) -> Body:
        if isinstance(stmt, If) and not stmt.then and not stmt.otherwise:
            return ()
        return () if _is_pure(stmt) and needed.isdisjoint(targets(stmt)) else (stmt,)

    return rewrite(body, visit)
