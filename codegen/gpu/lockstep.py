"""Lets the threads of a group work together, although some have no item and others give up.

Every thread must reach every barrier. So the few statements that lead to barriers are run by all,
and the rest of the iteration is cut into pieces, which a thread skips once it is out of the work.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import groupby

from xcc.codegen.gpu.host_values import HostValues
from xcc.codegen.gpu.kernel import GIVES_UP
from xcc.codegen.liveness import Liveness
from xcc.ir.build import Names, all_of, const, i64, negate, op
from xcc.ir.nodes import TRUE, Assign, Block, Body, Break, Const, Expr, For, If, Opcode, Stmt, Type
from xcc.ir.walk import assigned_in, breaks_out, map_bodies, rewrite, statements

_MOST_STEPS = 1 << 30


class Lockstep:
    """`item` is the label of the block that giving up leaves."""

    def __init__(self, item: int, host: HostValues, names: Names) -> None:
        self.has_item = names.var("has_item", Type.I1)
        self.group_bytes = 0
        self._item, self._host, self._names = item, host, names
        self._pieces: set[int] = set()

    def common_loops(self, body: Body, least_count: int) -> Iterator[For]:
        """The outermost loops that all threads enter alike, and leave early only to give up."""
        for stmt in body:
            if isinstance(stmt, If) and self._host.is_uniform(stmt.condition):
                yield from self.common_loops((*stmt.then, *stmt.otherwise), least_count)
            elif isinstance(stmt, For) and self._host.is_uniform(stmt.count) and breaks_out(stmt.body) <= {self._item}:
                is_short = isinstance(stmt.count, Const) and stmt.count.signed < least_count
                yield from () if is_short else (stmt,)

    def count_of(self, loop: For) -> Expr:
        """Its count, which is not negative and leaves room for sums in 32 bits."""
        count = self._host.keep(op(Opcode.SMAX, loop.count, i64(0)))
        self._host.require(op(Opcode.SLT, count, i64(_MOST_STEPS)))
        return count

    def piece(self, body: Body, condition: Expr = TRUE) -> Stmt:
        """Runs `body` in the threads that are still at work, and in which `condition` holds."""
        return If(all_of((self.has_item, negate(GIVES_UP), condition)), (self.for_all(body),))

    def for_all(self, body: Body) -> Stmt:
        """Runs `body` in every thread. One that gives up skips only the rest of it."""
        self._pieces.add(label := self._names.label())
        return Block(label, body)

    def rebuilt(
        self,
        body: Body,
        labels: Collection[int],
        change: Callable[[For], Body],
        condition: Callable[[Stmt], Expr] = lambda _: TRUE,
    ) -> Body:
        """Applies `change` to some common loops, and makes pieces of all else, each under its `condition`."""
        out: list[Stmt] = []
        for shared, run in groupby(body, lambda stmt: None if _leads_to(stmt, labels) else condition(stmt)):
            if shared is not None:
                out.append(self.piece(tuple(run), shared))
                continue
            for stmt in run:
                if isinstance(stmt, For):
                    out += change(stmt)
                else:
                    out.append(map_bodies(stmt, lambda part: self.rebuilt(part, labels, change, condition)))
        return tuple(out)

    def for_item(self, has_item: Expr, work: Body) -> Body:
        return (Assign(self.has_item, has_item), *work) if self._pieces else (If(has_item, work),)

    def with_values(self, body: Body) -> Body:
        """A skipped piece assigns nothing, so what passes between pieces starts as zero."""
        unset = Liveness(body).at_start if self._pieces else ()
        return (
            *(Assign(var, const(var.type, 0)) for var in assigned_in(body) if var in unset and var != GIVES_UP),
            *body,
        )

    def confined(self, body: Body) -> Body:
        """Makes giving up leave only its own piece. It comes after all the passes that may give up."""

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, Block) or stmt.label not in self._pieces:
                return (stmt,)
            leave = Break(stmt.label)
            return rewrite((stmt,), lambda it: (leave if isinstance(it, Break) and it.label == self._item else it,))

        return rewrite(body, visit) if self._pieces else body


def steps_of(body: Body, labels: Collection[int]) -> Iterator[Stmt]:
    """What `Lockstep.rebuilt` takes whole, in order: those loops, and the statements of the pieces."""
    for stmt in body:
        if isinstance(stmt, If) and _leads_to(stmt, labels):
            yield from steps_of((*stmt.then, *stmt.otherwise), labels)
        else:
            yield stmt


def _leads_to(stmt: Stmt, labels: Collection[int]) -> bool:
    return any(isinstance(inner, For) and inner.label in labels for inner in statements((stmt,)))
