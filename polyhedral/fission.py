"""Splits a loop into a part that keeps its order and a part that does not.

Either the ordered part comes last, as for a float sum of what the iterations compute, or it
comes first, as for a random number that each iteration uses. Values pass between the two
in buffers, with a slot for each time that a statement runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from xcc.ir.build import Names, cast, i64, op
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Block,
    Body,
    Call,
    Copy,
    Expr,
    For,
    Leave,
    Load,
    Loop,
    Op,
    Opcode,
    Stmt,
    Store,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.records import dataclass, field
from xcc.ir.tidy import remove_dead
from xcc.ir.verdict import Refusal
from xcc.ir.walk import (
    assigned_in,
    bodies,
    breaks_out,
    contains,
    map_bodies,
    map_operands,
    read_by,
    statements,
    targets,
    variables,
    with_bodies,
    writes_memory,
)  # fmt: skip
from xcc.polyhedral.accesses import Access, Kind
from xcc.polyhedral.cost import fixed_cost
from xcc.polyhedral.flow import Root
from xcc.polyhedral.hoist import can_fault
from xcc.polyhedral.inspector import accesses_of
from xcc.polyhedral.poly import Poly
from xcc.polyhedral.spelling import Speller

C = Opcode
_MOST_BUFFERS = 6
_PASSING = 4  # operations that a value's trip through memory is worth
_LEAST_RATIO = 3  # of the unordered work to the ordered, with the passing of values, for threads to gain
Nest = tuple[For | Loop, ...]


@dataclass(slots=True)
class Split:
    parallel: Body = ()
    ordered: Body = ()  # one iteration
    comes_first: bool = False
    accesses: set[Access] = field(default_factory=set)  # those that the ordered part makes
    buffers: list[tuple[Var, Poly]] = field(default_factory=list)  # each with its size
    cause: Refusal | None = None  # why some of the loop keeps its order


class _UnsplittableError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Splitter:
    """`most_trips` bounds an inner loop's count by a polynomial of the parameters, never negative."""

    accesses: Sequence[Access]
    index: Var
    count: Poly
    most_trips: Callable[[For], Poly | None]
    spell: Speller
    names: Names

    def split(self, body: Body, tails: Body, roots: set[Root | None], wanted: Sequence[Var]) -> Split | None:
        """`tails` hand on the ordered variables, `roots` are the ordered memory, and the folds read `wanted`."""
        for method in (self._ordered_last, self._ordered_first):
            try:
                split = method(body, tails, set(roots), wanted)
            except _UnsplittableError:
                continue
            if all(access.kind is Kind.STATIC for access in split.accesses) and self._is_worthwhile(split):
                return split
        return None

    def _is_worthwhile(self, split: Split) -> bool:
        """The unordered part must be heavy, or at least be statements of the user's with results of their own."""
        if fixed_cost(split.parallel) >= _LEAST_RATIO * (fixed_cost(split.ordered) + _PASSING * len(split.buffers)):
            return True
        writes = any(access.writes and access.kind is not Kind.PRIVATE for access in self._made(split.parallel))
        return writes and not (split.comes_first and split.buffers and not any(a.writes for a in split.accesses))

    def _made(self, body: Iterable[Stmt]) -> list[Access]:
        return [access for stmt in statements(body) for access in accesses_of(stmt, self.accesses)]

    def _slot(self, split: Split, kind: Type, nest: Nest) -> Expr:
        """The address, in a new buffer, for the iterations of `nest` that are running."""
        if len(split.buffers) == _MOST_BUFFERS:
            raise _UnsplittableError
        position: Expr = self.index
        slots = self.count
        for loop in nest:
            trips = self.most_trips(loop) if isinstance(loop, For) else None
            if trips is None or not isinstance(loop, For):
                raise _UnsplittableError
            position, slots = op(C.ADD, op(C.MUL, position, self.spell(trips)), loop.index), slots * trips
        split.buffers.append((self.names.var("passed", Type.PTR), slots * kind.size))
        return op(C.PTRADD, split.buffers[-1][0], op(C.MUL, position, i64(kind.size)))

    def _pass(self, split: Split, value: Expr, target: Var, nest: Nest) -> tuple[Body, Body]:
        """The statements that save `value`, and those that get it back as `target`."""
        kind = Type.I8 if value.type is Type.I1 else value.type
        slot, held = self._slot(split, kind, nest), self.names.var("", kind)
        return (Store(slot, cast(C.ZEXT, kind, value)),), (
            Load(held, slot),
            Assign(target, cast(C.TRUNC, target.type, held)),
        )

    # The ordered part last: all that depends on it goes with it.

    def _ordered_last(self, body: Body, tails: Body, roots: set[Root | None], wanted: Sequence[Var]) -> Split:
        whole = (*body, *tails)
        ordered = self._dependents(whole, set(assigned_in(tails)), roots)
        if not ordered.isdisjoint(wanted):
            raise _UnsplittableError
        split = Split()
        steady = set(assigned_in(whole)) - {stmt.index for stmt in statements(whole) if isinstance(stmt, For)}

        def divide(inner: Body, nest: Nest, shared_labels: set[int]) -> tuple[Body, Body]:
            first: list[Stmt] = []
            second: list[Stmt] = []

            def handed(expr: Expr) -> Expr:
                used = variables(expr)
                if steady.isdisjoint(used) or (isinstance(expr, Var) and expr in ordered):
                    return expr
                if isinstance(expr, Op) and (not ordered.isdisjoint(used) or can_fault(expr)):
                    return Op(expr.code, expr.type, tuple(map(handed, expr.args)), expr.nsw)
                save, fetch = self._pass(split, expr, target := self.names.var("", expr.type), nest)
                first.extend(save)
                second.extend(fetch)
                return target

            for stmt in inner:
                if self._is_ordered(stmt, ordered, roots):
                    second.append(self._wholly_ordered(stmt, handed, steady - ordered))
                    continue
                holds_ordered = any(self._is_ordered(part, ordered, roots) for part in statements((stmt,)))
                if not holds_ordered and shared_labels.isdisjoint(breaks_out((stmt,))):
                    first.append(stmt)
                    continue
                shell = map_operands(stmt, handed)
                deeper = (*nest, stmt) if isinstance(stmt, For | Loop) else nest
                labels = shared_labels | ({stmt.label} if isinstance(stmt, Block | For | Loop) else set())
                parts = [divide(part, deeper, labels) for part in bodies(stmt)]
                first.append(with_bodies(stmt, [part[0] for part in parts]))
                second.append(with_bodies(shell, [part[1] for part in parts]))
            return tuple(first), tuple(second)

        parallel, split.ordered = divide(whole, (), set())
        split.parallel = remove_dead(parallel, wanted)
        split.accesses = set(self._made(split.ordered))
        self._check_errno(split)
        return split

    def _is_ordered(self, stmt: Stmt, ordered: set[Var], roots: set[Root | None]) -> bool:
        if not (ordered.isdisjoint(read_by(stmt)) and ordered.isdisjoint(targets(stmt))):
            return True
        return self._touches(stmt, roots)

    def _touches(self, stmt: Stmt, roots: set[Root | None]) -> bool:
        made = accesses_of(stmt, self.accesses) if roots else ()
        return bool(made) and any(access.root in roots for access in made)

    def _dependents(self, body: Body, ordered: set[Var], roots: set[Root | None]) -> set[Var]:
        """Extends `ordered` and `roots` by all that depends on them."""
        written = {access.root for access in self._made(body) if access.writes}
        pending = statements(body)
        size = -1
        while size != len(ordered) + len(roots):
            size = len(ordered) + len(roots)
            unordered = []
            for stmt in pending:
                if not self._is_ordered(stmt, ordered, roots):
                    unordered.append(stmt)
                elif type(stmt) is Assign:
                    ordered.add(stmt.target)
                else:
                    ordered.update(assigned_in((stmt,)))
                    roots.update(access.root for access in self._made((stmt,)) if access.root in written)
            pending = unordered
        return ordered

    @staticmethod
    def _wholly_ordered(stmt: Stmt, handed: Callable[[Expr], Expr], unordered: set[Var]) -> Stmt:
        """A statement that an ordered value controls goes whole. What it reads is passed before it."""
        if breaks_out((stmt,)) or contains((stmt,), Leave, Alloc):
            raise _UnsplittableError
        if not bodies(stmt):
            return map_operands(stmt, handed)
        passed: dict[Var, Expr] = {}

        def within(expr: Expr) -> Expr:
            if isinstance(expr, Op):
                return Op(expr.code, expr.type, tuple(map(within, expr.args)), expr.nsw)
            if isinstance(expr, Var) and expr in unordered and expr not in passed:
                passed[expr] = handed(expr)
            return passed.get(expr, expr) if isinstance(expr, Var) else expr

        def visit(part: Stmt) -> Stmt:
            return map_bodies(map_operands(part, within), lambda inner: tuple(map(visit, inner)))

        return visit(stmt)

    @staticmethod
    def _check_errno(split: Split) -> None:
        """The last call to set errno must be in one part or the other, not perhaps in either."""
        parts = (split.parallel, split.ordered)
        if all(any(isinstance(stmt, Call) and stmt.sets_errno for stmt in statements(part)) for part in parts):
            raise _UnsplittableError

    # The ordered part first: all that it depends on is done there too.

    def _ordered_first(self, body: Body, tails: Body, roots: set[Root | None], wanted: Sequence[Var]) -> Split:
        carriers = assigned_in(tails)
        written = {access.root for access in self._made(body) if access.writes}

        def is_ordered(stmt: Stmt) -> bool:
            return self._touches(stmt, roots)

        def writes_ordered(stmt: Stmt) -> bool:
            return is_ordered(stmt) and writes_memory((stmt,))

        size = -1
        while size != len(roots):
            size = len(roots)
            roots |= {a.root for a in self._made(remove_dead((*body, *tails), carriers, is_ordered))} & written
        copies = (stmt for stmt in statements(body) if isinstance(stmt, Copy))  # the others make one access
        if any(len({access.root in roots for access in accesses_of(copy, self.accesses)}) > 1 for copy in copies):
            raise _UnsplittableError

        def without_ordered(inner: Body) -> Body:
            return tuple(map_bodies(stmt, without_ordered) for stmt in inner if not writes_ordered(stmt))

        needed = set(assigned_in(remove_dead(without_ordered(body), wanted)))
        split = Split(comes_first=True)
        saves: list[Stmt] = []

        def divide(inner: Body, nest: Nest) -> tuple[Body, Body]:
            first: list[Stmt] = []
            second: list[Stmt] = []
            for stmt in inner:
                if type(stmt) is Assign and stmt.value not in carriers:  # most are, and go to both parts
                    first.append(stmt)
                    second.append(stmt)
                    continue
                parts = [divide(part, (*nest, stmt) if isinstance(stmt, For | Loop) else nest) for part in bodies(stmt)]
                sides = [with_bodies(stmt, [part[side] for part in parts]) for side in (0, 1)]
                first.append(sides[0])
                is_head = isinstance(stmt, Assign) and stmt.value in carriers
                if isinstance(stmt, Assign | Load) and (is_head or is_ordered(stmt)):
                    if stmt.target in needed:
                        save, fetch = self._pass(split, stmt.target, stmt.target, nest)
                        first += save
                        second += fetch
                        saves.extend(save)
                elif not is_ordered(stmt):
                    second.append(sides[1])
            return tuple(first), tuple(second)

        ordered, parallel = divide(body, ())
        split.ordered = remove_dead(
            (*ordered, *tails), carriers, lambda stmt: writes_ordered(stmt) or (type(stmt) is Store and stmt in saves)
        )
        split.parallel = remove_dead(parallel, wanted)
        split.accesses = set(self._made(split.ordered))
        if any(isinstance(stmt, Call) and stmt.sets_errno for stmt in statements(split.ordered)):
            raise _UnsplittableError
        return split
