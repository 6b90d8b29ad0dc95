"""The estimate of a loop's size that the host makes inline, each time it reaches the loop.

For a tiny loop this is all that xcc costs, so it is a product of trip counts and no more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Assign, Body, Expr, For, If, Load, Loop, Opcode, Stmt, Var
from xcc.ir.tidy import remove_dead
from xcc.ir.walk import assigned_in, bodies, operands, read_in, statements, subexpressions, variables
from xcc.polyhedral.poly import ONE, Poly
from xcc.polyhedral.spelling import Speller

_ALWAYS = 1 << 40  # where nothing cheap tells the size
_MOST_STATEMENTS = 40


def nest_sizes(body: Body, limit_of: Callable[[For], Poly | None], at_least_one: Callable[[Poly], Poly]) -> list[Poly]:
    """The counts, constant ones aside, along the deepest nest of `body`."""

    def outermost(inner: Body) -> Iterator[For | Loop]:
        for stmt in inner:
            if isinstance(stmt, For | Loop):
                yield stmt
            else:
                yield from (loop for part in bodies(stmt) for loop in outermost(part))

    loops = list(outermost(body))
    best: list[Poly] = []
    for loop in loops:
        sizes = nest_sizes(loop.body, limit_of, at_least_one)
        limit = limit_of(loop) if isinstance(loop, For) else None
        if limit is not None and limit.constant is None:
            # An empty loop must not hide the work of the others.
            sizes = [limit if len(loops) == 1 else at_least_one(limit), *sizes]
        best = max(best, sizes, key=len)
    return best


def make_gate(ahead: Body, inputs: Sequence[Var], sizes: Sequence[Poly], names: Names) -> tuple[Body, Expr]:
    """`ahead` computes the parameters, without a fault. The first of `sizes` is the loop's own count."""
    for kept in range(len(sizes), 0, -1):
        extra: list[Stmt] = []
        spell = Speller(names, extra, checked=False)
        factors = [size for size in sizes[:kept] if size != ONE] or [ONE]
        value = spell.name(reduce(lambda a, b: op(Opcode.MUL, a, b), map(spell, factors)))
        body = remove_dead((*ahead, *extra), variables(value), lambda _: False)
        if _is_cheap(body) and set(inputs).union(assigned_in(body)).issuperset((*read_in(body), *variables(value))):
            return body, value
    return (), i64(_ALWAYS)


def _is_cheap(body: Body) -> bool:
    listed = list(statements(body))
    floats = any(node.type.is_float for stmt in listed for expr in operands(stmt) for node in subexpressions(expr))
    return len(listed) <= _MOST_STATEMENTS and not floats and all(isinstance(s, Assign | Load | If) for s in listed)
