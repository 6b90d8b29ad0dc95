"""Asks isl's scheduler for coordinates in which no dependence goes backward."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations

from xcc.polyhedral.nest import SHORT_LOOP, Statement, heaviest
from xcc.polyhedral.order import Order, Placement
from xcc.polyhedral.poly import Poly, varying
from xcc.polyhedral.solver import CONTEXT, isl, kind_name

_LARGEST_COEFFICIENT = 8
_MOST_WITH_SIZES = 3  # statements, and loops around them


def outermost_band(order: Order, found: Sequence[Statement]) -> Placement:
    """Each coordinate varies in the heaviest statement; there may be none.

    Nothing holds back a statement such as `sum[i] = 0`, so the scheduler would put all its instances first, and
    skew the others to suit. It is better placed at the start of the loop that follows it.
    """
    dependences = order.among(order.instances(found))
    sinks = {_ends(dependence)[1] for dependence in _maps(dependences) if not dependence.is_empty()}
    loops = {s: _loop_after(s, found) for s in found if s.name not in sinks}
    openers = {statement: loop for statement, loop in loops.items() if loop and loop.name in sinks}
    if openers:
        band = dict(_band(order, [statement for statement in found if statement not in openers]))
        for statement, loop in openers.items():
            band[statement] = [value.without(loop.indices[len(statement.dims) :]) for value in band[loop]]
        backward = " or ".join(f"b{at} < a{at}" for at in range(len(band[heaviest(found)[0]])))
        if not backward or not order.moves(dependences, band, backward):
            return {statement: band[statement] for statement in found}
    return _band(order, found)


def _loop_after(statement: Statement, found: Iterable[Statement]) -> Statement | None:
    """The first statement in a later loop of the same body."""
    depth = len(statement.dims)
    inside = (other for other in found if len(other.dims) > depth and other.dims[:depth] == statement.dims)
    return next((other for other in inside if other.position > statement.position), None)


def _band(order: Order, found: Sequence[Statement]) -> Placement:
    """Sizes can cost the scheduler seconds. They are needed to place a statement at the end of a loop."""
    heavy = heaviest(found)[0]
    band = _scheduled(order, found, with_sizes=False)
    if 0 < len(band[heavy]) < len(heavy.dims) and max(len(heavy.dims), len(found)) <= _MOST_WITH_SIZES:
        return max(band, _scheduled(order, found, with_sizes=True), key=lambda each: len(each[heavy]))
    return band


def _scheduled(order: Order, found: Sequence[Statement], *, with_sizes: bool) -> Placement:
    none: Placement = dict.fromkeys(found, ())
    instances = order.instances(found)
    dependences = order.among(instances)
    relaxed = _relaxed(dependences, with_sizes=with_sizes)
    constraints = isl.ScheduleConstraints.on_domain(instances.universe()).set_validity(relaxed).set_coincidence(relaxed)
    CONTEXT.set_schedule_max_coefficient(_LARGEST_COEFFICIENT)
    CONTEXT.set_schedule_whole_component(1)
    CONTEXT.set_schedule_treat_coalescing(0)
    try:
        node = constraints.compute_schedule().get_root().child(0)
    except isl.Error as error:
        if "unable to carry dependences" not in str(error):  # those that were added may form a cycle
            raise
        return none
    if kind_name(node.get_type()) != "band" or not node.band_get_permutable():
        return none
    band = node.band_get_partial_schedule()
    by_name = {statement.name: statement for statement in found}
    points: dict[Statement, list[Poly]] = {statement: [] for statement in found}
    for member in range(node.band_n_member()):
        functions = band.get_union_pw_aff(member).get_pw_aff_list()
        row = {}
        for function in map(functions.get_at, range(len(functions))):
            statement = by_name[str(function.get_domain_space().get_tuple_name(isl.dim_type.set))]
            if (value := _as_poly(function, statement, order)) is None:
                return none
            row[statement] = value
        if len(row) < len(found):
            return none
        if varying(row[heaviest(found)[0]]):
            for statement in found:
                points[statement].append(row[statement])
    return _unskewed(points, dependences, order)


def _relaxed(dependences: isl.UnionMap, *, with_sizes: bool) -> isl.UnionMap:
    """More dependences, with no inequality that has a large constant, or a parameter unless `with_sizes`."""
    relaxed = isl.UnionMap.empty(dependences.get_space())
    for piece in (piece for whole in _maps(dependences) for piece in whole.remove_divs().get_basic_maps()):
        kept = isl.BasicMap.universe(piece.get_space())
        for constraint in piece.get_constraints():
            is_size = not with_sizes and constraint.involves_dims(isl.dim_type.param, 0, piece.dim(isl.dim_type.param))
            if constraint.is_equality() or not (is_size or abs(constraint.get_constant_val().to_python()) > SHORT_LOOP):
                kept = kept.add_constraint(constraint)
        relaxed = relaxed.union(kept.to_map().to_union_map())
    return relaxed.coalesce()


def _maps(union: isl.UnionMap) -> list[isl.Map]:
    """In an order that does not depend on addresses, as that of isl's own table does."""
    maps = union.get_map_list()
    return sorted(map(maps.get_at, range(len(maps))), key=_ends)


