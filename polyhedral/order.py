"""The order that a nest must keep, and the questions that a schedule has to answer.

Two instances *depend* if they may touch one cell, one of them writing; the pair is directed as
the nest was written. That is all such pairs, not only neighbours, so any order that keeps them
gives each load the value that it had.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.cells import cells
from xcc.polyhedral.nest import Statement
from xcc.polyhedral.poly import ZERO, Poly
from xcc.polyhedral.solver import CONTEXT, isl

# For each of some statements, a point in terms of its indices. All are of one length.
Placement = Mapping[Statement, Sequence[Poly]]


def as_written(found: Iterable[Statement]) -> dict[Statement, list[Poly]]:
    """The instances run in the lexicographic order of these: position, index, position, and so on."""
    times = {}
    for statement in found:
        times[statement] = [Poly.of(statement.position[0])]
        for dim, position in zip(statement.dims, statement.position[1:], strict=True):
            times[statement] += [Poly.of(dim.index), Poly.of(position)]
    longest = max(map(len, times.values()))
    return {statement: time + [ZERO] * (longest - len(time)) for statement, time in times.items()}


class Order:
    """Expects each array that is written to have a layout, and no two pointers to reach one byte that is."""

    def __init__(self, found: Sequence[Statement], arrays: Arrays) -> None:
        self.text = arrays.text
        self.statements = found
        written = {access.root for statement in found for access in statement.accesses if access.writes}
        reads = writes = isl.UnionMap("{}", context=CONTEXT)
        for statement in found:
            distinct = {(a.address, a.size, a.place, a.writes): a for a in statement.accesses if a.root in written}
            for access in distinct.values():
                own = cells(arrays, access, statement.indices, statement.name).to_union_map()
                reads, writes = (reads, writes.union(own)) if access.writes else (reads.union(own), writes)
        domain = self.instances(found)
        reads, writes = (each.intersect_domain(domain).coalesce() for each in (reads, writes))
        meet = writes.apply_range(reads.union(writes).reverse())
        times = self.placed(as_written(found))
        self.dependences = meet.union(meet.reverse()).intersect(times.lex_lt_union_map(times)).coalesce()

    def _parse(self, found: Iterable[Statement], points: Placement | None, facts: Placement | None) -> str:
        text, pieces = self.text, []
        for statement in found:
            text.variables.clear()
            head = f"{statement.name}[{', '.join(map(text.variable, statement.indices))}]"
            if points is not None:
                head += f" -> [{', '.join(map(self._affine, points[statement]))}]"
            bounds = [f"{self._affine(fact)} >= 0" for fact in facts[statement]] if facts else []
            pieces.append(f"{head} : {' and '.join(['0 = 0', *bounds])}")
        return f"[{', '.join(text.parameters.values())}] -> {{ {'; '.join(pieces)} }}"

    def _affine(self, poly: Poly) -> str:
        text = self.text.affine(poly)
        assert text is not None
        return text

    def instances(self, found: Iterable[Statement], also: Placement | None = None) -> isl.UnionSet:
        """Those of the statements, or only those for which all of `also` are at least zero."""
        facts = {statement: list(also[statement]) if also else [] for statement in found}
        for statement, known in facts.items():
            known += (fact for dim in statement.dims for fact in dim.facts)
        return isl.UnionSet.read_from_str(CONTEXT, self._parse(facts, None, facts))

    def where(self, facts: Iterable[Poly]) -> isl.Set:
        """The values of the parameters for which all of `facts` are at least zero."""
        condition = " and ".join(["0 = 0", *(f"{self._affine(fact)} >= 0" for fact in facts)])
        return isl.Set.read_from_str(CONTEXT, f"[{', '.join(self.text.parameters.values())}] -> {{ : {condition} }}")

    def placed(self, points: Placement) -> isl.UnionMap:
        return isl.UnionMap.read_from_str(CONTEXT, self._parse(points, points, None))

    def among(self, instances: isl.UnionSet) -> isl.UnionMap:
        return self.dependences.intersect_domain(instances).intersect_range(instances)

    def depends_on_offsets(self) -> bool:
        """Whether the dependences vary with a parameter that is in no loop's bounds, such as k in `a[i + k]`."""
        sizes = {term for s in self.statements for dim in s.dims for fact in dim.facts for term in fact.terms}
        others = {name for monomial, name in self.text.parameters.items() if monomial not in sizes}
        space, kind = self.dependences.get_space(), isl.dim_type.param
        named = (at for at in range(space.dim(kind)) if space.get_dim_name(kind, at) in others)
        return any(self.dependences.involves_dims(kind, at, 1) for at in named)

    def moves(self, dependences: isl.UnionMap, points: Placement, relation: str) -> bool:
        """Whether for some dependence, the two points are in `relation`: text about a0, a1, ... and b0, b1, ..."""
        placed = self.placed(points)
        length = len(next(iter(points.values())))
        ends = (", ".join(f"{side}{at}" for at in range(length)) for side in "ab")
        wanted = isl.UnionMap.read_from_str(CONTEXT, "{{ [{}] -> [{}] : {} }}".format(*ends, relation))
        return not dependences.apply_domain(placed).apply_range(placed).intersect(wanted).is_empty()

    def is_carried(self, dependences: isl.UnionMap, times: Placement, level: int) -> bool:
        """Whether some dependence joins two times that first differ at that level."""
        tied = [f"a{at} = b{at}" for at in range(level)]
        shortened = {statement: time[: level + 1] for statement, time in times.items()}
        return self.moves(dependences, shortened, " and ".join([*tied, f"a{level} != b{level}"]))
