"""Bounds a read through a variable that only ever holds copies of other values.

A search leaves such a variable: `nearest = &spheres[i]`, or `best = i`. Whichever iteration set
it last, it lies within the hull of what was copied. A null pointer is left out, since the program
reads nothing through one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xcc.ir.build import const
from xcc.ir.nodes import Assign, Expr, Op, Opcode, Type, Var
from xcc.polyhedral.bounds import Interval
from xcc.polyhedral.flow import Occurrence, Place
from xcc.polyhedral.poly import Poly, varying
from xcc.polyhedral.values import Values

NULL = const(Type.PTR, 0)


def range_of_choices(values: Values, address: Poly, place: Place) -> Interval | None:
    """The least and the greatest `address` at which a read at `place` may start."""
    chosen = [atom for atom in varying(address) if isinstance(atom.source, Var) and values.flow.is_join(atom.source)]
    if len(chosen) != 1 or (factor := address.coefficient(chosen[0]).constant) is None or factor < 0:
        return None
    assert chosen[0].source is not None
    rest = values.bounds.interval(address.without(chosen), values.relations.facts(place))
    copied = _copied(values, chosen[0].source, place)
    if rest is None or not copied:
        return None
    low = reduce(values.derived.minimum, dict.fromkeys(interval[0] for interval in copied))
    high = reduce(values.derived.maximum, dict.fromkeys(interval[1] for interval in copied))
    return rest[0] + low * factor, rest[1] + high * factor


def _copied(values: Values, start: Expr, where: Place) -> list[Interval] | None:
    """The range of each value that may reach `start`, or None if one has no bounds."""
    flow = values.flow
    found: list[Interval] = []
    opened: set[Expr] = set()
    pending = [(start, where)]
    while pending:
        expr, place = pending.pop()
        if expr == NULL or expr in opened:
            continue
        poly = None if expr.type is Type.PTR and NULL in flow.roots(expr) else values.known(expr, signed=True)
        if poly is not None and (interval := values.bounds.interval(poly, values.relations.facts(place))):
            found.append(interval)
        elif isinstance(expr, Op) and expr.code is Opcode.SELECT:
            pending += ((arm, place) for arm in expr.args[1:])
        elif isinstance(expr, Var) and (definitions := flow.definitions.get(expr)):
            opened.add(expr)
            for here in (copy for definition in definitions for copy in _behind(values, definition)):
                if here is None or not isinstance(here.stmt, Assign):
                    return None
                pending.append((here.stmt.value, here.place))
        else:
            return None
    return found


def _behind(values: Values, copy: Occurrence) -> Sequence[Occurrence | None]:
    """The assignments that stand for `copy`; None for one that is unknown.

    When a count runs out, the index is past its bounds. A variable of that loop then has
    its first value or one that an iteration has handed on, and those are within theirs.
    """
    ended = values.induction.exit_of(copy)
    if ended is None:
        return [copy]
    assert isinstance(copy.stmt, Assign)
    (shape, counted), value = ended, copy.stmt.value
    if counted.at_bottom or shape not in values.place_of(value).loops:
        return [copy]
    carried = shape.carried.get(value) if isinstance(value, Var) else None
    return values.flow.definitions[carried.carrier] if carried else [None]
