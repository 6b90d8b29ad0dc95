"""How large a run of the loop is: the work that the runtime is told, and the host's gate.

The gate is worked out inline each time that the loop is reached. For a tiny loop it is all
that xcc costs, so it is a product of trip counts and no more.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from xcc.ir.build import i64, op
from xcc.ir.nodes import Assign, Body, Const, Copy, Expr, Fill, For, If, Load, Loop, Opcode, Stmt
from xcc.ir.tidy import remove_dead
from xcc.ir.walk import assigned_in, bodies, breaks_out, operands, read_in, statements, subexpressions, variables
from xcc.polyhedral.cost import cost
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.poly import ONE, Poly
from xcc.polyhedral.spelling import Speller

LEAST_FIXED_WORK = 1000  # operations; below this, a loop of constant size is left to clang
_MOST_COUNTED_TRIPS = 1 << 20  # in estimates, where a bound such as INT_MAX would drown the rest
_ALWAYS = 1 << 40  # the gate, where nothing cheap tells the size
_MOST_GATE_STATEMENTS = 40


def most_trips(draft: Draft, loop: For) -> Poly | None:
    """A bound on an inner loop's count, in the parameters; negative if it never runs."""
    counted = draft.values.induction.counted(draft.shapes[loop.label])
    return None if counted is None else draft.values.bounds.upper(counted.limits[0])


def _usual_trips(draft: Draft, loop: For) -> Poly | None:
    return None if breaks_out(loop.body) else most_trips(draft, loop)


def work_of(draft: Draft, body: Body) -> Poly:
    derived = draft.values.derived

    def trips(loop: For) -> Poly | None:
        most = _usual_trips(draft, loop)
        return most and derived.minimum(derived.positive_part(most), Poly.of(_MOST_COUNTED_TRIPS))

    return draft.model.counted.count * (cost(body, trips) + 1)


def is_always_small(draft: Draft, body: Body, least: int = LEAST_FIXED_WORK) -> bool:
    def has_open_size(stmt: Stmt) -> bool:
        if isinstance(stmt, Copy | Fill):
            return not isinstance(stmt.size, Const) or stmt.size.bits > LEAST_FIXED_WORK
        if isinstance(stmt, For):
            return not isinstance(stmt.count, Const) and _usual_trips(draft, stmt) is None
        return isinstance(stmt, Loop)

    count, work = draft.model.counted.count.constant, work_of(draft, body).constant
    if count is not None and count < 2:
        return True
    return work is not None and work < least and not any(map(has_open_size, statements(body)))


def make_gate(draft: Draft, body: Body) -> tuple[Body, Expr]:
    """The statements of the gate, and its value. Inner counts that would cost too much are left out."""
    model, counted = draft.model, draft.model.counted
    ahead = (*(Load(cell.initial, cell.address) for cell in model.prepared.cells if cell.always_readable), *model.ahead)
    sizes = [counted.limits[0] if len(counted.limits) == 1 else counted.count, *_nest_sizes(draft, body)]
    for kept in range(len(sizes), 0, -1):
        extra: list[Stmt] = []
        spell = Speller(draft.names, extra, checked=False)
        factors = sizes[:kept] if kept > 1 else [draft.values.derived.stand_in(sizes[0])]
        value = spell.name(reduce(lambda a, b: op(Opcode.MUL, a, b), map(spell, factors)))
        gate = remove_dead((*ahead, *extra), variables(value), lambda _: False)
        if _is_cheap(gate) and {*model.ports, *assigned_in(gate)}.issuperset((*read_in(gate), *variables(value))):
            return gate, value
    return (), i64(_ALWAYS)


def _outermost_loops(body: Body) -> Iterator[For | Loop]:
    for stmt in body:
        if isinstance(stmt, For | Loop):
            yield stmt
        else:
            yield from (loop for part in bodies(stmt) for loop in _outermost_loops(part))


def _nest_sizes(draft: Draft, body: Body) -> list[Poly]:
    """The counts, constant ones aside, along the deepest nest of `body`."""
    loops = list(_outermost_loops(body))
    best: list[Poly] = []
    for loop in loops:
        sizes = _nest_sizes(draft, loop.body)
        most = _usual_trips(draft, loop) if isinstance(loop, For) else None
        if most is not None and most.constant is None:
            # An empty loop must not hide the work of the others.
            sizes = [most if len(loops) == 1 else draft.values.derived.maximum(most, ONE), *sizes]
        best = max(best, sizes, key=len)
    return best


def _is_cheap(body: Body) -> bool:
    listed = list(statements(body))
    floats = any(node.type.is_float for stmt in listed for expr in operands(stmt) for node in subexpressions(expr))
    plain = all(isinstance(stmt, Assign | Load | If) for stmt in listed)
    return len(listed) <= _MOST_GATE_STATEMENTS and plain and not floats
