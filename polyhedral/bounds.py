"""Symbolic bounds of a polynomial, by eliminating its atoms from the last defined to the first.

An atom is replaced by each bound that its definition or the facts give it, and the best
result is kept; where it has several cases, the worst case is. Whatever cannot be compared
now becomes a `min` or a `max` that the guard evaluates.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from xcc.polyhedral.derived import Derived
from xcc.polyhedral.poly import Atom, Poly

Facts = tuple[Poly, ...]  # each is at least zero
Interval = tuple[Poly, Poly]  # both ends included
_Question = tuple[Poly, Facts, Callable[[Atom], bool], bool]

# An atom of a wide type says little about where an access goes: a table with a 16-bit
# index is seldom that long, and its neighbours in memory would then fail the guard.
_WIDEST_USEFUL_TYPE = 4096
_STEPS_PER_QUERY = 400
_FACTS_PER_STEP = 8  # a step goes through all the facts, so among many it counts as several


def varies(atom: Atom) -> bool:
    return bool(atom.loops)


class Bounds:
    def __init__(self, derived: Derived) -> None:
        self.derived = derived
        self._known: dict[_Question, list[Poly | None]] = {}
        self._without_start: dict[_Question, Poly] = {}
        self.steps = 0

    def forget(self) -> None:
        """Call when the cases of atoms have changed."""
        self._known.clear()
        self._without_start.clear()

    def upper(
        self, poly: Poly, facts: Facts = (), *, over: Callable[[Atom], bool] = varies, by_type: bool = False
    ) -> Poly | None:
        """A bound without the atoms that `over` picks. `by_type` lets wide types count as bounds."""
        key = (poly, facts, over, by_type)
        if (known := self._known.get(key)) is None:
            known = self._known[key] = [self._worked_out(poly, facts, over, by_type)]
        return known[0]

    def _worked_out(self, poly: Poly, facts: Facts, over: Callable[[Atom], bool], by_type: bool) -> Poly | None:
        """Most accesses differ from an earlier one only in where they start, and so do their bounds."""
        start = poly.without(filter(over, poly.atoms()))
        key = (poly - start, facts, over, by_type)
        if (bound := self._without_start.get(key)) is not None:
            return bound + start
        query = _Query(self, over, by_type)
        bound = query.upper(poly, facts)
        if bound is not None and not query.has_chosen:
            self._without_start[key] = bound - start
        return bound

    def interval(
        self, poly: Poly, facts: Facts = (), *, over: Callable[[Atom], bool] = varies, by_type: bool = False
    ) -> Interval | None:
        high = self.upper(poly, facts, over=over, by_type=by_type)
        low = None if high is None else self.upper(-poly, facts, over=over, by_type=by_type)
        return None if low is None or high is None else (-low, high)

    def most(self, poly: Poly, facts: Facts = ()) -> int:
        """A constant upper bound."""
        bound = self.upper(poly, facts, by_type=True)
        forms = [poly] if bound is None else [poly, bound]
        fixed = [fact for fact in facts if not fact.loops()]
        return min(form.limits()[1] for form in forms + [forms[-1] + fact for fact in fixed])

    def at_least(self, poly: Poly, least: int, facts: Facts = ()) -> bool:
        return poly.limits()[0] >= least or -self.most(-poly, facts) >= least

    def within(self, poly: Poly, limits: tuple[int, int], facts: Facts = ()) -> bool:
        return self.at_least(poly, limits[0], facts) and self.at_least(-poly, -limits[1], facts)


class _Query:
    """One elimination. When its steps run out it finds fewer bounds, never wrong ones."""

    def __init__(self, bounds: Bounds, over: Callable[[Atom], bool], by_type: bool) -> None:
        self._bounds = bounds
        self._derived = bounds.derived
        self._over = over
        self._by_type = by_type
        self._steps = _STEPS_PER_QUERY
        self.has_chosen = False  # whether a `min` or a `max` may have swallowed a part of the polynomial
        self._known: dict[tuple[Poly, Facts], list[Poly | None]] = {}

    def upper(self, poly: Poly, facts: Facts) -> Poly | None:
        atoms = [atom for atom in poly.atoms() if self._over(atom)]
        if not atoms:
            return poly
        fresh: list[Poly | None] = [None]  # no bound, while it is being worked out
        if (known := self._known.setdefault((poly, facts), fresh)) is fresh:
            self._steps -= 1
            self._bounds.steps += 1 + len(facts) // _FACTS_PER_STEP
            if self._steps >= 0:
                linear = None not in map(poly.slopes().get, atoms)
                known[0] = (self._eliminate if linear else self._strided)(poly, atoms, facts)
        return known[0]

    def _best(self, bounds: list[Poly | None]) -> Poly | None:
        found = [bound for bound in bounds if bound is not None]
        if len(found) < 2:
            return found[0] if found else None
        return self._extreme(self._derived.minimum, list(dict.fromkeys(found)))

    def _extreme(self, choose: Callable[[Poly, Poly], Poly], bounds: list[Poly]) -> Poly:
        chosen = reduce(choose, bounds)
        self.has_chosen |= chosen not in bounds
        return chosen

    def _strided(self, poly: Poly, atoms: list[Atom], facts: Facts) -> Poly | None:
        """Bounds what multiplies each stride on its own, since a stride may have either sign."""
        groupings = [poly.by_coefficient(atoms), poly.by_monomial(atoms)]
        summed = [self._summed(poly.without(atoms), groups, facts) for groups in groupings]
        return self._best([*summed, *(self._cancelled(poly, atoms, fact) for fact in facts)])

    def _cancelled(self, poly: Poly, atoms: list[Atom], fact: Poly) -> Poly | None:
        """Uses a fact about the very sum of `atoms` that `poly` holds, as `x + k * step < w` for `x + k * step`."""
        own, other = (whole - whole.without(atoms) for whole in (poly, fact))
        if not other.terms or own.content % other.content:
            return None
        bound = poly + fact * (own.content // other.content)
        return None if any(map(self._over, bound.atoms())) else bound

    def _summed(self, total: Poly, groups: dict[Poly, Poly], facts: Facts) -> Poly | None:
        for stride, part in groups.items():
            least, most = stride.limits()
            ends = []
            for sign in [1] * (most > 0) + [-1] * (least < 0):
                end = self.upper(part * sign, facts)
                if end is None or (stride.loops() and end.loops()):
                    return None
                ends.append(stride * end * sign)
            total += reduce(self._derived.maximum, ends) if ends else 0
        return total

    def _eliminate(self, poly: Poly, atoms: list[Atom], facts: Facts) -> Poly | None:
        atom = atoms[-1]
        factor = poly.slopes()[atom] or 0
        bounds = [self._through(poly, atom, fact, facts) for fact in facts if fact.has(atom)]
        worst = []
        for case in atom.cases():
            context = facts + tuple([fact for fact in case if not fact.has(atom)])
            worst.append(self._best([self._through(poly, atom, fact, context) for fact in case if fact.has(atom)]))
        if worst and None not in worst:
            bounds.append(self._extreme(self._derived.maximum, [bound for bound in worst if bound is not None]))
        limit = atom.limits[factor > 0]
        if self._by_type or limit == 0 or atom.limits[1] - atom.limits[0] < _WIDEST_USEFUL_TYPE:
            bounds.append(self.upper(poly.at(atom, limit), facts))
        return self._best(bounds)

    def _through(self, poly: Poly, atom: Atom, fact: Poly, facts: Facts) -> Poly | None:
        """Uses `fact` to get rid of `atom`, if it bounds it on the right side by earlier atoms."""
        factor, slope = poly.slopes()[atom] or 0, fact.slopes()[atom]
        if not slope or slope * factor > 0 or any(other.rank > atom.rank and other.loops for other in fact.atoms()):
            return None
        if factor % slope == 0:
            return self.upper(poly.plus(fact, -factor // slope), facts)
        rest = self.upper(fact.without([atom]), facts)
        if rest is None:
            return None
        return self.upper(poly.without([atom]) + self._derived.floor(rest, Poly.of(abs(slope))) * abs(factor), facts)
