"""Finds loads that stay together in each lane, wherever the data sends that lane.

The taps of an interpolation, or the fields of the element that an index picks, are at an address of the
lane's own plus distances that all lanes share. So the lanes' addresses are worked out once, and neighbouring
elements are read as one short vector for each lane, and transposed. Where the lanes turn out to be one element
apart, as they mostly do in an image that is shifted or slightly turned, each load is a whole vector instead.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from xcc.codegen.addresses import Monomial, Polynomial, difference, distance, mentions, polynomial
from xcc.codegen.aliasing import is_private
from xcc.codegen.lanes import Lanes
from xcc.codegen.tidy import may_fault
from xcc.ir.build import chained, i64, op, to_i64
from xcc.ir.nodes import TRUE, Assign, Body, Expr, If, Load, Opcode, Stmt, Var
from xcc.ir.records import dataclass
from xcc.ir.walk import assigned_in, bodies, statements, variables

_Terms = frozenset[tuple[Monomial, int]]

BLOCK_BYTES = 16  # shuffles within 16 bytes are the cheap ones in every instruction set


@dataclass(frozen=True, slots=True)
class Piece:
    """Loads of consecutive elements of one type, which start `shift` bytes from the cluster's anchor."""

    shift: Expr
    loads: tuple[Load, ...]


@dataclass(frozen=True, slots=True)
class Cluster:
    """A lane that makes one of these loads makes all, and nothing that they depend on changes between them."""

    anchor: Load  # the first
    mask: Expr | None
    own_terms: _Terms  # of the addresses
    pieces: tuple[Piece, ...]

    @property
    def may_be_consecutive(self) -> bool:
        """Whether something that varies counts single elements, as the column does when an image is resampled."""
        return any(factor == self.anchor.target.type.size for _, factor in self.own_terms)


def load_of(stmt: Stmt, lanes: Lanes) -> tuple[Load, Expr | None] | None:
    """The load that a statement of a gang makes, with its mask."""
    match stmt:
        case Load():
            return stmt, None
        case If(mask, (Load() as load,), ()) if mentions(mask, lanes.gang.varying):
            return load, mask
    return None


def clusters_in(body: Body, lanes: Lanes) -> dict[Load, tuple[Cluster, Piece]]:
    """For the loads among the statements of `body` itself."""
    found: dict[Load, tuple[Cluster, Piece]] = {}
    for (mask, terms), loads in _stretches(body, lanes):
        pieces = tuple(piece for row in _rows(loads) for piece in _pieces(row, loads[0], lanes.width))
        if len(pieces) < len(loads):
            cluster = Cluster(loads[0], mask, terms, pieces)
            found |= {load: (cluster, piece) for piece in pieces for load in piece.loads}
    return found


def has_clusters(lanes: Lanes) -> bool:
    inner = (body for stmt in statements(lanes.gang.body) for body in bodies(stmt))
    return any(clusters_in(body, lanes) for body in (lanes.gang.body, *inner))


def _is_scattered(load: Load, lanes: Lanes) -> bool:
    if load.target.type.size < 4 or is_private(load) or lanes.is_regular(load.address) or may_fault(load.address):
        return False
    return lanes.consecutive_if(load) is None and not lanes.lookup(load)


def _stretches(body: Body, lanes: Lanes) -> Iterator[tuple[tuple[Expr | None, _Terms], list[Load]]]:
    """The loads that share their mask, and all that varies in their address, with only computing between them.

    Each joins a stretch only if its address could be worked out at that stretch's first load.
    """
    open_: dict[tuple[Expr | None, _Terms], tuple[list[Load], set[Var]]] = {}  # with what was assigned since
    for stmt in body:
        made = load_of(stmt, lanes)
        if made is None and not isinstance(stmt, Assign):
            yield from ((key, loads) for key, (loads, _) in open_.items())
            open_.clear()
            continue
        if made and _is_scattered(made[0], lanes):
            load, mask = made
            terms = polynomial(load.address).items()
            key = mask, frozenset(t for t in terms if any(mentions(atom, lanes.gang.varying) for atom, _ in t[0]))
            if key in open_:
                (anchor, *_), assigned = open_[key]
                if not assigned.isdisjoint(variables(load.address, anchor.address, mask or TRUE)):
                    yield key, open_.pop(key)[0]
            open_.setdefault(key, ([], set()))[0].append(load)
        for _, assigned in open_.values():
            assigned.update(assigned_in((stmt,)))
    yield from ((key, loads) for key, (loads, _) in open_.items())


def _rows(loads: list[Load]) -> list[list[Load]]:
    """Those of one type that are at constant distances from each other, by address."""
    rows: dict[object, list[tuple[int, Load]]] = defaultdict(list)
    for load in loads:
        terms = dict(polynomial(load.address))
        at = terms.pop(frozenset(), 0)
        rows[load.target.type, frozenset(terms.items())].append((at, load))
    return [[load for _, load in sorted(row, key=lambda entry: entry[0])] for row in rows.values()]


def _pieces(row: list[Load], anchor: Load, width: int) -> Iterator[Piece]:
    size = row[0].target.type.size
    while row:
        length = min(BLOCK_BYTES // size, width)
        while [distance(row[0].address, load.address) for load in row[:length]] != [*range(0, length * size, size)]:
            length //= 2
        yield Piece(_spelled(difference(anchor.address, row[0].address)), tuple(row[:length]))
        row = row[length:]


def _spelled(terms: Polynomial) -> Expr:
    total: Expr = i64(0)
    for monomial, factor in terms.items():
        atoms = [to_i64(atom) for atom, power in sorted(monomial, key=repr) for _ in range(power)]
        total = op(Opcode.ADD, total, chained(Opcode.MUL, [i64(factor), *atoms]))
    return total
