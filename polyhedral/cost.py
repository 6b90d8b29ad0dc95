"""Rough costs: enough to tell a trivial loop from a heavy one, and one size from another."""

from __future__ import annotations

from collections.abc import Callable

from xcc.ir.build import DIVISIONS
from xcc.ir.nodes import Assign, Body, Call, Const, Copy, Expr, Fill, For, If, Load, Loop, Op, Opcode, Store
from xcc.ir.records import memoised
from xcc.ir.walk import bodies
from xcc.polyhedral.poly import ZERO, Poly

_UNKNOWN_TRIPS = 8
_CALL = 20
_SLOW = DIVISIONS | {Opcode.FDIV, Opcode.SQRT}


@memoised
def _own_cost(expr: Expr) -> int:
    return (4 if expr.code in _SLOW else 1) + sum(map(_own_cost, expr.args)) if isinstance(expr, Op) else 0


def cost(body: Body, trips: Callable[[For], Poly | None] = lambda _: None) -> Poly:
    """Operations in one run of `body`. `trips` gives a loop's count, where it is known."""
    straight, total = 0, ZERO
    for stmt in body:
        if type(stmt) is Assign:
            straight += _own_cost(stmt.value)
        elif isinstance(stmt, Load | Store):
            straight += 1
        elif isinstance(stmt, Call | Copy | Fill):
            straight += _CALL
        elif isinstance(stmt, For):
            inner = cost(stmt.body, trips)
            known = Poly.of(max(stmt.count.signed, 0)) if isinstance(stmt.count, Const) else trips(stmt)
            total += (inner + 1) * (_UNKNOWN_TRIPS if known is None else known)
        elif isinstance(stmt, Loop):
            total += (cost(stmt.body, trips) + 1) * _UNKNOWN_TRIPS
        else:
            straight += isinstance(stmt, If)
            total = sum((cost(part, trips) for part in bodies(stmt)), total)
    return total + straight


def fixed_cost(body: Body) -> int:
    return cost(body).constant or 0
