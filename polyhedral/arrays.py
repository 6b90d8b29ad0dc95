"""Recovers the rows and planes of an array from the flat addresses of its accesses.

`a + 8*w*y + 8*x + 8` becomes the subscripts [y, x + 1]. The strides are a guess, and any guess
is safe: the subscripts always add up to the address, and the *conditions* say that each stride
exceeds all that the lower subscripts can reach. Where they hold, two accesses share a byte only
if all their subscripts agree.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from math import gcd

from xcc.ir.records import dataclass
from xcc.polyhedral.accesses import Access, Kind
from xcc.polyhedral.bounds import Interval
from xcc.polyhedral.domains import Domains
from xcc.polyhedral.flow import Root
from xcc.polyhedral.notation import Notation
from xcc.polyhedral.poly import INT64, ONE, ZERO, Monomial, Poly, quotient, varying
from xcc.polyhedral.values import Values

_SHORTEST_ROW = 8  # a constant stride starts a new dimension if it is this many times the one below
_TYPICAL = 1000  # the value of any parameter, for guessing


@dataclass(frozen=True, slots=True)
class Element:
    """An access touches `length` units from `column` on, in the row that `rows` name, outermost first."""

    rows: tuple[Poly, ...]
    column: Poly
    length: Poly


@dataclass(frozen=True, slots=True)
class Layout:
    elements: Mapping[Access, Element]
    conditions: tuple[Poly, ...]  # of the parameters; all must be at least zero


class Arrays:
    """The layout of each array of a loop. All that it says holds under that layout's conditions."""

    def __init__(self, values: Values, accesses: Sequence[Access]) -> None:
        self._values = values
        self._accesses = accesses
        self._layouts: dict[Root | None, Layout | None] = {}
        self.domains = Domains(values)
        self.text = Notation()

    def layout(self, root: Root | None) -> Layout | None:
        if root not in self._layouts:
            self._layouts[root] = _layout([access for access in self._accesses if access.root == root], self._values)
        return self._layouts[root]

    def name(self, root: Root | None) -> str:
        return f"A{list(self._layouts).index(root)}"


def _layout(accesses: Sequence[Access], values: Values) -> Layout | None:
    """None unless their subscripts are affine, and have bounds."""
    if accesses[0].root is None or any(access.kind is not Kind.STATIC for access in accesses):
        return None
    base = values.ring(accesses[0].root).poly
    strides = _strides(accesses)
    subscripts = {access: _subscripts(access, access.address - base, strides, values) for access in accesses}
    parts = [part for access, each in subscripts.items() for part in (*each, access.size)]
    if any(part.coefficient(atom).constant is None for part in parts for atom in varying(part)):
        return None

    conditions = []
    reach = ZERO
    for level, (stride, above) in enumerate(zip([ONE, *strides], strides, strict=False)):
        span = _span(subscripts, level, values)
        if span is None:
            return None
        reach += stride * span
        is_gap = _is_gap(above) and level == len(strides) - 1
        conditions.append((values.derived.maximum(above, -above) if is_gap else above) - reach)
    if any(condition.limits()[1] < 0 for condition in conditions):
        return None
    unit = gcd(*(part.content for access, each in subscripts.items() for part in (each[0], access.size))) or 1
    elements = {a: Element(tuple(each[:0:-1]), each[0] // unit, a.size // unit) for a, each in subscripts.items()}
    return Layout(elements, tuple(condition for condition in conditions if condition.limits()[0] < 0))


def _leading(stride: Poly) -> tuple[Monomial, int]:
    return max(stride.items(), key=lambda term: len(term[0]))


def _is_gap(stride: Poly) -> bool:
    """A number of bytes that no element's size divides is likely the distance between two buffers, of either sign."""
    return (
        stride.constant is None and stride.content == 1 and min(atom.limits[0] for atom in stride.atoms()) == INT64[0]
    )


def _strides(accesses: Sequence[Access]) -> list[Poly]:
    """In rising order.

    An index has the stride of a row plus that of a column if an inner loop starts from it, as
    in a triangle. So among strides that are about equal, the innermost index has the true one.
    """
    found = []
    for access in accesses:
        for atom in varying(access.address):
            stride = access.address.coefficient(atom)
            found.append((stride if _leading(stride)[1] > 0 else -stride, len(atom.loops)))
    found.sort(key=lambda entry: (_is_gap(entry[0]), len(_leading(entry[0])[0]), _leading(entry[0])[1]))
    strides: list[Poly] = []
    least: dict[Monomial, int] = {(): min(access.size.constant or 1 for access in accesses)}
    for stride, _ in found:
        monomial, factor = _leading(stride)
        if monomial not in least or factor >= _SHORTEST_ROW * least[monomial]:
            alike = [e for e in found if _leading(e[0])[0] == monomial and factor <= _leading(e[0])[1] < 1.25 * factor]
            strides.append(max(alike, key=lambda entry: (entry[1], -len(entry[0].terms)))[0])
            least[monomial] = factor
    return strides


def _subscripts(access: Access, offset: Poly, strides: Sequence[Poly], values: Values) -> list[Poly]:
    """The bytes within a row, and then what multiplies each stride."""
    found = []
    for stride in reversed(strides):
        monomial, factor = _leading(stride)
        terms = ((quotient(term, monomial), (2 * times + factor) // (2 * factor)) for term, times in offset.items())
        count = Poly({term: times for term, times in terms if term is not None})
        # `w*y + w - 1 - x` is in row y, not at a negative column of the next.
        rest = _interval(offset - count * stride, access, values)
        if rest and _guess(rest[0] + rest[1]) < 0:
            count -= 1
        offset -= count * stride
        found.append(count)
    return [offset, *reversed(found)]


def _guess(poly: Poly) -> int:
    return int(sum(factor * _TYPICAL ** len(monomial) for monomial, factor in poly.terms.items()))


def _interval(poly: Poly, access: Access, values: Values) -> Interval | None:
    return values.bounds.interval(poly, values.relations.facts(access.place))


def _span(subscripts: Mapping[Access, Sequence[Poly]], level: int, values: Values) -> Poly | None:
    """From the least subscript of that level to the greatest; in a row, to the end of the last access."""
    lows, highs = {}, {}
    for access, each in subscripts.items():
        start = _interval(each[level], access, values)
        end = start if level else _interval(each[level] + access.size, access, values)
        if start is None or end is None:
            return None
        lows[start[0]] = highs[end[1]] = True
    return extreme(list(highs), values, 1) - extreme(list(lows), values, -1)


def extreme(polys: Sequence[Poly], values: Values, sign: int) -> Poly:
    """The greatest of them, or for a negative `sign` the least."""
    best: dict[Poly, int] = {}  # of those that differ by a constant
    for poly in polys:
        number = poly.terms.get((), 0)
        best[poly - number] = sign * max(sign * number, sign * best.get(poly - number, number))
    choose = values.derived.maximum if sign > 0 else values.derived.minimum
    return reduce(choose, (poly + number for poly, number in best.items()))