def _ends(dependence: isl.Map) -> list[str]:
    return [str(dependence.get_tuple_name(end)) for end in (isl.dim_type.in_, isl.dim_type.out)]


def _unskewed(points: dict[Statement, list[Poly]], dependences: isl.UnionMap, order: Order) -> Placement:
    """The scheduler may give `i + j` where `j` would do."""
    heavy = heaviest(list(points))[0]
    for earlier, later in combinations(range(len(points[heavy])), 2):
        simpler = {statement: [point[later] - point[earlier]] for statement, point in points.items()}
        is_simpler = 0 < len(varying(simpler[heavy][0])) < len(varying(points[heavy][later]))
        if is_simpler and not order.moves(dependences, simpler, "b0 < a0"):
            for statement, point in points.items():
                point[later] = simpler[statement][0]
    return points


def _as_poly(function: isl.PwAff, statement: Statement, order: Order) -> Poly | None:
    pieces = function.get_pieces()
    if len(pieces) != 1:
        return None
    affine = pieces[0][1]
    if affine.dim(isl.dim_type.div) or not affine.get_denominator_val().is_one():
        return None
    poly = Poly.of(affine.get_constant_val().to_python())
    for at, index in enumerate(statement.indices):
        poly += Poly.of(index) * affine.get_coefficient_val(isl.dim_type.in_, at).to_python()
    for at in range(affine.dim(isl.dim_type.param)):
        parameter = order.text.parameter(str(affine.get_dim_name(isl.dim_type.param, at)))
        poly += parameter * affine.get_coefficient_val(isl.dim_type.param, at).to_python()
    return poly


def components(order: Order) -> list[list[Statement]]:
    """The statements in groups that depend on each other, ordered so that none depends on a later group."""
    by_name = {statement.name: statement for statement in order.statements}
    needs: dict[Statement, set[Statement]] = {statement: {statement} for statement in order.statements}
    for source, sink in (_ends(dependence) for dependence in _maps(order.dependences) if not dependence.is_empty()):
        needs[by_name[sink]].add(by_name[source])
    for middle in order.statements:
        for needed in needs.values():
            needed |= needs[middle] if middle in needed else set()
    groups: list[list[Statement]] = []
    done: set[Statement] = set()
    while waiting := [statement for statement in order.statements if statement not in done]:
        first = next(s for s in waiting if all(s in needs[other] for other in needs[s] - done))
        groups.append([statement for statement in waiting if statement in needs[first]])
        done.update(groups[-1])
    return groups


def independent_coordinates(order: Order, band: Placement) -> Sequence[int]:
    """Those that no dependence changes."""
    inside = order.among(order.instances(band))
    return [at for at in range(len(next(iter(band.values())))) if not order.moves(inside, band, f"a{at} != b{at}")]
