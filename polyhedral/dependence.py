"""Asks isl whether two accesses through one pointer can touch the same byte.

Each access gets its own copy of the atoms that vary in the loop in question, with all that
is known of them; dropping what is not affine only makes the set of conflicts larger.

With strides that are parameters, the distance between the addresses is split by stride:
`w*(y - y') + (x - x')` gives { y = y' and x = x' }. Such a point is a real conflict, but
their absence proves nothing until the guard has seen that rows do not run into each other.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from math import gcd

import islpy as isl

from xcc.ir.verdict import Reason, Refuse
from xcc.polyhedral.accesses import Access
from xcc.polyhedral.flow import LoopShape
from xcc.polyhedral.poly import ONE, ZERO, Atom, Case, Monomial, Poly, varying
from xcc.polyhedral.values import Values

MOST_QUERIES = 600  # for one loop
MOST_PAIRS = 20_000  # likewise, with those whose answer is evident or already known
_OPERATIONS_PER_QUERY = 300_000
_MOST_DISJUNCTIONS = 3  # for each access
_MOST_ATOMS = 16
_MOST_CLAUSES = 12
_FEW_ITERATIONS, _MANY_ITERATIONS = 7, 1 << 20
_CONTEXT = isl.Context()  # sets of different contexts must never meet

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
    def __init__(self, values: Values) -> None:
        self._values = values
        self._known: dict[Hashable, Finding] = {}
        self._queries = self._pairs = 0

    def between(self, first: Access, second: Access, loop: LoopShape, *, at_all: bool = False) -> Finding:
        """Between different iterations of `loop`, all outer ones being equal; or any two, if `at_all`."""
        self._pairs += 1
        if self._pairs > MOST_PAIRS:
            raise Refuse(Reason.BUDGET, f"it has over {MOST_PAIRS} pairs of accesses to compare")
        shift = first.address.without(varying(first.address))
        sides = [
            (a.address - shift, a.size, a.place.loops, self._values.relations.facts(a.place)) for a in (first, second)
        ]
        key = (frozenset(sides), loop, at_all)
        if key not in self._known:
            self._known[key] = self._evident(first, second, loop, at_all) or self._ask(first, second, loop, at_all)
        return self._known[key]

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
        _CONTEXT.reset_operations()
        _CONTEXT.set_max_operations(_OPERATIONS_PER_QUERY)
        try:
            return _Problem(self._values, first, second, loop, self._index(loop), at_all).solve()
        except isl.Error as error:
            if "maximal number of operations" not in str(error):
                raise
            raise Refuse(Reason.BUDGET, "isl ran out of its budget of operations", first.site.loc) from None
        finally:
            _CONTEXT.set_max_operations(0)


class _Problem:
    def __init__(
        self, values: Values, first: Access, second: Access, loop: LoopShape, index: Atom, at_all: bool
    ) -> None:
        self._values = values
        self._loop = loop
        self._index = index
        self._accesses = (first, second)
        self._parameters: dict[Monomial, str] = {}
        self._variables: dict[tuple[Atom, int], str] = {}
        self._is_box = True
        self._atoms_left = self._disjunctions_left = 0
        self._domains = [self._domain(access, side) for side, access in enumerate(self._accesses)]
        self._different = "0 = 0" if at_all else f"{self._variable(index, 0)} != {self._variable(index, 1)}"

    # Text for isl. It never sees a name of the user's.

    def _variable(self, atom: Atom, side: int) -> str:
        key = (atom, side if self._loop.label in atom.loops else 0)
        return self._variables.setdefault(key, f"v{len(self._variables)}")

    def _affine(self, poly: Poly, side: int) -> str | None:
        parts = ["0"]
        for monomial, factor in poly.items():
            if not any(atom.loops for atom in monomial):
                name = self._parameters.setdefault(monomial, f"p{len(self._parameters)}") if monomial else ""
            elif len(monomial) == 1:
                name = self._variable(monomial[0], side)
            else:
                return None
            parts.append(f"{'-' if factor < 0 else '+'} {abs(factor)}{name}")
        return " ".join(parts)

    def _all(self, facts: Iterable[Poly], side: int) -> str:
        texts = [f"{text} >= 0" for fact in facts if (text := self._affine(fact, side))]
        return f"({' and '.join(texts or ['0 = 0'])})"

    def _indices(self, access: Access) -> list[Atom]:
        loops = map(self._values.induction.counted, access.place.loops)
        return [counted.index for counted in loops if counted]

    def _domain(self, access: Access, side: int) -> str:
        values = self._values
        wanted = {*varying(access.address), *varying(access.size)}
        facts = [
            fact
            for fact in values.relations.facts(access.place)
            if all(atom in wanted or (atom.cases() and atom.is_affine) for atom in varying(fact))
        ]
        self._is_box &= not any(fact.loops() for fact in facts)
        atoms = [atom for poly in (access.address, access.size, *facts) for atom in varying(poly)]
        self._atoms_left, self._disjunctions_left = _MOST_ATOMS, _MOST_DISJUNCTIONS
        return f"{self._all(facts, side)} and {self._definitions([*self._indices(access), *atoms], set(), side)}"

    def _definitions(self, atoms: list[Atom], outer: set[Atom], side: int) -> str:
        """What is known of `atoms`, which are defined here, and of those that they are made from.

        An atom that only one case names may not be defined in the others, so what is known
        of it stays within that case.
        """
        defined = set(outer)
        parts = ["0 = 0"]
        choices = []
        pending = list(atoms)
        while pending:
            if (atom := pending.pop(0)) in defined:
                continue
            defined.add(atom)
            ends = [Poly.of(atom) - atom.limits[0], -Poly.of(atom) + atom.limits[1]]
            parts.append(self._all([end for end in ends if abs(end.terms.get((), 0)) < _MANY_ITERATIONS], side))
            cases = self._cases(atom)
            self._is_box &= all(varying(fact) == [atom] for case in cases for fact in case)
            if len(cases) == 1:
                parts.append(self._all(cases[0], side))
                pending += _atoms_in(cases[0])
            elif cases:
                choices.append(cases)
        for cases in choices:
            texts = [f"({self._all(c, side)} and {self._definitions(_atoms_in(c), defined, side)})" for c in cases]
            parts.append(f"({' or '.join(texts)})")
        return " and ".join(parts)

    def _cases(self, atom: Atom) -> list[Case]:
        """Its cases, or less as the set grows large."""
        self._atoms_left -= 1
        cases = atom.cases() if self._atoms_left >= 0 or atom.is_index else []
        self._disjunctions_left -= len(cases) > 1
        if len(cases) > 1 and self._disjunctions_left < 0:
            interval = self._values.bounds.interval(Poly.of(atom))
            return [[-interval[0] + atom, interval[1] - atom]] if interval else []
        return cases

    def _parameters_of(self, *conditions: str) -> isl.Set:
        """The values of the parameters for which all the conditions can hold at once."""
        parameters, variables = ", ".join(self._parameters.values()), ", ".join(self._variables.values())
        text = f"[{parameters}] -> {{ [{variables}] : {' and '.join(conditions)} }}"
        return isl.Set.read_from_str(_CONTEXT, text).params()

    # The question

    def _levels(self) -> dict[Monomial, list[Poly]]:
        """For each stride, what each access multiplies it by."""
        levels: dict[Monomial, list[Poly]] = {(): [ZERO, ZERO]}
        shared = self._accesses[0].address.without(
            a for a in self._accesses[0].address.atoms() if self._loop.label in a.loops
        )
        addresses = [access.address - shared for access in self._accesses]
        for side, address in enumerate(addresses):
            for stride, part in address.by_monomial(varying(address)).items():
                levels.setdefault(next(iter(stride.terms)), [ZERO, ZERO])[side] += part
        for side, address in enumerate(addresses):
            for monomial, factor in address.without(varying(address)).items():
                level = max((s for s in levels if _quotient(monomial, s) is not None), key=len)
                levels[level][side] += Poly({_quotient(monomial, level) or (): factor})
        return dict(sorted(levels.items(), key=lambda item: len(item[0])))

    def _distance(self, parts: list[Poly]) -> str:
        return f"({self._affine(parts[0], 0)}) - ({self._affine(parts[1], 1)})"

    def solve(self) -> Finding:
        levels = self._levels()
        sizes = [self._affine(access.size, side) for side, access in enumerate(self._accesses)]
        if None in sizes:
            return BY_FOOTPRINTS
        bytes_apart, *rows_apart = map(self._distance, levels.values())
        touching = [f"{size} > 0" for size in sizes] + [f"-({sizes[0]}) < {bytes_apart} < {sizes[1]}"]
        conflicts = self._parameters_of(*self._domains, self._different, *touching, *(f"{d} = 0" for d in rows_apart))
        if not conflicts.is_empty() and self._typical().is_subset(conflicts):
            return CONFLICT
        if rows_apart:
            overruns = None if self._is_box else self._overruns(levels, sizes)
            if overruns is None:
                return BY_FOOTPRINTS
            conflicts = conflicts.union(overruns)
        return NEVER if conflicts.is_empty() else Finding(Answer.GUARDED, self._clauses(conflicts))

    def _typical(self) -> isl.Set:
        """Parameters worth a guard: both accesses happen, in loops that really repeat."""
        typical = None
        for side, access in enumerate(self._accesses):
            repeats = [f"{self._variable(i, side)} >= 1" for i in self._indices(access) if i is not self._index]
            happens = self._first_possible([self._domains[side], *repeats], [self._domains[side]])
            typical = happens if typical is None else typical.intersect(happens)
        runs = self._all(self._index.cases()[0], 0)
        # The rows of `a[100][100]` run into each other at sizes that the program never has.
        has_rows = any(atom is not self._index for access in self._accesses for atom in varying(access.address))
        many = _FEW_ITERATIONS if has_rows else _MANY_ITERATIONS
        long = self._first_possible(*([runs, f"{self._variable(self._index, 0)} = {n}"] for n in (many, 1)))
        assert typical is not None
        return typical if typical.intersect(long).is_empty() else typical.intersect(long)

    def _first_possible(self, wished: list[str], otherwise: list[str]) -> isl.Set:
        found = self._parameters_of(*wished)
        return self._parameters_of(*otherwise) if found.is_empty() else found

    def _overruns(self, levels: dict[Monomial, list[Poly]], sizes: list[str | None]) -> isl.Set | None:
        """Where some level's distance may reach the next stride. That needs each stride to divide the next."""
        strides, parts = list(levels), list(levels.values())
        reaches = []
        for at, stride in enumerate(strides[:-1]):
            ratio = _quotient(strides[at + 1], stride)
            if not ratio:
                return None
            # All that lies above this level is a multiple of `unit` of its own strides.
            unit = self._affine(Poly({ratio: gcd(*(part.content for pair in parts[at + 1 :] for part in pair))}), 0)
            distance = self._distance(parts[at])
            reach = [f"({size}) - 1" if at == 0 else "0" for size in sizes]
            reaches += [f"{distance} + {reach[0]} >= {unit}", f"-({distance}) + {reach[1]} >= {unit}"]
        return self._parameters_of(*self._domains, self._different, f"({' or '.join(reaches)})")

    def _clauses(self, dangerous: isl.Set) -> tuple[Clause, ...] | None:
        """A superset of `dangerous`, as polynomials."""
        monomials = {name: monomial for monomial, name in self._parameters.items()}
        clauses = []
        for piece in dangerous.coalesce().remove_divs().get_basic_sets():
            clause = []
            for constraint in piece.get_constraints():
                poly = ONE * constraint.get_constant_val().to_python()
                for at in range(piece.dim(isl.dim_type.param)):
                    factor = constraint.get_coefficient_val(isl.dim_type.param, at).to_python()
                    poly += Poly({monomials[str(piece.get_dim_name(isl.dim_type.param, at))]: factor})
                clause += [poly, -poly] if constraint.is_equality() else [poly]
            if all(poly.limits()[1] >= 0 for poly in clause):
                clauses.append(tuple(poly for poly in clause if poly.limits()[0] < 0))
        return tuple(clauses) if len(clauses) <= _MOST_CLAUSES and all(clauses) else None


def _atoms_in(case: Case) -> list[Atom]:
    return [atom for fact in case for atom in varying(fact)]


def _quotient(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)
