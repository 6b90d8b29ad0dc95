"""The part of the guard that goes through the loop without doing its work.

It is a slice of the body: just enough to see that no error exit is taken, and where the
accesses go whose addresses come from data. It makes only loads that the program would
make, since each is checked against the loop's writes before its value is used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from xcc.ir.build import any_of, i64, negate, op
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Body,
    Copy,
    Expr,
    Fill,
    For,
    If,
    Leave,
    Load,
    Mode,
    Opcode,
    Require,
    Stmt,
    Store,
    Touch,
    Var,
)  # fmt: skip
from xcc.ir.records import dataclass, replace
from xcc.ir.tidy import slice_with_storage
from xcc.ir.verdict import Reason, Refuse
from xcc.ir.walk import assigned_in, breaks_out, contains, read_in, rewrite, statements, targets, writes_memory
from xcc.polyhedral.accesses import Access, Footprint, Kind
from xcc.polyhedral.bounds import Interval
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.exits import without_leaves
from xcc.polyhedral.hoist import may_alias
from xcc.polyhedral.poly import Atom, Poly
from xcc.polyhedral.privatize import Replica
from xcc.polyhedral.spelling import quoted

C = Opcode
_ACCESSES = (Load, Store, Copy, Fill)
_LONGEST_PLAIN_SPAN = 1 << 61


def accesses_of(stmt: Stmt, accesses: Sequence[Access]) -> Sequence[Access]:
    """The accesses that a statement of the canonical body makes. A copy's read is numbered before its write."""
    if not isinstance(stmt, _ACCESSES) or stmt.site.group is None:
        return ()
    return accesses[stmt.site.group - isinstance(stmt, Copy) : stmt.site.group + 1]


def slice_of(body: Body, accesses: Sequence[Access], matters: Callable[[Stmt], bool]) -> Body:
    """What the chosen statements depend on, with the writes to any private storage that they read."""

    def roots(stmt: Stmt, writes: bool) -> list[object]:
        made = accesses_of(stmt, accesses)
        return [it.root for it in made if it.writes == writes and it.kind in (Kind.PRIVATE, Kind.REDIRECTED)]

    return slice_with_storage(body, matters, roots)


@dataclass(frozen=True, slots=True)
class Inspection:
    body: Body = ()
    in_order: bool = False
    reads: tuple[Access, ...] = ()  # the static reads that it makes, which no write may come before


