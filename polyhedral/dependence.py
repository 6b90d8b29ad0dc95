"""Whether two accesses through one pointer can touch the same byte. What is not evident goes to isl, once."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from xcc.ir.records import dataclass
from xcc.ir.verdict import Reason, Refuse
from xcc.polyhedral.accesses import Access
from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.flow import LoopShape
from xcc.polyhedral.poly import ZERO, Atom, Poly, varying
from xcc.polyhedral.values import Values

if TYPE_CHECKING:
    from xcc.polyhedral.solver import Budget

MOST_QUERIES = 600  # for one loop
MOST_PAIRS = 20_000  # likewise, with those whose answer is evident or already known
_MOST_OPERATIONS = 1_000_000  # of isl, likewise

Clause = tuple[Poly, ...]  # all are at least zero


class Answer(Enum):
    NEVER = "never"
    GUARDED = "guarded"
    CONFLICT = "conflict"


@dataclass(frozen=True, slots=True)
class Finding:
    """If guarded, the accesses are independent when none of `dangers` holds, or when their
    footprints show so at run time. `dangers` is None when only the footprints can tell."""

    answer: Answer
    dangers: tuple[Clause, ...] | None = None


NEVER, CONFLICT, BY_FOOTPRINTS = Finding(Answer.NEVER), Finding(Answer.CONFLICT), Finding(Answer.GUARDED)


class Dependences:
    def __init__(self, values: Values, arrays: Arrays) -> None:
        self._values = values
        self._arrays = arrays
        self._known: dict[Hashable, Finding] = {}
        self._meet: dict[Hashable, bool] = {}
        self._patterns: dict[Hashable, int] = {}
        self._parts: dict[Access, tuple[int, Poly]] = {}
        self._queries = self._pairs = 0

    @cached_property
    def _budget(self) -> Budget:
        from xcc.polyhedral.solver import Budget  # with isl

        return Budget(_MOST_OPERATIONS)

    def _parts_of(self, access: Access) -> tuple[int, Poly]:
        """A number for all that matters of an access but where it starts, and that start."""
        if access not in self._parts:
            start = access.address.without(varying(access.address))
            facts = self._values.relations.facts(access.place)
            pattern = (access.address - start, access.size, access.place.loops, facts)
            self._parts[access] = self._patterns.setdefault(pattern, len(self._patterns)), start
        return self._parts[access]

    def between(self, first: Access, second: Access, loop: LoopShape, *, at_all: bool = False) -> Finding:
        """Between different iterations of `loop`, all outer ones being equal; or any two, if `at_all`."""
        self._pairs += 1
        if self._pairs > MOST_PAIRS:
            raise Refuse(Reason.BUDGET, f"it has over {MOST_PAIRS} pairs of accesses to compare")
        (pattern, start), (other_pattern, other_start) = self._parts_of(first), self._parts_of(second)
        gap = other_start - start
        key = (frozenset(((pattern, ZERO), (other_pattern, gap))), loop, at_all)
        if (found := self._known.get(key)) is None:
            found = self._evident(first, second, loop, at_all) or self._ask(first, second, loop, at_all)
            self._known[key] = found
        return found

    def by_rows(self, first: Access, second: Access, loop: LoopShape) -> Clause | None:
        """What makes them independent between iterations of `loop`, if it is enough that rows do not overrun."""
        if not (first.here and second.here) or self._queries >= MOST_QUERIES:
            return None
        layout = self._arrays.layout(first.root)
        if layout is None or not layout.elements[first].rows:
            return None
        key = (frozenset((a.address, a.size, a.place) for a in (first, second)), loop)
        if key not in self._meet:
            from xcc.polyhedral.problem import may_meet  # with isl

            self._queries += 1
            outer = filter(None, map(self._values.induction.counted, loop.place.loops))
            with self._budget.spending(first.site.loc):
                meet = may_meet(self._arrays, first, second, [it.index for it in outer], self._index(loop))
            self._meet[key] = meet  # only now is it known that the budget lasted
        return None if self._meet[key] else layout.conditions

    def _index(self, loop: LoopShape) -> Atom:
        counted = self._values.induction.counted(loop)
        assert counted is not None
        return counted.index

    def _evident(self, first: Access, second: Access, loop: LoopShape, at_all: bool) -> Finding | None:
        """Most pairs are a constant distance apart, and step by a constant: fields of an array's elements."""
        distance, sizes = (second.address - first.address).constant, (first.size.constant, second.size.constant)
        moving = [atom for atom in first.address.atoms() if loop.label in atom.loops]
        if distance is None or sizes[0] is None or sizes[1] is None:
            return None
        span = max(sizes[0], distance + sizes[1]) - min(0, distance)
        if not moving:
            return NEVER if span >= sizes[0] + sizes[1] else None
        step = first.address.coefficient(moving[0]).constant
        fits = moving == [self._index(loop)] and step is not None and span <= abs(step)
        return NEVER if fits and (not at_all or span >= sizes[0] + sizes[1]) else None

    def _ask(self, first: Access, second: Access, loop: LoopShape, at_all: bool) -> Finding:
        self._queries += 1
        if self._queries > MOST_QUERIES:
            raise Refuse(Reason.BUDGET, f"it has over {MOST_QUERIES} different pairs of accesses to compare")
        from xcc.polyhedral.problem import Problem  # with isl

        with self._budget.spending(first.site.loc):
            return Problem(self._arrays.domains, first, second, loop, self._index(loop), at_all).solve()
