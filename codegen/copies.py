"""Gives one name to the variables that only hand a value on, where no two of them are needed at once.

The front end's form has a copy on every path into a join. Under a mask each copy is a blend, and
the path on which nothing happens would cost as much as the other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from xcc.codegen.liveness import Live, Liveness
from xcc.ir.nodes import Assign, Body, If, Stmt, Var
from xcc.ir.walk import renamed, rewrite, statements, targets


class _Interference(Liveness):
    """For each of `among`, the others that are live where it gets a different value."""

    def __init__(self, body: Body, at_end: Collection[Var], among: Collection[Var]) -> None:
        self._among = frozenset(among)
        self.rivals: dict[Var, set[Var]] = defaultdict(set)
        super().__init__(body, at_end)

    def _statement(self, stmt: Stmt, live: Live) -> Live:
        if isinstance(stmt, Assign) and stmt.target in self._among:
            for other in (live & self._among) - {stmt.target, stmt.value}:
                self.rivals[stmt.target].add(other)
                self.rivals[other].add(stmt.target)
        return super()._statement(stmt, live)


def coalesce_copies(body: Body, varying: Collection[Var], read_after: Collection[Var]) -> Body:
    """Only `varying` variables are joined, so that none loses its uniformity."""
    computed = {var for stmt in statements(body) if not isinstance(stmt, Assign) for var in targets(stmt)}
    copies = [
        (stmt.target, stmt.value)
        for stmt in statements(body)
        if isinstance(stmt, Assign) and isinstance(stmt.value, Var) and stmt.value in varying and stmt.target in varying
    ]
    # A variable that only copies feed, as opposed to the result of an operation, which needs no blend.
    among = {target for target, _ in copies} - computed
    if not any(value in among for _, value in copies):
        return body
    graph = _Interference(body, read_after, among)
    pinned = graph.at_start.union(read_after)
    groups = {var: [var] for var in among}  # each starts with the name that all will have
    for target, value in copies:
        if target not in among or value not in among or groups[target] is groups[value]:
            continue
        first, second = sorted((groups[value], groups[target]), key=lambda group: group[0] not in pinned)
        if second[0] not in pinned and all(graph.rivals[var].isdisjoint(second) for var in first):
            first += second
            groups |= dict.fromkeys(second, first)

    def visit(stmt: Stmt) -> Body:
        is_copy = isinstance(stmt, Assign) and stmt.target == stmt.value
        return () if is_copy or (isinstance(stmt, If) and not stmt.then and not stmt.otherwise) else (stmt,)

    return rewrite(renamed(body, {var: group[0] for var, group in groups.items() if var != group[0]}), visit)
