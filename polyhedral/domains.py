"""What holds whenever an access is made: the conditions on the way to it, and the definitions of their atoms.

Leaving something out only makes a domain larger, so the limits here cost precision and never soundness.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable

from xcc.ir.records import dataclass, field
from xcc.polyhedral.accesses import Access
from xcc.polyhedral.poly import Atom, Case, Poly, varying
from xcc.polyhedral.values import Values

_MOST_DISJUNCTIONS = 3  # for each access
_MOST_ATOMS = 16
_WIDEST_STATED_LIMIT = 1 << 20


@dataclass(slots=True, eq=False)
class Domain:
    """All of `facts` are at least zero, and one domain of each choice holds."""

    facts: list[Poly]
    choices: list[list[Domain]] = field(default_factory=list)
    is_box: bool = True  # each atom has bounds that name no other


class Domains:
    """Accesses that differ only by parameters and constants, like the points of a stencil, share their domain."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._known: dict[Hashable, Domain] = {}
        self._atoms_left = self._disjunctions_left = 0

    def indices(self, access: Access) -> list[Atom]:
        loops = map(self._values.induction.counted, access.place.loops)
        return [counted.index for counted in loops if counted]

    def of(self, access: Access) -> Domain:
        wanted = (*varying(access.address), *varying(access.size))
        key = (access.place, wanted)
        if key not in self._known:
            tests = self._values.relations.facts(access.place)
            facts = [fact for fact in tests if all(_follows_from(atom, wanted) for atom in varying(fact))]
            self._atoms_left, self._disjunctions_left = _MOST_ATOMS, _MOST_DISJUNCTIONS
            domain = self._known[key] = self._defining(facts, [*self.indices(access), *wanted], set())
            domain.is_box &= not any(fact.loops() for fact in facts)
        return self._known[key]

    def _defining(self, facts: Case, atoms: list[Atom], outer: set[Atom]) -> Domain:
        """`facts`, with what is known of their atoms, of `atoms`, and of those that they are made from.

        An atom that only one case names may not be defined in the others, so what is known
        of it stays within that case.
        """
        domain = Domain(list(facts))
        defined = set(outer)
        choices = []
        pending = atoms + _atoms_in(facts)
        while pending:
            if (atom := pending.pop(0)) in defined:
                continue
            defined.add(atom)
            ends = [Poly.of(atom) - atom.limits[0], Poly.of(atom.limits[1]) - atom]
            domain.facts += [end for end in ends if abs(end.terms.get((), 0)) < _WIDEST_STATED_LIMIT]
            cases = self._cases(atom)
            domain.is_box &= all(varying(fact) == [atom] for case in cases for fact in case)
            if len(cases) == 1:
                domain.facts += cases[0]
                pending += _atoms_in(cases[0])
            elif cases:
                choices.append(cases)
        domain.choices = [[self._defining(case, [], defined) for case in cases] for cases in choices]
        domain.is_box &= all(case.is_box for cases in domain.choices for case in cases)
        return domain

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
