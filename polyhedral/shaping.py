"""Chooses a nest's phases, and the shapes of their boxes. Nothing here bears on whether they are right."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations, product

from xcc.ir.nodes import Call, For, Loop
from xcc.ir.walk import statements
from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.bands import components, independent_coordinates, outermost_band
from xcc.polyhedral.nest import Statement, heaviest
from xcc.polyhedral.order import Order, Placement, as_written
from xcc.polyhedral.poly import Atom, Poly, varying
from xcc.polyhedral.schedule import Axis, Phase

_MOST_PHASES = 3
_GANG = 16  # elements that the widest SIMD loops take at once
_CHAINS = 8  # recurrences that run in step, enough to keep a core busy while each waits
_ROOMY = 8  # a box of this side is no accident of the bounds


def has_parallel_loop(order: Order, statement: Statement) -> bool:
    """Whether, as written, a loop around it or in it is independent. Such a loop has a launch of its own."""
    if any(isinstance(stmt, For) and stmt.independent for stmt in statements(statement.body)) and statement.inner:
        return True
    for level, dim in enumerate(statement.dims):
        times = as_written(other for other in order.statements if dim in other.dims)
        if not order.is_carried(order.dependences, times, 2 * level + 1):
            return True
    return False


def waits_for_memory(statement: Statement) -> bool:
    """Whether each iteration of the outermost loop streams through an array, doing little with each element."""
    if any(isinstance(stmt, Loop | Call) for stmt in statements(statement.body)):
        return False
    return _streams(statement, [*statement.indices[1:], *statement.inner])


def _streams(statement: Statement, indices: Sequence[Atom]) -> bool:
    return any(all(_moves_with(access.address, index) for index in indices) for access in statement.accesses)


def _moves_with(address: Poly, index: Atom) -> bool:
    """A value that is not affine, such as `t % 2`, counts for the innermost loop that it changes in."""
    return any(atom is index or (not atom.is_index and atom.loops == index.loops) for atom in varying(address))


def choose_phases(order: Order) -> list[Phase] | None:
    """Independent blocks if there are any, if need be in several phases; otherwise a wavefront."""
    whole = _phase(order, order.statements)
    if whole and len(whole.blocked) == 1:
        return [whole]
    groups = components(order)
    parts = _in_parts(order, groups, 1 if whole else 2) if len(groups) > 1 else None
    return parts or ([whole] if whole else None)


def _in_parts(order: Order, groups: list[list[Statement]], most_blocked: int) -> list[Phase] | None:
    """Each phase takes as many groups as leave it no worse."""
    heavy = heaviest(order.statements)
    phases: list[Phase] = []
    for group in groups:
        own = _phase(order, group)
        if (own is None and not set(heavy).isdisjoint(group)) or (own and len(own.blocked) > most_blocked):
            return None
        own = own or Phase(dict.fromkeys(group, ()), (), as_written(group))
        joined = _phase(order, [*phases[-1].statements, *group]) if phases else None
        if joined and len(joined.blocked) <= max(len(phases[-1].blocked), len(own.blocked)):
            phases[-1] = joined
        else:
            phases.append(own)
        if len(phases) > _MOST_PHASES:
            return None
    return phases


def find_pivots(found: Sequence[Statement], arrays: Arrays) -> dict[Atom, Poly]:
    """For some indices, the value at which a statement writes the row or column that it reads throughout."""
    pivots = {}
    for statement in heaviest(found):
        for write, read in product(statement.accesses, repeat=2):
            layout = arrays.layout(write.root) if write.writes and read.root == write.root else None
            if layout:
                written, fixed = ((*layout.elements[a].rows, layout.elements[a].column) for a in (write, read))
                for moving, value in zip(written, fixed, strict=True):
                    index = next(iter(varying(moving)), None)
                    if index in statement.indices and index and not varying(gap := value - moving + index):
                        pivots[index] = gap
    return pivots


def around_pivot(order: Order, pivot: Poly) -> Phase | None:
    """If all that passes between iterations of the outermost loop goes to or from that one."""
    rows = {statement: [Poly.of(statement.indices[0])] for statement in order.statements}
    past = {statement: [row - pivot] for statement, (row,) in rows.items()}
    if order.moves(order.dependences, past, "a0 != b0 and a0 != 0 and b0 != 0"):
        return None
    return Phase(rows, (Axis(2 * _GANG, None),), as_written(order.statements), pivot=pivot)


def is_worth_a_wavefront(phase: Phase) -> bool:
    """For a nest with parallel inner loops: only if its boxes keep their data in the cache."""
    heavy = heaviest(phase.statements)[0]
    return all(_is_contiguous(heavy, index) for index in [*heavy.indices, *heavy.inner][len(phase.axes) :])


def _phase(order: Order, found: Sequence[Statement]) -> Phase | None:
    band = outermost_band(order, found)
    heavy = heaviest(found)[0]
    width = len(band[heavy])
    independent = independent_coordinates(order, band) if width else ()
    if width < 2 and not independent:
        return None
    # Each coordinate stands for the innermost loop that it follows and no earlier one stands for.
    loops: list[Atom] = []
    for value in band[heavy]:
        loops.append(([atom for atom in varying(value) if atom not in loops] or varying(value))[-1])
    lengths = _lengths(heavy, loops)
    contiguous = [_is_contiguous(heavy, index) for index in loops]
    blocked = [min(independent, key=lambda at: contiguous[at])] if independent else [0, 1]

    times: Placement = as_written(found)
    chunks = {at: lengths[at] for at in range(width) if at not in blocked}
    ahead, is_skewed = None, False
    is_whole = width == len(heavy.dims) >= 2 and not heavy.inner
    if is_whole and not _has_lanes(order, dict.fromkeys(found, ()), times):
        ahead = _ahead(order, band, times)
        if ahead:
            chunks = dict.fromkeys(range(width), 2 * _GANG)
            lengths = [4 * _GANG] * width
        elif not independent:
            # Along an antidiagonal of the last two coordinates, the recurrences of several rows run in step.
            times = {s: [*point[:-2], point[-2] + point[-1], point[-2], *times[s]] for s, point in band.items()}
            chunks[width - 2], is_skewed = _CHAINS, True
    axes = tuple(
        Axis(
            lengths[at] if at in blocked else None,
            chunks.get(at),
            _GANG if contiguous[at] else _CHAINS * is_skewed or 1,
        )
        for at in range(width)
    )
    return Phase(band, axes, times, ahead, _CHAINS * is_skewed)


def _is_contiguous(statement: Statement, index: Atom) -> bool:
    """Whether the array that it writes, or else one that it reads, is walked element by element."""
    moving = [access for access in statement.accesses if access.address.has(index)]
    deciding = [access for access in moving if access.writes] or moving
    return any(0 < abs(access.address.coefficient(index).constant or 0) <= 32 for access in deciding)


def _lengths(statement: Statement, loops: Sequence[Atom]) -> list[int]:
    """Sides for a box whose data stays in the second cache, and whose rows are long enough to be prefetched."""
    indices = [*statement.indices, *statement.inner]
    constant = [
        index for index in loops if not any(_moves_with(a.address, index) for a in statement.accesses if a.writes)
    ]
    if len(loops) < len(indices):  # the box is not bounded in every direction
        along, across = 2 * _GANG, 16 if _is_contiguous(statement, indices[-1]) and constant else 32
    elif _streams(statement, indices):
        along, across = 1024, 16 if constant else 32
    elif _streams(statement, indices[1:]):  # a stencil, with its time loop
        along, across = 512, 32 if len(loops) <= 3 else 16
        return [along if _is_contiguous(statement, i) else across // (1 + (i in constant)) for i in loops]
    else:
        along, across = 64, 64
    return [along if _is_contiguous(statement, index) else across for index in loops]


def _has_lanes(order: Order, facts: Placement, times: Placement) -> bool:
    """Whether one of the two innermost loops around each of the heaviest statements is independent."""
    inside = order.among(order.instances(facts, facts))

    def is_independent(statement: Statement, depth: int) -> bool:
        together = {other: time for other, time in times.items() if statement.dims[depth] in other.dims}
        return not order.is_carried(inside, together, 2 * depth + 1)

    heavy = heaviest(list(facts))
    return all(any(is_independent(s, depth) for depth in range(len(s.dims))[:-3:-1]) for s in heavy)


def _ahead(order: Order, band: Placement, times: Placement) -> tuple[int, int] | None:
    """Two coordinates such that boxes which end in one before they begin in the other have lanes.

    In a factorisation nearly all boxes are so: the pivots that they use are finished, and they only update.
    """
    heavy = heaviest(list(band))[0]
    cut = Poly.of(order.text.fresh_parameter())
    for first, second in permutations(range(len(band[heavy])), 2):
        split = {s: [cut - point[first], point[second] - cut - 1] for s, point in band.items()}
        room = {heavy: [band[heavy][second] - band[heavy][first] - _ROOMY]}
        if not order.instances(room, room).is_empty() and _has_lanes(order, split, times):
            return first, second
    return None
