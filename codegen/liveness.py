"""Which variables may still be read, at the places where control flow meets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from xcc.ir.nodes import Block, Body, Break, For, If, Loop, Stmt, Var
from xcc.ir.walk import assigned_in, operands, targets, variables

Live = frozenset[Var]


class Liveness:
    """Statements are known by label, or by `id` for an `If`. One that occurs twice gets the union."""

    def __init__(self, body: Body, at_end: Iterable[Var] = ()) -> None:
        self.after_label: dict[int, Live] = defaultdict(frozenset)
        self.between_iterations: dict[int, Live] = defaultdict(frozenset)
        self.after_if: dict[int, Live] = defaultdict(frozenset)
        self.before_else: dict[int, Live] = defaultdict(frozenset)
        self.at_start = self._body(body, frozenset(at_end))

    def _body(self, body: Body, live: Live) -> Live:
        for stmt in reversed(body):
            live = self._statement(stmt, live).union(variables(*operands(stmt)))
        return live

    def _statement(self, stmt: Stmt, live: Live) -> Live:
        if isinstance(stmt, Break):
            return self.after_label[stmt.label]
        if isinstance(stmt, If):
            self.after_if[id(stmt)] |= live
            self.before_else[id(stmt)] |= self._body(stmt.otherwise, live)
            return self._body(stmt.then, live) | self.before_else[id(stmt)]
        if not isinstance(stmt, Block | Loop | For):
            return live.difference(targets(stmt))
        self.after_label[stmt.label] |= live
        if isinstance(stmt, Block):
            return self._body(stmt.body, live)
        # Starting from the last answer keeps a nest of loops from costing two passes at each level.
        head = self.between_iterations[stmt.label] | (live if isinstance(stmt, For) else frozenset())
        while not (found := self._body(stmt.body, head).difference(targets(stmt))) <= head:
            head |= found
        self.between_iterations[stmt.label] = head
        return head


def carried_by(loop: For | Loop) -> Live:
    """The variables that one iteration assigns and the next may read."""
    return Liveness(loop.body).at_start.intersection(assigned_in(loop.body))
