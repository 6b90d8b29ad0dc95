"""Decides, for each pointer that the loop writes through, how its accesses stay independent.

In order of preference: isl proves it; each iteration or thread gets a copy; an inspector
checks it; or the accesses keep their order, in a part of the loop that is split off.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations

from xcc.ir.build import Names
from xcc.ir.nodes import Load, Var
from xcc.ir.plan import Port
from xcc.ir.records import dataclass, field
from xcc.ir.verdict import Reason, Refusal, Refuse
from xcc.ir.walk import operands, read_by, variables
from xcc.polyhedral.accesses import Access, Collector, Footprint, Kind
from xcc.polyhedral.dependence import Answer, Dependences
from xcc.polyhedral.flow import Root
from xcc.polyhedral.hoist import may_alias
from xcc.polyhedral.poly import varying
from xcc.polyhedral.privatize import Replica, as_histogram, as_scratch
from xcc.polyhedral.spelling import quoted
from xcc.polyhedral.values import Values

_FEW_PLACES = 4096  # an index with fewer values is sure to repeat


@dataclass(slots=True)
class Resolution:
    replicas: list[Replica] = field(default_factory=list)
    stand_ins: dict[Replica, Access] = field(default_factory=dict)  # the bytes that each replaces
    ordered: dict[Root | None, Refusal] = field(default_factory=dict)


def write_pairs(accesses: Sequence[Access]) -> Iterator[tuple[Access, Access]]:
    """Each pair with a write in it, once. Those of a write with itself come last, as they explain least."""
    for first, second in combinations(accesses, 2):
        if first.writes or second.writes:
            yield (first, second) if first.writes else (second, first)
    yield from ((access, access) for access in accesses if access.writes and access.here)


def must_be_apart(write: Access, other: Access) -> bool:
    """Whether one of them runs out of its turn, so that not even one iteration may make both."""
    if write.pinned is None and other.pinned is None:
        return False
    return any(
        a.pinned is not None and (a.here is None or b.here is None or a.pinned in b.place.labels)
        for a, b in ((write, other), (other, write))
    )


def are_distinct(ports: Mapping[Var, Port], first: Access, second: Access) -> bool:
    """Whether they are in two different objects that have names."""
    return first.root != second.root and _is_distinct(ports, first.root) and _is_distinct(ports, second.root)


def _is_distinct(ports: Mapping[Var, Port], root: Root | None) -> bool:
    return isinstance(root, Var) and root in ports and ports[root].distinct


def refuse_pair(write: Access, other: Access, *, surely: bool = True) -> Refuse:
    writer, writes = quoted(write.site), "writes" if surely else "may write"
    if must_be_apart(write, other):
        text = f"{writer} {writes} what {quoted(other.site)} uses throughout the loop"
    elif other.writes:
        also = "" if write.site.text == other.site.text else f" and {quoted(other.site)}"
        text = f"different iterations {writes.removesuffix('s')} the same place through {writer}{also}"
    else:
        text = f"{quoted(other.site)} reads what {writer} {writes} in another iteration"
    return Refuse(Reason.CARRIED_DEPENDENCE, text, other.site.loc, write.site.loc)


@dataclass(frozen=True, slots=True)
class Resolver:
    values: Values
    collector: Collector
    dependences: Dependences
    names: Names

    def resolve(self, accesses: Sequence[Access]) -> Resolution:
        """Changes the kinds of the accesses as it decides."""
        resolution = Resolution()
        by_root: dict[Root | None, list[Access]] = defaultdict(list)
        for access in accesses:
            if access.kind is not Kind.PRIVATE:
                by_root[access.root].append(access)
        for access in by_root.get(None, ()):
            self._check_mixed(access, by_root)
        for root, group in by_root.items():
            if any(access.writes for access in group):
                self._resolve_root(root, group, resolution)
        self._check_scattered([access for access in accesses if access.kind is Kind.DYNAMIC], accesses)
        return resolution

    def _resolve_root(self, root: Root | None, group: list[Access], resolution: Resolution) -> None:
        is_static = all(access.kind is Kind.STATIC for access in group)
        conflict = self._first_conflict(group) if is_static else None
        if is_static and not conflict:
            return
        replica = None
        has_moved_load = any(access.pinned is not None for access in group)  # a copy would not undo that
        if root is not None and not has_moved_load and not self.values.ring(root).poly.loops():
            makers = (as_histogram, as_scratch) if is_static else (as_histogram,)
            replica = next(
                filter(None, (make(group, self.values, self.collector, self.names) for make in makers)), None
            )
        if replica:
            resolution.replicas.append(replica)
            resolution.stand_ins[replica] = self._stand_in(replica)
        elif conflict and not any(_is_irregular(access) for access in conflict if access.writes):
            resolution.ordered[root] = refuse_pair(*conflict).refusal
            return
        for access in group:
            access.kind, access.footprint = Kind.REDIRECTED if replica else Kind.DYNAMIC, None

    def _stand_in(self, replica: Replica) -> Access:
        """A write to all the bytes that a replica replaces, which the launch makes out of turn."""
        flow, first = self.values.flow, replica.accesses[0]
        whole = Footprint.of_range(replica.low, replica.high)
        return Access(
            None,
            0,
            first.site,
            flow.top,
            True,
            whole.low,
            whole.size,
            first.root,
            Kind.STATIC,
            whole,
            flow.launch.label,
        )

    def _first_conflict(self, group: Sequence[Access]) -> tuple[Access, Access] | None:
        launch = self.values.flow.launch
        for write, other in write_pairs(group):
            if (
                self.dependences.between(write, other, launch, at_all=must_be_apart(write, other)).answer
                is Answer.CONFLICT
            ):
                return write, other
        return None

    def _check_scattered(self, dynamic: Sequence[Access], accesses: Sequence[Access]) -> None:
        """Refuses what an inspector would always find dependent, and what it cannot check."""
        flow = self.values.flow
        loads = {a.here.stmt.target: a for a in accesses if a.here and isinstance(a.here.stmt, Load)}
        follows_the_loop = cache(self._follows_the_loop)
        for write, other in write_pairs(dynamic):
            rows = [loads.get(access.root) if isinstance(access.root, Var) else None for access in (write, other)]
            if other.pinned is not None and must_be_apart(write, other) and may_alias(write.site.tag, other.site.tag):
                text = f"the bound {quoted(other.site)} may be changed by {quoted(write.site)}"
                raise Refuse(Reason.UNKNOWN_ADDRESS, text, other.site.loc, write.site.loc)
            same_rows = (
                rows[0] and rows[1] and rows[0].root == rows[1].root and rows[0].footprint and rows[1].footprint
                and self.dependences.between(rows[0], rows[1], flow.launch).answer is Answer.CONFLICT
            )  # fmt: skip
            if same_rows or not follows_the_loop(write):
                raise refuse_pair(write, other if same_rows else write, surely=False)

    def _check_mixed(self, access: Access, by_root: Mapping[Root | None, Sequence[Access]]) -> None:
        """A pointer that is one array or another, such as the previous layer's output, seldom passes inspection."""
        assert access.here is not None
        for root in self.values.flow.roots(operands(access.here.stmt)[access.operand]):
            for write in (other for other in by_root.get(root, ()) if other.writes):
                raise refuse_pair(write, access, surely=False)

    def _follows_the_loop(self, access: Access) -> bool:
        """Whether the address depends on the iteration at all, by data or by control."""
        flow = self.values.flow
        assert access.here is not None
        seen: set[Var] = set()
        pending = variables(operands(access.here.stmt)[access.operand])
        while pending:
            if (var := pending.pop()) in flow.launch.carried:
                return True
            if var not in seen:
                seen.add(var)
                for here in flow.definitions.get(var, ()):
                    pending += read_by(here.stmt)
                    if (
                        flow.is_join(var)
                        and here.place.condition is not None
                        and not self.values.induction.is_count_test(here.place)
                    ):
                        pending += variables(here.place.condition)
        return False


def _is_irregular(write: Access) -> bool:
    """Whether isl saw only bounds of the address, so that the conflict it found may not be real."""
    opaque = [atom for atom in varying(write.address) if not atom.is_affine and not atom.is_cursor]
    return any(atom.limits[1] - atom.limits[0] >= _FEW_PLACES for atom in opaque)
