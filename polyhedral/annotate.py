"""Tells the back ends what else the proof knows: which inner loops are independent, and alias groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from xcc.ir.nodes import Body, Copy, Fill, For, Load, Stmt, Store, Var
from xcc.ir.records import replace
from xcc.ir.verdict import Refuse
from xcc.ir.walk import breaks_out, read_by, rewrite, statements, targets
from xcc.polyhedral.accesses import Access, Kind
from xcc.polyhedral.conflicts import write_pairs
from xcc.polyhedral.dependence import Answer, Clause, Dependences
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.flow import LoopShape
from xcc.polyhedral.inspector import accesses_of
from xcc.polyhedral.poly import Poly


def _mentions(body: Iterable[Stmt]) -> Counter[Var]:
    return Counter(var for stmt in statements(body) for var in (*targets(stmt), *read_by(stmt)))


def _group(access: Access) -> Hashable:
    """The guard keeps different pointers apart, but not one inspected access from another."""
    return Kind.DYNAMIC if access.kind is Kind.DYNAMIC else access.root


def mark_independent(draft: Draft, body: Body, wanted: Sequence[Var]) -> Body:
    """Expects each `Site.group` to be the number of an access. `wanted` are read after the body."""
    everywhere = _mentions(body) + Counter(wanted)

    def marked(loop: For) -> For:
        inside = _mentions((loop,))
        own = {var for stmt in statements((loop,)) for var in targets(stmt)}
        shared = [var for var in own if inside[var] < everywhere[var]]
        holds = all(var.type.is_int for var in shared) and not breaks_out(loop.body) and is_disjoint(loop, own)
        return replace(loop, independent=holds and not shared, disjoint=holds and bool(shared))

    def is_disjoint(loop: For, own: set[Var]) -> bool:
        made = [access for stmt in statements(loop.body) for access in accesses_of(stmt, draft.model.accesses)]
        made = [access for access in made if not (access.kind is Kind.PRIVATE and access.root in own)]
        conditions: list[Poly] = []
        for write, other in write_pairs(made):
            needed = _kept_apart_by(write, other, draft.shapes[loop.label], draft.dependences)
            if needed is None:
                return False
            conditions += needed
        for condition in dict.fromkeys(conditions):
            draft.guard.prefer(condition)
        return True

    return rewrite(body, lambda stmt: (marked(stmt) if isinstance(stmt, For) else stmt,))


def with_alias_groups(body: Body, accesses: Sequence[Access]) -> Body:
    """Replaces the numbers of the accesses."""
    numbers: dict[Hashable, int] = {}

    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, Load | Store | Copy | Fill):
            return (stmt,)
        groups = {_group(access) for access in accesses_of(stmt, accesses)}
        number = numbers.setdefault(groups.pop(), len(numbers)) if len(groups) == 1 and None not in groups else None
        return (replace(stmt, site=replace(stmt.site, group=number)),)

    return rewrite(body, visit)


def _kept_apart_by(write: Access, other: Access, loop: LoopShape, dependences: Dependences) -> Clause | None:
    """What the guard must check for them to be independent in `loop`; None if nothing is enough."""
    if write.root is None or other.root is None or write.root != other.root:
        named = None not in (write.root, other.root) and write.kind is not Kind.DYNAMIC
        return () if write.kind is not other.kind or named else None
    try:
        answer = dependences.between(write, other, loop).answer
        if answer is Answer.NEVER:
            return ()
        return dependences.by_rows(write, other, loop) if answer is Answer.GUARDED else None
    except Refuse:  # out of budget
        return None
