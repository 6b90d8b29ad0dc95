"""Error exits: failed assertions, `exit`, and jumps out of the loop.

No kernel takes one. The guard shows beforehand that none would be taken, from bounds where
the condition is on indices and by inspection otherwise; if one would, the loop runs as
written, and behaves as it always did.
"""

from __future__ import annotations

from collections.abc import Callable

from xcc.ir.build import negate
from xcc.ir.nodes import TRUE, Body, Expr, If, Leave, Stmt
from xcc.ir.verdict import Refuse
from xcc.ir.walk import map_bodies, statements
from xcc.polyhedral.poly import Poly
from xcc.polyhedral.relations import margin
from xcc.polyhedral.values import Values


def check_leaves(body: Body) -> None:
    """Refuses a loop in which something that no kernel may do depends on the data."""
    for stmt in statements(body):
        if isinstance(stmt, Leave) and (not stmt.fatal or stmt is body[-1]):
            raise Refuse.because(stmt.refusal)


def _leave_of(body: Body) -> Leave | None:
    return body[-1] if body and isinstance(body[-1], Leave) else None


def without_leaves(body: Body, instead: Callable[[Expr], Body]) -> Body:
    """`body` with each way to a `Leave` replaced by what `instead` gives for its condition."""
    out: list[Stmt] = []
    for original in body:
        stmt = original
        if isinstance(stmt, If) and (_leave_of(stmt.then) or _leave_of(stmt.otherwise)):
            fails = _leave_of(stmt.then) is not None
            out += instead(stmt.condition if fails else negate(stmt.condition))
            out += without_leaves(stmt.otherwise if fails else stmt.then, instead)
        elif isinstance(stmt, Leave):
            out += instead(TRUE)
        else:
            out.append(map_bodies(stmt, lambda inner: without_leaves(inner, instead)))
    return tuple(out)


def bounded_exits(values: Values) -> dict[Expr, tuple[Poly, Leave]]:
    """The conditions of the exits that are not taken if a polynomial of the parameters is at least zero."""
    found: dict[Expr, tuple[Poly, Leave] | None] = {}
    for here in values.flow.occurrences:
        stmt = here.stmt
        if not isinstance(stmt, If) or not (leave := _leave_of(stmt.then)):
            continue
        least = None
        test = values.relations.comparison(stmt.condition, holds=False)
        if test and test.code.value not in ("eq", "ne"):
            left, right = (values.known(side, signed=values.relations.is_signed(test)) for side in test.args)
            room = left and right and margin(test.code, left, right)
            # A bound on data is seldom tight, and the guard would fail where the inspector passes.
            if room and all(atom.is_index for atom in room.atoms() if atom.loops):
                least = values.bounds.upper(-room, values.relations.facts(here.place))
        found[stmt.condition] = (-least, leave) if least and stmt.condition not in found else None
    return {condition: bound for condition, bound in found.items() if bound}


def without_bounded_exits(body: Body, conditions: set[Expr]) -> Body:
    out: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, If) and stmt.condition in conditions and _leave_of(stmt.then):
            out += without_bounded_exits(stmt.otherwise, conditions)
        else:
            out.append(map_bodies(stmt, lambda inner: without_bounded_exits(inner, conditions)))
    return tuple(out)
