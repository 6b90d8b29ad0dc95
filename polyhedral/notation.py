"""Writes polynomials, and what is known of their atoms, as text for isl. It never sees a name of the user's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from xcc.ir.build import i64
from xcc.polyhedral.accesses import Access
from xcc.polyhedral.poly import Atom, Case, Monomial, Poly, varying
from xcc.polyhedral.values import Values

_MOST_DISJUNCTIONS = 3  # for each access
_MOST_ATOMS = 16
_WIDEST_STATED_LIMIT = 1 << 20


class Notation:
    """A question may be about two points of the program, its *sides*. They share the atoms that do not `differ`."""

    def __init__(self, values: Values, differ: Callable[[Atom], bool] = lambda _: True) -> None:
        self._values = values
        self._differ = differ
        self.parameters: dict[Monomial, str] = {}
        self.variables: dict[tuple[Atom, int], str] = {}
        self.is_box = True  # so far, each atom has bounds that name no other
        self._atoms_left = self._disjunctions_left = 0

    def variable(self, atom: Atom, side: int = 0) -> str:
        return self.variables.setdefault((atom, side if self._differ(atom) else 0), f"v{len(self.variables)}")

    def parameter(self, name: str) -> Poly:
        return Poly({next(monomial for monomial, known in self.parameters.items() if known == name): 1})

    @staticmethod
    def fresh_parameter() -> Atom:
        """One that stands for no value of the program's."""
        return Atom("", lambda _: i64(0), position=-1, loops=frozenset())

    def affine(self, poly: Poly, side: int = 0) -> str | None:
        parts = ["0"]
        for monomial, factor in poly.items():
            if not any(atom.loops for atom in monomial):
                name = self.parameters.setdefault(monomial, f"p{len(self.parameters)}") if monomial else ""
            elif len(monomial) == 1:
                name = self.variable(monomial[0], side)
            else:
                return None
            parts.append(f"{'-' if factor < 0 else '+'} {abs(factor)}{name}")
        return " ".join(parts)

    def all_of(self, facts: Iterable[Poly], side: int = 0) -> str:
        """That each is at least zero. Those that are not affine are dropped."""
        texts = [f"{text} >= 0" for fact in facts if (text := self.affine(fact, side))]
        return f"({' and '.join(texts or ['0 = 0'])})"

    def indices(self, access: Access) -> list[Atom]:
        loops = map(self._values.induction.counted, access.place.loops)
        return [counted.index for counted in loops if counted]

    def domain(self, access: Access, side: int = 0) -> str:
        """What holds whenever the access is made."""
        wanted = {*varying(access.address), *varying(access.size)}
        facts = [
            fact
            for fact in self._values.relations.facts(access.place)
            if all(_follows_from(atom, wanted) for atom in varying(fact))
        ]
        self.is_box &= not any(fact.loops() for fact in facts)
        atoms = [atom for poly in (access.address, access.size, *facts) for atom in varying(poly)]
        self._atoms_left, self._disjunctions_left = _MOST_ATOMS, _MOST_DISJUNCTIONS
        return f"{self.all_of(facts, side)} and {self._definitions([*self.indices(access), *atoms], set(), side)}"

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
            parts.append(self.all_of([end for end in ends if abs(end.terms.get((), 0)) < _WIDEST_STATED_LIMIT], side))
            cases = self._cases(atom)
            self.is_box &= all(varying(fact) == [atom] for case in cases for fact in case)
            if len(cases) == 1:
                parts.append(self.all_of(cases[0], side))
                pending += _atoms_in(cases[0])
            elif cases:
                choices.append(cases)
        for cases in choices:
            texts = [f"({self.all_of(c, side)} and {self._definitions(_atoms_in(c), defined, side)})" for c in cases]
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


def _atoms_in(case: Case) -> list[Atom]:
    return [atom for fact in case for atom in varying(fact)]


def _follows_from(atom: Atom, known: Collection[Atom]) -> bool:
    """A fact about other data, such as the size of a pixel, says nothing of an address and can cost isl dearly."""
    if atom in known or atom.is_index:
        return True
    parts = {part for case in atom.cases() for part in _atoms_in(case) if part.rank < atom.rank}
    return atom.is_affine and bool(parts) and all(_follows_from(part, known) for part in parts)
