"""Asks isl whether two accesses through one pointer can touch the same byte.

Each access gets its own copy of the atoms that vary in the loop in question, with all that
is known of them; dropping what is not affine only makes the set of conflicts larger.

With strides that are parameters, the distance between the addresses is split by stride:
`w*(y - y') + (x - x')` gives { y = y' and x = x' }. Such a point is a real conflict, but
their absence proves nothing until the guard has seen that rows do not run into each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd

from xcc.polyhedral.accesses import Access
from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.dependence import BY_FOOTPRINTS, CONFLICT, NEVER, Answer, Clause, Finding
from xcc.polyhedral.domains import Domain, Domains
from xcc.polyhedral.flow import LoopShape
from xcc.polyhedral.poly import ZERO, Atom, Monomial, Poly, quotient, varying
from xcc.polyhedral.solver import isl
from xcc.polyhedral.system import Formula, Row, System, any_of, combined, overlapping

_MOST_CLAUSES = 12
_FEW_ITERATIONS, _MANY_ITERATIONS = 7, 1 << 20


def may_meet(
    arrays: Arrays, first: Access, second: Access, same: Sequence[Atom], different: Atom | None = None
) -> bool:
    """Whether they may share a byte while the indices in `same` are equal, and that in `different` is not.

    Expects a layout, and holds under its conditions.
    """
    layout, system = arrays.layout(first.root), System(lambda atom: atom not in same)
    assert layout is not None
    one, other = layout.elements[first], layout.elements[second]
    lengths = [system.row(one.length, 0), system.row(other.length, 1)]
    rows_apart = [system.distance(*pair) for pair in zip(one.rows, other.rows, strict=True)]
    formulas = [system.formula(arrays.domains.of(access), side) for side, access in enumerate((first, second))]
    formulas.append(Formula(overlapping(system.distance(one.column, other.column), lengths), rows_apart))
    formulas += [system.different(different)] if different else []
    return not system.points(*formulas).is_empty()


class Problem:
    def __init__(
        self, domains: Domains, first: Access, second: Access, loop: LoopShape, index: Atom, at_all: bool
    ) -> None:
        self._loop = loop
        self._index = index
        self._accesses = (first, second)
        self._system = system = System(lambda atom: loop.label in atom.loops)
        self._is_box = domains.of(first).is_box and domains.of(second).is_box
        self._indices = [domains.indices(access) for access in self._accesses]
        self._domains = [system.formula(domains.of(access), side) for side, access in enumerate(self._accesses)]
        self._different = Formula() if at_all else system.different(index)

    def _parameters_of(self, *formulas: Formula) -> isl.Set:
        """The values of the parameters for which all the formulas can hold at once."""
        return self._system.points(*formulas).params()

    # The question

    def _levels(self) -> dict[Monomial, list[Poly]]:
        """For each stride, what each access multiplies it by."""
        levels: dict[Monomial, list[Poly]] = {(): [ZERO, ZERO]}
        first = self._accesses[0].address
        shared = first.without([atom for atom in first.atoms() if self._loop.label in atom.loops])
        addresses = [access.address - shared for access in self._accesses]
        for side, address in enumerate(addresses):
            for stride, part in address.by_monomial(varying(address)).items():
                levels.setdefault(next(iter(stride.terms)), [ZERO, ZERO])[side] += part
        if len(levels) == 1:
            return {(): addresses}
        for side, address in enumerate(addresses):
            for monomial, factor in address.without(varying(address)).items():
                level = max((s for s in levels if quotient(monomial, s) is not None), key=len)
                levels[level][side] += Poly({quotient(monomial, level) or (): factor})
        return dict(sorted(levels.items(), key=lambda item: len(item[0])))

    def solve(self) -> Finding:
        levels = self._levels()
        sizes = [self._system.affine(access.size, side) for side, access in enumerate(self._accesses)]
        if sizes[0] is None or sizes[1] is None:
            return BY_FOOTPRINTS
        lengths = (sizes[0], sizes[1])
        distances = [self._system.distance(*parts) for parts in levels.values()]
        runs = self._system.formula(Domain(self._index.cases()[0]))
        overruns = None if self._is_box else self._overruns(levels, distances, lengths)
        bytes_apart, *rows_apart = distances
        touching = Formula(overlapping(bytes_apart, lengths), rows_apart)
        number = self._system.row(Poly.of(self._index))
        conflicts = self._parameters_of(*self._domains, self._different, touching)
        if not conflicts.is_empty() and self._typical(runs, number).is_subset(conflicts):
            return CONFLICT
        if rows_apart:
            if overruns is None:
                return BY_FOOTPRINTS
            conflicts = conflicts.union(self._parameters_of(*self._domains, self._different, overruns))
        return NEVER if conflicts.is_empty() else Finding(Answer.GUARDED, self._clauses(conflicts))

    def _typical(self, runs: Formula, number: Row) -> isl.Set:
        """Parameters worth a guard: both accesses happen, in loops that really repeat."""
        happen = []
        for side, domain in enumerate(self._domains):
            repeats = [self._system.row(Poly.of(i) - 1, side) for i in self._indices[side] if i is not self._index]
            happen.append(self._first_possible([domain, Formula(repeats)], [domain]))
        typical = happen[0].intersect(happen[1])
        # The rows of `a[100][100]` run into each other at sizes that the program never has.
        has_rows = any(atom is not self._index for access in self._accesses for atom in varying(access.address))
        many = _FEW_ITERATIONS if has_rows else _MANY_ITERATIONS
        long = self._first_possible(*([runs, Formula(zeros=[combined((1, number), plus=-n)])] for n in (many, 1)))
        both = typical.intersect(long)
        return typical if both.is_empty() else both

    def _first_possible(self, wished: list[Formula], otherwise: list[Formula]) -> isl.Set:
        found = self._parameters_of(*wished)
        return self._parameters_of(*otherwise) if found.is_empty() else found

    def _overruns(
        self, levels: dict[Monomial, list[Poly]], distances: Sequence[Row], sizes: Sequence[Row]
    ) -> Formula | None:
        """That some level's distance reaches the next stride. That needs each stride to divide the next."""
        strides, parts = list(levels), list(levels.values())
        reaches = []
        for at, stride in enumerate(strides[:-1]):
            ratio = quotient(strides[at + 1], stride)
            if not ratio:
                return None
            # All that lies above this level is a multiple of `unit` of its own strides.
            unit = self._system.row(Poly({ratio: gcd(*(part.content for pair in parts[at + 1 :] for part in pair))}))
            for sign, size in zip((1, -1), sizes, strict=True):
                last_byte = combined((1, size), plus=-1) if at == 0 else {}
                reaches.append(combined((sign, distances[at]), (1, last_byte), (-1, unit)))
        return any_of(reaches)

    def _clauses(self, dangerous: isl.Set) -> tuple[Clause, ...] | None:
        """A superset of `dangerous`, as polynomials. Sorted, so that equal clauses share a test in the guard."""
        parameters = self._system.parameters()
        clauses = []
        for piece in dangerous.coalesce().remove_divs().get_basic_sets():
            clause = []
            for constraint in piece.get_constraints():
                terms: dict[Monomial, int] = {(): constraint.get_constant_val().to_python()}
                for at, monomial in enumerate(parameters):
                    terms[monomial] = constraint.get_coefficient_val(isl.dim_type.param, at).to_python()
                poly = Poly(terms)
                clause += [poly, -poly] if constraint.is_equality() else [poly]
            if all(poly.limits()[1] >= 0 for poly in clause):
                clauses.append(tuple(sorted((poly for poly in clause if poly.limits()[0] < 0), key=repr)))
        return tuple(clauses) if len(clauses) <= _MOST_CLAUSES and all(clauses) else None
