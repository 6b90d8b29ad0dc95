"""The loop's accesses to memory, each with its address as a polynomial and its footprint."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum

from xcc.ir.build import i64
from xcc.ir.nodes import (
    MAX_DIMS,
    Alloc,
    Assign,
    Const,
    Expr,
    Load,
    Op,
    Opcode,
    Site,
    Store,
    Table,
    Type,
    Var,
)
from xcc.ir.plan import Port
from xcc.ir.records import dataclass, memoised, replace
from xcc.ir.verdict import Reason, Refuse
from xcc.ir.walk import memory_operands, operands, subexpressions
from xcc.polyhedral.bounds import Facts, Interval
from xcc.polyhedral.chosen import NULL, range_of_choices
from xcc.polyhedral.flow import Flow, Occurrence, Place, Root
from xcc.polyhedral.poly import ONE, ZERO, Atom, Poly, varying
from xcc.polyhedral.prepare import Cell
from xcc.polyhedral.spelling import user_name
from xcc.polyhedral.values import Values


class Kind(Enum):
    PRIVATE = "private"  # to the iteration's own storage, or to a constant table
    STATIC = "static"  # its footprint follows from the parameters
    DYNAMIC = "dynamic"  # only an inspector can tell where it goes
    REDIRECTED = "redirected"  # to a private copy of shared memory


@dataclass(frozen=True, slots=True)
class Footprint:
    """As `ir.nodes.Describe`, in polynomials of the parameters."""

    low: Poly
    high: Poly
    start: Poly
    size: Poly
    step: Poly
    dims: tuple[tuple[Poly, Poly], ...]

    @staticmethod
    def of_range(low: Poly, high: Poly) -> Footprint:
        return Footprint(low, high, low, high - low, ZERO, ())


@dataclass(slots=True, eq=False)
class Access:
    """`operand` says which address of the statement it is. One without a statement is made by the launch.

    `root` is the one pointer that the address derives from, if there is one. `pinned` means
    that it runs earlier than written, so it must be apart from the writes in the loop with
    that label.
    """

    here: Occurrence | None
    operand: int
    site: Site
    place: Place
    writes: bool
    address: Poly
    size: Poly
    root: Root | None
    kind: Kind
    footprint: Footprint | None = None
    pinned: int | None = None


def is_own(flow: Flow, root: Root) -> bool:
    made = flow.definitions.get(root) if isinstance(root, Var) else None
    return isinstance(root, Table) or (bool(made) and made is not None and isinstance(made[0].stmt, Alloc))


@memoised
def _holds_table(expr: Expr) -> bool:
    return any(map(_holds_table, expr.args)) if isinstance(expr, Op) else isinstance(expr, Table)


def check_escapes(flow: Flow) -> None:
    """A kernel's own storage is not where the program's would be, so its address must stay unseen."""

    def refuse_if_own(pointer: Expr, what: str, here: Occurrence) -> None:
        for root in flow.roots(pointer) if pointer.type is Type.PTR else ():
            if is_own(flow, root):
                name = "a constant"
                if isinstance(root, Var):
                    name = "a new block" if root.name.startswith(".") else f"`{user_name(root)}`"
                loc = here.stmt.site.loc if isinstance(here.stmt, Store) else flow.launch.stmt.loc
                raise Refuse(
                    Reason.ESCAPING_POINTER, f"the address of {name}, which is the iteration's own, {what}", loc
                )

    if not any(type(here.stmt) is Alloc or any(map(_holds_table, operands(here.stmt))) for here in flow.occurrences):
        return
    for here in flow.occurrences:
        stmt = here.stmt
        if isinstance(stmt, Store):
            refuse_if_own(stmt.value, "is stored in memory", here)
        elif isinstance(stmt, Assign) and not flow.home(stmt.target)[0].loops:
            refuse_if_own(stmt.value, "is used after the loop", here)
        for node in (node for expr in operands(stmt) for node in subexpressions(expr)):
            if isinstance(node, Op) and node.code is Opcode.PTRTOINT and not _only_subtracted(flow, here, node):
                refuse_if_own(node.args[0], "is made an integer", here)
            elif isinstance(node, Op) and node.type is Type.I1 and len({flow.roots(a) for a in _pointers(node)}) > 1:
                for pointer in _pointers(node):
                    refuse_if_own(pointer, "is compared with another", here)
    for head, shape in flow.heads.items():
        for root in flow.roots(head) if head.type is Type.PTR else ():
            if isinstance(root, Var) and is_own(flow, root) and shape in flow.home(root)[0].loops:
                refuse_if_own(root, "outlives an iteration", flow.definitions[head][0])


def _pointers(test: Op) -> list[Expr]:
    return [arg for arg in test.args if arg.type is Type.PTR and not isinstance(arg, Const)]


def _only_subtracted(flow: Flow, here: Occurrence, conversion: Op) -> bool:
    """Whether it is only used for the distance between two pointers into one object."""
    if not isinstance(here.stmt, Assign) or here.stmt.value is not conversion:
        return False
    roots = flow.roots(conversion.args[0])
    for use in flow.uses.get(here.stmt.target, ()):
        value = use.stmt.value if isinstance(use.stmt, Assign) else None
        if not isinstance(value, Op) or value.code is not Opcode.SUB or len(roots) != 1:
            return False
        for side in map(flow.value_of, value.args):
            if not isinstance(side, Op) or side.code is not Opcode.PTRTOINT or flow.roots(side.args[0]) != roots:
                return False
    return True


class Collector:
    def __init__(self, values: Values, index: Atom, ports: Mapping[Var, Port]) -> None:
        self._values = values
        self._flow = values.flow
        self._index = index
        self._ports = ports
        self._written = {
            root
            for here in self._flow.occurrences
            for _, address, _, writes, _ in memory_operands(here.stmt)
            if writes
            for root in self._flow.roots(address)
        }

    def in_loop(self, pinned: Mapping[Var, int]) -> list[Access]:
        found = []
        for here in self._flow.occurrences:
            if self._flow.launch in here.place.loops:
                for operand, address, size, writes, site in memory_operands(here.stmt):
                    found.append(access := self._access(address, size, writes, site, here.place))
                    access.here, access.operand = here, operand
                    access.pinned = pinned.get(here.stmt.target) if isinstance(here.stmt, Load) else None
        return found

    def hoisted(self, load: Load, only_if: Expr) -> Access:
        access = self._access(load.address, i64(load.target.type.size), False, load.site, self._flow.top)
        access.pinned = self._flow.launch.label
        if access.footprint and not isinstance(only_if, Const):
            # Where it is not made, its address may be anything, and its footprint is empty.
            made = Poly.of(self._values.atom(only_if, signed=False))
            access.footprint = replace(access.footprint, size=access.size * made)
        return access

    def cell(self, cell: Cell) -> Access:
        access = self._access(cell.address, i64(cell.initial.type.size), True, cell.site, self._flow.top)
        access.pinned = self._flow.launch.label
        return access

    def _access(self, pointer: Expr, length: Expr, writes: bool, site: Site, place: Place) -> Access:
        values = self._values
        roots = self._flow.roots(pointer)
        root = roots[0] if len(roots) == 1 else None
        term, size = values.ring(pointer), values.ring(length)
        is_free = all(fit in values.assumed for fit in term.needs)
        as_written = term.poly if is_free else Poly.of(values.atom(pointer))
        length_as_written = Poly.of(values.atom(length)) if size.needs else size.poly
        owned = [is_own(self._flow, root) for root in roots if root != NULL]
        if owned and all(owned):
            return Access(None, 0, site, place, writes, as_written, length_as_written, root, Kind.PRIVATE)
        if any(owned):
            text = f"`{site.text}` may be in the iteration's own storage or outside it"
            raise Refuse(Reason.UNKNOWN_ADDRESS, text, site.loc)
        whole = self.whole_object(root)
        if whole and root not in self._written and not (writes or is_free):
            return Access(None, 0, site, place, False, as_written, length_as_written, root, Kind.STATIC, whole)
        access = Access(None, 0, site, place, writes, values.assume(term), values.assume(size), root, Kind.STATIC)
        access.footprint = self._footprint(access) or (None if root in self._written else whole)
        if access.footprint is None or root is None or self._values.ring(root).poly.loops():
            access.kind, access.footprint = Kind.DYNAMIC, None
            self._bound_by_choices(access, [root for root in roots if root != NULL])
        return access

    def _bound_by_choices(self, access: Access, roots: list[Root]) -> None:
        """Spares an inspector for a read of what a search has found, in an array that the loop leaves alone."""
        if len(roots) != 1 or roots[0] in self._written or access.size.loops():
            return
        if isinstance(roots[0], Const) or self._values.ring(roots[0]).poly.loops():
            return
        if starts := range_of_choices(self._values, access.address, access.place):
            access.root, access.kind = roots[0], Kind.STATIC
            access.footprint = Footprint.of_range(starts[0], starts[1] + access.size)

    def whole_object(self, root: Root | None) -> Footprint | None:
        port = self._ports.get(root) if isinstance(root, Var) else None
        if port is None or port.extent is None:
            return None
        start = self._values.ring(port.var).poly
        return Footprint.of_range(start, start + port.extent)

    def hull(self, access: Access, *, by_type: bool = False) -> Interval | None:
        """The first byte that it may touch, and the one after the last."""
        bounds, facts = self._values.bounds, self._values.relations.facts(access.place)
        high = bounds.upper(access.address + access.size, facts, by_type=by_type)
        low = high and bounds.upper(-access.address, facts, by_type=by_type)
        return (-low, high) if low and high else None

    def _footprint(self, access: Access) -> Footprint | None:
        hull = self.hull(access)
        if hull is None:
            return None
        facts = self._values.relations.facts(access.place)
        size = self._values.bounds.upper(access.size, facts)
        atoms = [atom for atom in varying(access.address) if atom is not self._index]
        # Atoms of one stride, such as `x + dx`, are bounded together; failing that, all of constant stride.
        by_stride: dict[Poly, list[Atom]] = {}
        for atom in atoms:
            stride = access.address.coefficient(atom)
            by_stride.setdefault(-stride if -stride in by_stride else stride, []).append(atom)
        groups = [group for same in by_stride.values() for group in access.address.by_coefficient(same).items()]
        if len(groups) > MAX_DIMS:
            groups = list(access.address.by_coefficient(atoms).items())
        lattice = self._lattice(groups, facts) if size and len(groups) <= MAX_DIMS else None
        if size is None or lattice is None:
            return Footprint.of_range(*hull)
        start = access.address.without([*atoms, self._index]) + lattice[0]
        return Footprint(*hull, start, size, access.address.coefficient(self._index), lattice[1])

    def _lattice(
        self, groups: list[tuple[Poly, Poly]], facts: Facts
    ) -> tuple[Poly, tuple[tuple[Poly, Poly], ...]] | None:
        start = ZERO
        dims = []
        for stride, part in groups:
            interval = self._values.bounds.interval(part // part.content, facts)
            if interval is None:
                return None
            start += stride * part.content * interval[0]
            dims.append((stride * part.content, interval[1] - interval[0] + ONE))
        return start, tuple(dims)
