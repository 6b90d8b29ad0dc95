"""Atoms that are functions of polynomials: minima, maxima and quotients."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial

from xcc.ir.build import i64, op
from xcc.ir.nodes import Expr, Opcode
from xcc.polyhedral.poly import INT64, ZERO, Atom, Case, Poly, Spell, equal_to


class Derived:
    """Makes each of them once, so that equal ones cancel."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Atom] = {}

    def atom(
        self,
        name: str,
        operands: Sequence[Poly],
        recipe: Callable[[Spell], Expr],
        limits: tuple[int, int] = INT64,
        cases: Callable[[Atom], list[Case]] | None = None,
    ) -> Poly:
        """`name` tells the function apart from others of the same operands."""
        key = (name, *operands)
        if key not in self._made:
            atoms = [atom for operand in operands for atom in operand.atoms()]
            made = self._made[key] = Atom(
                name=f"{name}({', '.join(map(repr, operands))})",
                recipe=recipe,
                position=max((atom.position for atom in atoms), default=0),
                loops=frozenset().union(*(atom.loops for atom in atoms)),
                limits=(max(limits[0], INT64[0]), min(limits[1], INT64[1])),
            )
            if cases:
                made.cases, made.is_affine = cache(partial(cases, made)), True  # most are never asked
        return Poly.of(self._made[key])

    def maximum(self, a: Poly, b: Poly) -> Poly:
        low, high = (a - b).limits()
        if low >= 0 or high <= 0:
            return a if low >= 0 else b
        (a_low, a_high), (b_low, b_high) = a.limits(), b.limits()
        return self.atom(
            "max",
            (a, b),
            lambda spell: op(Opcode.SMAX, spell(a), spell(b)),
            (max(a_low, b_low), max(a_high, b_high)),
            lambda it: [[*equal_to(it, a), a - b], [*equal_to(it, b), b - a]],
        )

    def minimum(self, a: Poly, b: Poly) -> Poly:
        low, high = (a - b).limits()
        if low >= 0 or high <= 0:
            return b if low >= 0 else a
        (a_low, a_high), (b_low, b_high) = a.limits(), b.limits()
        return self.atom(
            "min",
            (a, b),
            lambda spell: op(Opcode.SMIN, spell(a), spell(b)),
            (min(a_low, b_low), min(a_high, b_high)),
            lambda it: [[*equal_to(it, a), b - a], [*equal_to(it, b), a - b]],
        )

    def floor(self, dividend: Poly, divisor: Poly) -> Poly:
        """The quotient, rounded down. Its value means nothing unless `divisor` is positive."""
        by = divisor.constant
        whole = dividend.terms.get((), 0)
        if by is not None and by > 0 and (dividend - whole).content % by == 0:
            return (dividend - whole) // by + whole // by

        def recipe(spell: Spell) -> Expr:
            top, bottom = spell(dividend), op(Opcode.SMAX, spell(divisor), i64(1))
            negative = op(Opcode.ASHR, op(Opcode.SREM, top, bottom), i64(63))
            return op(Opcode.ADD, op(Opcode.SDIV, top, bottom), negative)

        low, high = dividend.limits()
        if by is None or by <= 0:
            return self.atom("floor", (dividend, divisor), recipe, (min(low, 0), max(high, 0)))
        return self.atom(
            "floor", (dividend, divisor), recipe, (low // by, high // by), lambda it: [floor_case(it, dividend, by)]
        )

    def positive_part(self, value: Poly) -> Poly:
        return self.maximum(value, ZERO)

    def stand_in(self, count: Poly) -> Poly:
        """A cheaper value that rises with a count: `max(0, floor(x / 8)) + 1` gives `x + 8`.

        It is at least the count, unless that was clamped."""
        offset = count.terms.get((), 0)
        key = next((key for key, atom in self._made.items() if count == Poly.of(atom) + offset), None)
        match key:
            case ("max", Poly() as value, Poly(constant=0)):
                return self.stand_in(value + offset)
            case ("floor", Poly() as dividend, Poly(constant=int(by))) if by > 0:
                return self.stand_in(dividend + offset * by)
        return count


def floor_case(quotient: Atom, dividend: Poly, divisor: int) -> Case:
    remainder = dividend - Poly.of(quotient) * divisor
    return [remainder, -remainder + (divisor - 1)]
