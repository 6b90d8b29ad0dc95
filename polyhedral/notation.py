"""Writes polynomials, and what is known of their atoms, as text for isl. It never sees a name of the user's."""

from __future__ import annotations

from collections.abc import Iterable

from xcc.ir.build import i64
from xcc.polyhedral.domains import Domain
from xcc.polyhedral.poly import Atom, Monomial, Poly


class Notation:
    def __init__(self) -> None:
        self.parameters: dict[Monomial, str] = {}
        self.variables: dict[Atom, str] = {}

    def variable(self, atom: Atom) -> str:
        return self.variables.setdefault(atom, f"v{len(self.variables)}")

    def parameter(self, name: str) -> Poly:
        return Poly({next(monomial for monomial, known in self.parameters.items() if known == name): 1})

    @staticmethod
    def fresh_parameter() -> Atom:
        """One that stands for no value of the program's."""
        return Atom("", lambda _: i64(0), position=-1, loops=frozenset())

    def affine(self, poly: Poly) -> str | None:
        parts = []
        for monomial, factor in poly.items():
            if not any(atom.loops for atom in monomial):
                name = self.parameters.setdefault(monomial, f"p{len(self.parameters)}") if monomial else ""
            elif len(monomial) == 1:
                name = self.variable(monomial[0])
            else:
                return None
            parts.append(f"{'-' if factor < 0 else '+'} {abs(factor)}{name}")
        return " ".join(parts).removeprefix("+ ") or "0"

    def _all_of(self, facts: Iterable[Poly]) -> list[str]:
        return [f"{text} >= 0" for fact in facts if (text := self.affine(fact))]

    def condition(self, domain: Domain) -> str:
        """Facts that are not affine are dropped."""
        parts = self._all_of(domain.facts)
        parts += [f"({' or '.join(f'({self.condition(case)})' for case in cases)})" for cases in domain.choices]
        return " and ".join(parts) or "0 = 0"
