"""Where each variable of a region in SSA form is assigned and used, and under which conditions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce

from xcc.ir.nodes import Assign, Block, Body, Const, Expr, If, Loop, Op, Opcode, Stmt, Table, Type, Var
from xcc.ir.records import dataclass, field
from xcc.ir.walk import falls_through, read_by, targets


@dataclass(slots=True, eq=False)
class Place:
    """A point that is reached only if `condition` had the value `holds`, and likewise for `parent`."""

    parent: Place | None = None
    loops: tuple[LoopShape, ...] = ()
    condition: Expr | None = None
    holds: bool = True
    depth: int = field(init=False)
    labels: frozenset[int] = field(init=False)  # of `loops`

    def __post_init__(self) -> None:
        parent = self.parent
        self.depth = parent.depth + 1 if parent else 0
        is_alongside = parent and parent.loops is self.loops
        self.labels = parent.labels if parent and is_alongside else frozenset([loop.label for loop in self.loops])

    def tests(self) -> Iterator[tuple[Expr, bool]]:
        """The conditions on the way here, the latest first."""
        place: Place | None = self
        while place:
            if place.condition is not None:
                yield place.condition, place.holds
            place = place.parent


@dataclass(frozen=True, slots=True)
class Carried:
    """A variable that one iteration hands to the next."""

    head: Var  # its value as an iteration starts
    carrier: Var
    first: Expr
    next: Expr


@dataclass(slots=True, eq=False)
class LoopShape:
    stmt: Loop
    place: Place  # of the statement itself
    position: int
    carried: dict[Var, Carried] = field(default_factory=dict)  # by head
    middle: Body = ()  # the body without the copies from and to the carriers

    @property
    def label(self) -> int:
        return self.stmt.label


@dataclass(frozen=True, slots=True, eq=False)
class Occurrence:
    stmt: Stmt
    place: Place
    position: int  # in program order


Root = Var | Table | Const


class Flow:
    """`outer` runs once, before `loop`; its variables, like the inputs, are parameters."""

    def __init__(self, outer: Body, loop: Loop, after: Body) -> None:
        self.top = Place()
        self.definitions: dict[Var, list[Occurrence]] = defaultdict(list)
        self.uses: dict[Var, list[Occurrence]] = defaultdict(list)
        self.occurrences: list[Occurrence] = []
        self.loops: dict[int, LoopShape] = {}
        self.heads: dict[Var, LoopShape] = {}
        self._by_identity: dict[int, Occurrence] = {}
        self._roots: dict[Expr, tuple[Root, ...]] = {}
        self._homes: dict[Var, tuple[Place, float]] = {}
        self._walk((*outer, loop, *after), self.top)
        self.launch = self.loops[loop.label]
        self._joins = {var for var, found in self.definitions.items() if found and self._is_joined(var, found)}

    def _is_joined(self, var: Var, found: list[Occurrence]) -> bool:
        if len(found) > 1:
            return True
        loops = found[0].place.loops
        for use in self.uses.get(var, ()) if loops else ():  # noqa: SIM110 - a generator would double the time
            if loops[-1] not in use.place.loops:
                return True
        return False

    def _walk(self, body: Body, start: Place) -> None:
        place = start
        for stmt in body:
            here = self._by_identity[id(stmt)] = Occurrence(stmt, place, len(self.occurrences))
            self.occurrences.append(here)
            for var in read_by(stmt):
                self.uses[var].append(here)
            for var in targets(stmt):
                self.definitions[var].append(here)
            if type(stmt) is If:
                self._walk(stmt.then, Place(place, place.loops, stmt.condition, holds=True))
                otherwise = Place(place, place.loops, stmt.condition, holds=False)
                self._walk(stmt.otherwise, otherwise)
                place = otherwise if not falls_through(stmt.then) else place
            elif type(stmt) is Block:
                self._walk(stmt.body, place)
            elif type(stmt) is Loop:
                self._walk_loop(stmt, here)

    def _walk_loop(self, stmt: Loop, here: Occurrence) -> None:
        shape = self.loops[stmt.label] = LoopShape(stmt, here.place, here.position)
        firsts = {
            carrier: before[0].stmt.value
            for carrier in carriers_of(stmt)
            if (before := self.definitions[carrier]) and isinstance(before[0].stmt, Assign)
        }
        self._walk(stmt.body, Place(here.place, (*here.place.loops, shape)))
        copies = [part for part in stmt.body if isinstance(part, Assign)]
        nexts = {copy.target: copy.value for copy in copies if copy.target in firsts}
        for copy in copies:
            if isinstance(carrier := copy.value, Var) and carrier in firsts:
                shape.carried[copy.target] = Carried(copy.target, carrier, firsts[carrier], nexts[carrier])
                self.heads[copy.target] = shape
        shape.middle = tuple(
            part
            for part in stmt.body
            if not (isinstance(part, Assign) and (part.target in firsts or part.target in shape.carried))
        )

    def of(self, stmt: Stmt) -> Occurrence:
        """Expects `stmt` to be one object that stands in one place, as all but a `Break` are."""
        return self._by_identity[id(stmt)]

    def value_of(self, expr: Expr) -> Expr:
        """The operation that defines a single variable; anything else as it is."""
        found = self.definitions.get(expr, ()) if type(expr) is Var else ()
        if len(found) == 1 and type(stmt := found[0].stmt) is Assign and type(stmt.value) is Op:
            return expr if self.is_join(stmt.target) else stmt.value
        return expr

    def is_join(self, var: Var) -> bool:
        """Whether it has several assignments, or takes a value out of a loop."""
        return var in self._joins

    def home(self, var: Var) -> tuple[Place, float]:
        """A place that all uses of `var` lie within, and its position, after its assignments."""
        found = self.definitions.get(var)
        if not found:
            return self.top, -1
        if var not in self._joins:
            return found[0].place, found[0].position
        if var not in self._homes:
            places = {here.place for here in found + self.uses.get(var, [])}
            self._homes[var] = reduce(_common_place, places), found[-1].position + 0.5
        return self._homes[var]

    def roots(self, pointer: Expr) -> tuple[Root, ...]:
        """What a pointer is derived from: inputs, allocations, loaded pointers, tables and constants."""
        if pointer not in self._roots:
            seen: dict[Expr, None] = {}
            roots: list[Root] = []
            pending = [pointer]
            while pending:
                if (expr := pending.pop()) not in seen:
                    seen[expr] = None
                    if sources := list(self._sources(expr)):
                        pending += sources
                    elif not isinstance(expr, Op):
                        roots.append(expr)
                    else:
                        roots.append(Const(Type.PTR, 1))  # made from an integer, so it may point anywhere
            self._roots[pointer] = tuple(dict.fromkeys(roots))
        return self._roots[pointer]

    def _sources(self, expr: Expr) -> Iterable[Expr]:
        if isinstance(expr, Op):
            return expr.args[:1] if expr.code is Opcode.PTRADD else expr.args[1:] if expr.code is Opcode.SELECT else ()
        found = self.definitions.get(expr, ()) if isinstance(expr, Var) else ()
        if isinstance(expr, Var) and found and not self.home(expr)[0].loops:
            value = self.value_of(expr)  # a pointer that is chosen once, before the loop, is a root of its own
            return [value] if isinstance(value, Op) and value.code is Opcode.PTRADD else ()
        return [here.stmt.value for here in found if isinstance(here.stmt, Assign)]


def carriers_of(loop: Loop) -> list[Var]:
    """The variables that the body reads before it assigns them, at its end."""
    assigned = {stmt.target for stmt in loop.body if isinstance(stmt, Assign)}
    found = []
    for stmt in loop.body:
        if not (isinstance(stmt, Assign) and isinstance(stmt.value, Var) and stmt.value in assigned):
            break
        assigned.discard(stmt.target)
        found.append(stmt.value)
    return found


def _common_place(first: Place, second: Place) -> Place:
    while first is not second:
        first, second = (first, second) if first.depth >= second.depth else (second, first)
        assert first.parent is not None
        first = first.parent
    return first
