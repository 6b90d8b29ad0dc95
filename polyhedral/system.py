"""Sets of pairs of points of a loop, made for isl from matrices: it reads those thirty times as fast as formulas.

The two points are the *sides*. They share the parameters, and the atoms that do not `differ`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from xcc.ir.records import dataclass
from xcc.polyhedral.domains import Domain
from xcc.polyhedral.poly import Atom, Monomial, Poly
from xcc.polyhedral.solver import CONTEXT, isl

# An affine sum, as the factor of each column: 0 is the constant's, parameters count up and variables down.
Row = dict[int, int]


@dataclass(slots=True)
class Formula:
    """All of `rows` are at least zero, all of `zeros` are zero, and one formula of each choice holds."""

    rows: Sequence[Row] = ()
    zeros: Sequence[Row] = ()
    choices: Sequence[Sequence[Formula]] = ()


def combined(*parts: tuple[int, Row], plus: int = 0) -> Row:
    """The sum of each row times its number."""
    total = {0: plus}
    for times, row in parts:
        for column, factor in row.items():
            total[column] = total.get(column, 0) + times * factor
    return total


def any_of(rows: Iterable[Row]) -> Formula:
    return Formula(choices=[[Formula([row]) for row in rows]])


def overlapping(distance: Row, sizes: Sequence[Row]) -> list[Row]:
    """That two ranges share something, if the first starts `distance` after the second."""
    ends = [combined((1, distance), (1, sizes[0]), plus=-1), combined((-1, distance), (1, sizes[1]), plus=-1)]
    return [*(combined((1, size), plus=-1) for size in sizes), *ends]


class System:
    """Gives out columns. Each parameter must have one before the first set is made, so that the sets can meet."""

    def __init__(self, differ: Callable[[Atom], bool]) -> None:
        self._differ = differ
        self._parameters: dict[Monomial, int] = {(): 0}
        self._variables: dict[tuple[Atom, int], int] = {}

    def parameters(self) -> list[Monomial]:
        """In isl's order."""
        return list(self._parameters)[1:]

    def _variable(self, atom: Atom, side: int) -> int:
        return self._variables.setdefault((atom, side if self._differ(atom) else 0), -1 - len(self._variables))

    def affine(self, poly: Poly, side: int = 0) -> Row | None:
        row = {}
        for monomial, factor in poly.items():
            if len(monomial) == 1 and monomial[0].loops:
                row[self._variable(monomial[0], side)] = factor
            elif len(monomial) > 1 and any(atom.loops for atom in monomial):
                return None
            else:
                row[self._parameters.setdefault(monomial, len(self._parameters))] = factor
        return row

    def row(self, poly: Poly, side: int = 0) -> Row:
        """Expects `poly` to be affine."""
        row = self.affine(poly, side)
        assert row is not None
        return row

    def distance(self, first: Poly, second: Poly) -> Row:
        return combined((1, self.row(first, 0)), (-1, self.row(second, 1)))

    def different(self, atom: Atom) -> Formula:
        gap = self.distance(Poly.of(atom), Poly.of(atom))
        return any_of(combined((sign, gap), plus=-1) for sign in (1, -1))

    def formula(self, domain: Domain, side: int = 0) -> Formula:
        """Facts that are not affine are dropped."""
        rows = [row for fact in domain.facts if (row := self.affine(fact, side)) is not None]
        return Formula(rows, (), [[self.formula(case, side) for case in cases] for cases in domain.choices])

    def points(self, *formulas: Formula) -> isl.Set:
        """Those at which all of them hold."""
        lines = [self._line("1", row) for formula in formulas for row in formula.rows]
        lines += [self._line("0", row) for formula in formulas for row in formula.zeros]
        variables, parameters = len(self._variables), len(self._parameters) - 1
        # The "extended PolyLib format" of isl's manual: rows, columns; outputs, inputs, locals, parameters.
        heading = f"{len(lines)} {variables + parameters + 2} {variables} 0 0 {parameters}"
        found = isl.Set.read_from_str(CONTEXT, "\n".join([heading, *lines, ""]))
        for formula in formulas:
            for first, *others in formula.choices:
                either = self.points(first)
                for other in others:
                    either = either.union(self.points(other))
                found = found.intersect(either)
        return found

    def _line(self, kind: str, row: Row) -> str:
        """The kind, and then the factors of the variables, of the parameters and of 1."""
        variables = len(self._variables)
        cells = [kind, *["0"] * (variables + len(self._parameters))]
        for column, factor in row.items():
            cells[variables + column if column > 0 else -column or -1] = str(factor)
        return " ".join(cells)
