"""Rough costs: enough to tell a trivial loop from a heavy one, and one size from another."""

from __future__ import annotations

from collections.abc import Callable

from xcc.ir.build import DIVISIONS
from xcc.ir.nodes import Assign, Body, Call, Const, Copy, Expr, Fill, For, If, Load, Loop, Op, Opcode, Store
from xcc.ir.walk import bodies, operands, subexpressions
from xcc.polyhedral.poly import ZERO, Poly

_UNKNOWN_TRIPS = 8
_CALL = 20
_SLOW = DIVISIONS | {Opcode.FDIV, Opcode.SQRT}


def _own_cost(expr: Expr) -> int:
    return sum(4 if node.code in _SLOW else 1 for node in subexpressions(expr) if isinstance(node, Op))


def cost(body: Body, trips: Callable[[For], Poly | None] = lambda _: None) -> Poly:
    """Operations in one run of `body`. `trips` gives a loop's count, where it is known."""
    total = ZERO
    for stmt in body:
        inner = sum((cost(part, trips) for part in bodies(stmt)), ZERO)
        if isinstance(stmt, For):
            known = Poly.of(max(stmt.count.signed, 0)) if isinstance(stmt.count, Const) else trips(stmt)
            total += (inner + 1) * (_UNKNOWN_TRIPS if known is None else known)
        elif isinstance(stmt, Loop):
            total += (inner + 1) * _UNKNOWN_TRIPS
        elif isinstance(stmt, Call | Copy | Fill):
            total += _CALL
        elif isinstance(stmt, Assign):
            total += sum(map(_own_cost, operands(stmt)))
        else:
            total += inner + isinstance(stmt, Load | Store | If)
    return total


def fixed_cost(body: Body) -> int:
    return cost(body).constant or 0
