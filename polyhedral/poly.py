"""Polynomials with integer coefficients, over the quantities that a proof cannot see into.

Every polynomial here is linear in the atoms that vary within the loop; their coefficients
may be products of parameters, as in `4*w*y + 4*x`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from math import gcd
from operator import attrgetter

from xcc.ir.nodes import Expr
from xcc.ir.records import dataclass, field

INT64 = (-(1 << 63), (1 << 63) - 1)
_serial_numbers = count()

Spell = Callable[["Poly"], Expr]
Case = list["Poly"]  # all of these are at least zero


@dataclass(slots=True, eq=False)
class Atom:
    """An integer that is known only by its bounds: a parameter, a loop index, or an opaque value.

    `recipe` gives it as an i64, given a way to spell polynomials. One of `cases()` holds
    wherever it is defined; they mention only atoms of lower `rank`. `loops` are the labels
    of the loops in which it may change, so a parameter has none.
    """

    name: str  # for the audit
    recipe: Callable[[Spell], Expr]
    position: float
    loops: frozenset[int]
    limits: tuple[int, int] = INT64
    cases: Callable[[], list[Case]] = list
    is_index: bool = False
    is_affine: bool = False  # its cases define it exactly
    is_cursor: bool = False  # an inner loop carries it, by steps that vary
    pointer: Expr | None = None  # what it is the address of, if it is one
    source: Expr | None = None  # what it is the signed value of, if it is opaque
    rank: tuple[float, int] = field(init=False)

    def __post_init__(self) -> None:
        self.rank = (self.position, next(_serial_numbers))


Monomial = tuple[Atom, ...]


_rank = attrgetter("rank")


def _ranks(term: tuple[Monomial, int]) -> list[tuple[float, int]]:
    return list(map(_rank, term[0]))


class Poly:
    """Immutable, so it keeps what it has worked out about itself, and takes `terms` for its own.

    Iteration orders follow the atoms' ranks, so that output is reproducible.
    """

    __slots__ = ("_atoms", "_hash", "_slopes", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms if all(terms.values()) else {monomial: it for monomial, it in terms.items() if it}
        self._hash: int | None = None
        self._atoms: tuple[Atom, ...] | None = None
        self._slopes: dict[Atom, int | None] | None = None

    @staticmethod
    def of(value: int | Atom) -> Poly:
        return Poly({(): value} if isinstance(value, int) else {(value,): 1})

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def plus(self, other: int | Atom | Poly, times: int = 1) -> Poly:
        added = other.terms if isinstance(other, Poly) else {(): other} if isinstance(other, int) else {(other,): 1}
        if not added:
            return self
        terms = self.terms.copy()
        for monomial, factor in added.items():
            if total := terms.get(monomial, 0) + factor * times:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Poly(terms)

    __add__ = plus

    def __neg__(self) -> Poly:
        return ZERO.plus(self, -1)

    def __sub__(self, other: int | Atom | Poly) -> Poly:
        return self.plus(other, -1)

    def __mul__(self, other: int | Poly) -> Poly:
        number = other if isinstance(other, int) else other.constant
        if number is not None:
            return self if number == 1 else Poly({monomial: it * number for monomial, it in self.terms.items()})
        assert isinstance(other, Poly)
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(sorted(left + right, key=_rank)) if left and right else left + right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly(terms)

    def __floordiv__(self, divisor: int) -> Poly:
        """Expects `divisor` to divide `content`."""
        return self if divisor == 1 else Poly({monomial: it // divisor for monomial, it in self.terms.items()})

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in sorted(self.items(), key=lambda item: (item[1] < 0, not item[0])):
            parts = [str(abs(factor))] * (abs(factor) != 1 or not monomial) + [atom.name for atom in monomial]
            text += (" - " if factor < 0 else " + ") + " * ".join(parts)
        return text.removeprefix(" + ").strip() or "0"

    def items(self) -> list[tuple[Monomial, int]]:
        return sorted(self.terms.items(), key=_ranks) if len(self.terms) > 1 else list(self.terms.items())

    @property
    def constant(self) -> int | None:
        """The value, if there are no atoms."""
        return self.terms.get((), 0) if len(self.terms) == (() in self.terms) else None

    @property
    def content(self) -> int:
        """The greatest integer that divides every coefficient; 0 for zero."""
        return gcd(*self.terms.values())

    def slopes(self) -> Mapping[Atom, int | None]:
        """The coefficient of each of its atoms, or None where that is not a number."""
        if self._slopes is None:
            slopes = self._slopes = {}
            for monomial, factor in self.terms.items():
                for atom in monomial:
                    slopes[atom] = factor if len(monomial) == 1 and atom not in slopes else None
        return self._slopes

    def atoms(self) -> tuple[Atom, ...]:
        if self._atoms is None:
            self._atoms = tuple(sorted(self.slopes(), key=_rank))
        return self._atoms

    def has(self, atom: Atom) -> bool:
        return atom in self.slopes()

    def loops(self) -> frozenset[int]:
        """The loops in which it may change."""
        found: frozenset[int] = frozenset()
        for monomial in self.terms:
            for atom in monomial:
                found |= atom.loops
        return found

    def coefficient(self, atom: Atom) -> Poly:
        """Expects to be linear in `atom`."""
        if (slope := self.slopes().get(atom, 0)) is not None:
            return Poly({(): slope}) if slope else ZERO
        return Poly({tuple([a for a in m if a is not atom]): factor for m, factor in self.terms.items() if atom in m})

    def without(self, atoms: Iterable[Atom]) -> Poly:
        if not (dropped := set(atoms)):
            return self
        return Poly({monomial: factor for monomial, factor in self.terms.items() if dropped.isdisjoint(monomial)})

    def at(self, atom: Atom, value: int | Poly) -> Poly:
        """Expects to be linear in `atom`."""
        return self.without([atom]) + self.coefficient(atom) * value

    def wrapped(self, bits: int) -> Poly:
        """The same modulo 2**bits, with the smallest coefficients."""
        half = 1 << (bits - 1)
        if not self.terms or -half <= min(self.terms.values()) <= max(self.terms.values()) < half:
            return self
        return Poly({monomial: (factor + half) % (2 * half) - half for monomial, factor in self.terms.items()})

    def limits(self) -> tuple[int, int]:
        """Bounds that follow from the limits of each atom alone."""
        low = high = 0
        for monomial, factor in self.terms.items():
            least, most = limits_of_term(monomial, factor)
            low, high = low + least, high + most
        return low, high

    def by_coefficient(self, atoms: Iterable[Atom]) -> dict[Poly, Poly]:
        """The terms in `atoms` as {stride: sum}: `4*w*y + 8*w*z + 4*x` gives {w: 4*y + 8*z, 1: 4*x}."""
        groups: dict[Poly, Poly] = {}
        for atom in atoms:
            coefficient = self.coefficient(atom)
            if coefficient.terms:
                scale = coefficient.content * (1 if coefficient.items()[-1][1] > 0 else -1)
                groups[coefficient // scale] = groups.get(coefficient // scale, ZERO).plus(atom, scale)
        return groups

    def by_monomial(self, atoms: Iterable[Atom]) -> dict[Poly, Poly]:
        """The same, but a stride such as `w + 2` is taken apart."""
        groups: dict[Poly, Poly] = {}
        for atom in atoms:
            for monomial, factor in self.coefficient(atom).items():
                stride = Poly({monomial: 1})
                groups[stride] = groups.get(stride, ZERO).plus(atom, factor)
        return groups


ZERO = Poly({})
ONE = Poly.of(1)


def limits_of_term(monomial: Monomial, factor: int) -> tuple[int, int]:
    least = most = factor
    for atom in monomial:
        low, high = atom.limits
        products = (least * low, least * high, most * low, most * high)
        least, most = min(products), max(products)
    return least, most


def varying(poly: Poly) -> list[Atom]:
    return [atom for atom in poly.atoms() if atom.loops]


def equal_to(atom: Atom, value: Poly) -> Case:
    return [value - atom, -value + atom]


def quotient(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)