class Inspector:
    """`writes` are all the loop's writes to shared memory."""

    def __init__(self, draft: Draft, writes: Sequence[Access]) -> None:
        self._values = draft.values
        self._accesses = draft.model.accesses
        self._writes = writes
        self._spell, self._wrapping = draft.guard.spell, draft.spell
        self._names = draft.names
        self._scattered = [write for write in writes if write.kind is Kind.DYNAMIC]
        launch = draft.values.flow.launch.label
        self._is_inner_index: Callable[[Atom], bool] = lambda atom: atom.is_index and atom.loops != {launch}

    def build(
        self, body: Body, watched: Sequence[Access], apart: Callable[[Access, Access], bool], kept: Sequence[Stmt] = ()
    ) -> Inspection:
        """`watched` are the dynamic accesses to check, and `apart` tells pairs that need no check.

        The statements in `kept` run too, with all that they depend on.
        """
        has_exits = contains(body, Leave)
        if not watched and not has_exits:
            return Inspection()
        # The first slice tells which loads the inspector makes, and the second protects them.
        reads = self._shared_reads(self._sliced(body, {access: [] for access in watched}, everything=True))
        against: dict[Access, list[Access]] = {}
        for access in dict.fromkeys([*watched, *(read for read in reads if read.kind is Kind.DYNAMIC)]):
            others = [o for o in (reads if access.writes else self._writes) if o.footprint and not apart(access, o)]
            if access.writes:  # C's rule on types says that a load never sees a store of another type
                against[access] = [other for other in others if may_alias(access.site.tag, other.site.tag)]
            else:  # with scattered writes, the runtime checks all but what the inspector itself must read
                against[access] = others if access in reads or not self._scattered else []
        for read in reads:
            self._check_readable(read, apart)
        reported = set(watched) if self._scattered else set()
        sliced = self._sliced(body, against, everything=False, reported=reported, kept=kept)
        return Inspection(
            _collapsed(sliced), has_exits or bool(self._scattered), tuple(r for r in reads if r.footprint)
        )

    def scan(self, body: Body, histogram: Replica, index: Var, count: Expr) -> tuple[Body, list[Access]]:
        """Finds the range of a histogram's bins, in the setup. Also gives the reads that this takes."""
        low, high = (self._spell_end(end) for end in (histogram.low, histogram.high))
        bins = {access for access in histogram.accesses if access.writes}

        def measured(reads: list[Access]) -> Body:
            def visit(stmt: Stmt) -> Iterator[Stmt]:
                for access in bins.intersection(accesses_of(stmt, self._accesses)):
                    start, end = self._spell(access.address), self._spell(access.address + access.size)
                    hulls = [r.footprint for r in reads if r.footprint and may_alias(r.site.tag, access.site.tag)]
                    yield Require(negate(any_of(self._overlaps(start, end, hull) for hull in hulls)))
                    yield from (Assign(low, op(C.SMIN, low, start)), Assign(high, op(C.SMAX, high, end)))
                yield stmt

            def matters(stmt: Stmt) -> bool:
                return isinstance(stmt, Require | Leave) or not {low, high}.isdisjoint(targets(stmt))

            return slice_of(rewrite(body, visit), self._accesses, matters)

        draft = measured([])
        reads = self._shared_reads(draft)
        if (
            any(isinstance(s, Leave | Alloc) for s in statements(draft))
            or self._scattered
            or not all(r.footprint for r in reads)
        ):
            site = histogram.accesses[0].site
            raise Refuse(Reason.UNKNOWN_ADDRESS, f"the range of {quoted(site)} cannot be found in advance", site.loc)
        loop = For(self._names.label(), index, count, measured(reads))
        return (Assign(low, i64(1 << 62)), Assign(high, i64(0)), loop), reads

    def _spell_end(self, end: Poly) -> Var:
        var = end.atoms()[0].recipe(self._spell)
        assert isinstance(var, Var)
        return var

    def _check_readable(self, read: Access, apart: Callable[[Access, Access], bool]) -> None:
        for write in self._scattered if read.kind is Kind.DYNAMIC else ():
            if may_alias(read.site.tag, write.site.tag) and not apart(read, write):
                text = f"an address or an exit depends on {quoted(read.site)}, which {quoted(write.site)} may write"
                raise Refuse(Reason.UNKNOWN_ADDRESS, text, read.site.loc, write.site.loc)

    def _shared_reads(self, sliced: Body) -> list[Access]:
        made = [access for stmt in statements(sliced) for access in accesses_of(stmt, self._accesses)]
        return [access for access in made if access.kind in (Kind.STATIC, Kind.DYNAMIC)]

    def _sliced(
        self,
        body: Body,
        against: Mapping[Access, list[Access]],
        *,
        everything: bool,
        reported: set[Access] | None = None,
        kept: Sequence[Stmt] = (),
    ) -> Body:
        def visit(stmt: Stmt) -> Iterator[Stmt]:
            for access in accesses_of(stmt, self._accesses):
                if access in against:
                    low, high = self._span(access)
                    hulls = dict.fromkeys(other.footprint for other in against[access] if other.footprint)
                    yield from (Require(self._misses(low, high, hull)) for hull in hulls)
                    if everything or access in (reported or ()):
                        yield Touch(self._spell(low), self._spell(high), Mode.MAY_WRITE if access.writes else Mode.READ)
            yield stmt

        checked = without_leaves(rewrite(body, visit), lambda reached: (Require(negate(reached)),))
        return slice_of(checked, self._accesses, lambda stmt: isinstance(stmt, Require | Touch) or stmt in kept)

    def _span(self, access: Access) -> Interval:
        """All that it touches as the inner loops run, so that those whose index it needs no more can go."""
        bounds = self._values.bounds
        high = bounds.upper(access.address + access.size, over=self._is_inner_index)
        low = bounds.upper(-access.address, over=self._is_inner_index)
        return (access.address, access.address + access.size) if low is None or high is None else (-low, high)

    def _misses(self, low: Poly, high: Poly, other: Footprint) -> Expr:
        """If the span's length cannot overflow, one comparison of wrapped numbers will do. An empty one may fail it."""
        length = high - low
        if max(map(abs, length.limits())) > _LONGEST_PLAIN_SPAN:
            return negate(self._overlaps(self._spell(low), self._spell(high), other))
        extent = self._values.derived.positive_part(other.high - other.low)
        limit = op(C.ADD, self._spell(extent), self._wrapping(length - 1))
        return op(C.UGE, op(C.SUB, self._wrapping(high - 1), self._spell(other.low)), limit)

    def _overlaps(self, low: Expr, high: Expr, other: Footprint) -> Expr:
        return op(C.AND, op(C.SLT, low, self._spell(other.high)), op(C.SLT, self._spell(other.low), high))


def _collapsed(body: Body) -> Body:
    """A loop whose iterations are all alike needs to run only once, and so does a check that is alike in all."""
    everywhere = Counter(var for stmt in statements(body) for var in targets(stmt))

    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, For):
            return (stmt,)
        if stmt.index in read_in(stmt.body) or writes_memory(stmt.body):
            return _with_steady_checks_first(stmt)
        inside = Counter(var for part in statements(stmt.body) for var in targets(part))
        carries = any(inside[var] < everywhere[var] for var in assigned_in(stmt.body))
        if carries or stmt.label in breaks_out(stmt.body):
            return (stmt,)
        return (If(op(C.SGT, stmt.count, i64(0)), stmt.body),)

    return rewrite(body, visit)


def _with_steady_checks_first(loop: For) -> Body:
    changing = set(assigned_in((loop,)))
    steady = [stmt for stmt in loop.body if isinstance(stmt, Require) and changing.isdisjoint(read_in((stmt,)))]
    if not steady or breaks_out(loop.body):
        return (loop,)
    rest = replace(loop, body=tuple(stmt for stmt in loop.body if stmt not in steady))
    return (If(op(C.SGT, loop.count, i64(0)), (*steady, rest)),)
