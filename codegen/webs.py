"""Splits a variable whose assignments fall into groups that no read connects.

Whether a variable varies across lanes is decided once for all its assignments, so a counter
that starts at zero should not share its name with the count that each lane ends with.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from xcc.codegen.liveness import Live, Liveness
from xcc.ir.build import Names
from xcc.ir.nodes import Block, Body, Break, For, If, Loop, Stmt, Var
from xcc.ir.walk import map_bodies, map_operands, map_targets, renamed, substitute, targets

_Versions = dict[Var, Var]  # the version of each variable that reaches a place; by default, the variable itself


def split_webs(body: Body, read_after: Collection[Var], names: Names) -> Body:
    """Variables keep their names where they enter `body`, and where those of `read_after` leave it."""
    webs = _Webs(Liveness(body, read_after), names)
    versioned, end = webs.body(body, {})
    webs.meet([{}, end], frozenset(read_after))
    return renamed(versioned, {version: webs.find(version) for version in webs.parents})


class _Webs:
    """Gives each assignment a version of its own, and unites the versions that meet while live."""

    def __init__(self, live: Liveness, names: Names) -> None:
        self._live, self._names = live, names
        self.parents: _Versions = {}
        self._breaks: dict[int, list[_Versions | None]] = defaultdict(list)

    def find(self, version: Var) -> Var:
        while version in self.parents:
            version = self.parents[version]
        return version

    def meet(self, arrivals: list[_Versions | None], live: Live) -> _Versions | None:
        """None stands for a path that does not arrive."""
        paths = [path for path in arrivals if path is not None]
        for path in paths[1:]:
            for var in live:
                roots = {self.find(paths[0].get(var, var)), self.find(path.get(var, var))}
                if len(roots) == 2:
                    # An original name always wins, and otherwise the choice must not depend on hashing.
                    winner, loser = (root for _, _, root in sorted((root != var, root.name, root) for root in roots))
                    self.parents[loser] = winner
        return dict(paths[0]) if paths else None

    def body(self, body: Body, start: _Versions) -> tuple[Body, _Versions | None]:
        result: list[Stmt] = []
        versions: _Versions | None = dict(start)
        for stmt in body:
            if versions is None:
                break
            stmt, versions = self._statement(stmt, versions)
            result.append(stmt)
        return tuple(result), versions

    def _statement(self, original: Stmt, versions: _Versions) -> tuple[Stmt, _Versions | None]:
        stmt = map_operands(original, lambda expr: substitute(expr, versions))
        if isinstance(stmt, Break):
            self._breaks[stmt.label].append(versions)
            return stmt, None
        if not isinstance(stmt, If | Block | Loop | For):
            versions |= {var: self._names.var(var.name, var.type) for var in targets(stmt)}
            return map_targets(stmt, versions.__getitem__), versions

        ends: list[_Versions | None] = []

        def inside(body: Body) -> Body:
            result, end = self.body(body, versions)
            ends.append(end)
            return result

        stmt = map_bodies(stmt, inside)
        if isinstance(stmt, If):
            return stmt, self.meet(ends, self._live.after_if[id(original)])
        assert isinstance(stmt, Block | Loop | For)
        if not isinstance(stmt, Block):
            head = self.meet([versions, *ends], self._live.between_iterations[stmt.label])
            ends = [head] if isinstance(stmt, For) else []
        return stmt, self.meet([*ends, *self._breaks.pop(stmt.label, ())], self._live.after_label[stmt.label])
