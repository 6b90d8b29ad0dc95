"""Asks isl whether two accesses through one pointer can touch the same byte.

Each access gets its own copy of the atoms that vary in the loop in question, with all that
is known of them; dropping what is not affine only makes the set of conflicts larger.

With strides that are parameters, the distance between the addresses is split by stride:
`w*(y - y') + (x - x')` gives { y = y' and x = x' }. Such a point is a real conflict, but
their absence proves nothing until the guard has seen that rows do not run into each other.
"""

from __future__ import annotations

from math import gcd

import islpy as isl

from xcc.polyhedral.accesses import Access
from xcc.polyhedral.dependence import BY_FOOTPRINTS, CONFLICT, NEVER, Answer, Clause, Finding
from xcc.polyhedral.flow import LoopShape
from xcc.polyhedral.notation import Notation
from xcc.polyhedral.poly import ONE, ZERO, Atom, Monomial, Poly, quotient, varying
from xcc.polyhedral.solver import CONTEXT
from xcc.polyhedral.values import Values

_MOST_CLAUSES = 12
_FEW_ITERATIONS, _MANY_ITERATIONS = 7, 1 << 20


class Problem:
    def __init__(
        self, values: Values, first: Access, second: Access, loop: LoopShape, index: Atom, at_all: bool
    ) -> None:
        self._loop = loop
        self._index = index
        self._accesses = (first, second)
        self._text = Notation(values, lambda atom: loop.label in atom.loops)
        self._domains = [self._text.domain(access, side) for side, access in enumerate(self._accesses)]
        self._different = "0 = 0" if at_all else f"{self._text.variable(index, 0)} != {self._text.variable(index, 1)}"

    def _parameters_of(self, *conditions: str) -> isl.Set:
        """The values of the parameters for which all the conditions can hold at once."""
        parameters, variables = ", ".join(self._text.parameters.values()), ", ".join(self._text.variables.values())
        text = f"[{parameters}] -> {{ [{variables}] : {' and '.join(conditions)} }}"
        return isl.Set.read_from_str(CONTEXT, text).params()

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
                level = max((s for s in levels if quotient(monomial, s) is not None), key=len)
                levels[level][side] += Poly({quotient(monomial, level) or (): factor})
        return dict(sorted(levels.items(), key=lambda item: len(item[0])))

    def _distance(self, parts: list[Poly]) -> str:
        return f"({self._text.affine(parts[0], 0)}) - ({self._text.affine(parts[1], 1)})"

    def solve(self) -> Finding:
        levels = self._levels()
        sizes = [self._text.affine(access.size, side) for side, access in enumerate(self._accesses)]
        if None in sizes:
            return BY_FOOTPRINTS
        bytes_apart, *rows_apart = map(self._distance, levels.values())
        touching = [f"{size} > 0" for size in sizes] + [f"-({sizes[0]}) < {bytes_apart} < {sizes[1]}"]
        conflicts = self._parameters_of(*self._domains, self._different, *touching, *(f"{d} = 0" for d in rows_apart))
        if not conflicts.is_empty() and self._typical().is_subset(conflicts):
            return CONFLICT
        if rows_apart:
            overruns = None if self._text.is_box else self._overruns(levels, sizes)
            if overruns is None:
                return BY_FOOTPRINTS
            conflicts = conflicts.union(overruns)
        return NEVER if conflicts.is_empty() else Finding(Answer.GUARDED, self._clauses(conflicts))

    def _typical(self) -> isl.Set:
        """Parameters worth a guard: both accesses happen, in loops that really repeat."""
        typical = None
        for side, access in enumerate(self._accesses):
            repeats = [
                f"{self._text.variable(i, side)} >= 1" for i in self._text.indices(access) if i is not self._index
            ]
            happens = self._first_possible([self._domains[side], *repeats], [self._domains[side]])
            typical = happens if typical is None else typical.intersect(happens)
        runs = self._text.all_of(self._index.cases()[0], 0)
        # The rows of `a[100][100]` run into each other at sizes that the program never has.
        has_rows = any(atom is not self._index for access in self._accesses for atom in varying(access.address))
        many = _FEW_ITERATIONS if has_rows else _MANY_ITERATIONS
        long = self._first_possible(*([runs, f"{self._text.variable(self._index, 0)} = {n}"] for n in (many, 1)))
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
            ratio = quotient(strides[at + 1], stride)
            if not ratio:
                return None
            # All that lies above this level is a multiple of `unit` of its own strides.
            unit = self._text.affine(
                Poly({ratio: gcd(*(part.content for pair in parts[at + 1 :] for part in pair))}), 0
            )
            distance = self._distance(parts[at])
            reach = [f"({size}) - 1" if at == 0 else "0" for size in sizes]
            reaches += [f"{distance} + {reach[0]} >= {unit}", f"-({distance}) + {reach[1]} >= {unit}"]
        return self._parameters_of(*self._domains, self._different, f"({' or '.join(reaches)})")

    def _clauses(self, dangerous: isl.Set) -> tuple[Clause, ...] | None:
        """A superset of `dangerous`, as polynomials."""
        clauses = []
        for piece in dangerous.coalesce().remove_divs().get_basic_sets():
            clause = []
            for constraint in piece.get_constraints():
                poly = ONE * constraint.get_constant_val().to_python()
                for at in range(piece.dim(isl.dim_type.param)):
                    factor = constraint.get_coefficient_val(isl.dim_type.param, at).to_python()
                    poly += self._text.parameter(str(piece.get_dim_name(isl.dim_type.param, at))) * factor
                clause += [poly, -poly] if constraint.is_equality() else [poly]
            if all(poly.limits()[1] >= 0 for poly in clause):
                clauses.append(tuple(poly for poly in clause if poly.limits()[0] < 0))
        return tuple(clauses) if len(clauses) <= _MOST_CLAUSES and all(clauses) else None
