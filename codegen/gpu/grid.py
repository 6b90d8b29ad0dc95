"""Spreads the independent inner loops of an iteration over threads, so that a nest fills the grid.

A thread runs the whole iteration, but only its own step of each spread loop. What lies around
those loops is repeated by every thread, so it must write nothing, and read nothing that they write.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from xcc.codegen.addresses import as_number, polynomial, stride
from xcc.codegen.aliasing import Aliasing, type_of
from xcc.codegen.gpu.host_values import HostValues
from xcc.ir.build import Names
from xcc.ir.nodes import Alloc, Body, Const, Expr, For, Load, Loop, Stmt, Store, Type, Var
from xcc.ir.walk import assigned_in, bodies, rewrite, statements, substitute_in, variables

_MOST_AXES = 3
_SHORTEST_SPREAD = 8  # a shorter loop of constant length, such as over colours, stays within a thread
_LARGEST_ADJACENT_STEP = 16  # bytes


@dataclass(frozen=True, slots=True)
class Axis:
    """`index` takes each value in [0, count), one in each thread. `count` is uniform."""

    index: Var
    count: Expr


def spread_inner_loops(
    body: Body, index: Var, host: HostValues, aliasing: Aliasing, names: Names
) -> tuple[Body, list[Axis]]:
    """The work of one thread, and the axes besides `index`, outermost first. Expects a tidy body."""
    axes: list[Axis] = []
    while len(axes) < _MOST_AXES and (loops := list(_outermost_independent(body, host))):
        axis = Axis(names.var(loops[0].index.name, Type.I64), loops[0].count)
        trial = Aliasing()
        if not _may_spread(body, loops, axis, {index, *(other.index for other in axes)}, trial):
            break
        aliasing.needs_apart |= trial.needs_apart
        body = _one_step(body, {loop.label for loop in loops}, axis.index)
        axes.append(axis)
    return body, axes


def _outermost_independent(body: Body, host: HostValues) -> Iterator[For]:
    for stmt in body:
        is_short = isinstance(stmt, For) and isinstance(stmt.count, Const) and stmt.count.signed < _SHORTEST_SPREAD
        if isinstance(stmt, For) and stmt.independent and host.is_uniform(stmt.count) and not is_short:
            yield stmt
        else:
            for part in bodies(stmt):
                yield from _outermost_independent(part, host)


def _one_step(body: Body, labels: Collection[int], index: Var) -> Body:
    def visit(stmt: Stmt) -> Body:
        return (
            substitute_in(stmt.body, {stmt.index: index}) if isinstance(stmt, For) and stmt.label in labels else (stmt,)
        )

    return rewrite(body, visit)


def _may_spread(body: Body, loops: Sequence[For], axis: Axis, fixed: Collection[Var], aliasing: Aliasing) -> bool:
    if any(polynomial(loop.count) != polynomial(axis.count) for loop in loops):
        return False
    labels = {loop.label for loop in loops}
    around = list(
        statements(rewrite(body, lambda stmt: () if isinstance(stmt, For) and stmt.label in labels else (stmt,)))
    )
    inside = [
        stmt for stmt in statements(_one_step(tuple(loops), labels, axis.index)) if isinstance(stmt, Load | Store)
    ]
    stores = [stmt for stmt in inside if isinstance(stmt, Store)]
    if any(isinstance(stmt, Store | Alloc) for stmt in around):
        return False
    if not all(aliasing.apart(stmt, stores) for stmt in around if isinstance(stmt, Load)):
        return False
    repeated = any(isinstance(stmt, For | Loop) and labels & _labels_in(stmt.body) for stmt in statements(body))
    if len(loops) == 1 and not repeated:
        return True
    # One step must not depend on another step of an earlier loop, so each keeps to one element of what is written.
    by_group: dict[int | None, list[Load | Store]] = defaultdict(list)
    for access in inside:
        by_group[access.site.group].append(access)
    varying = set(assigned_in(body)).difference(fixed)
    for store in stores:
        same = by_group[store.site.group]
        if not aliasing.apart(store, (other for other in inside if other.site.group != store.site.group)):
            return False
        if store.site.group is None or not varying.isdisjoint(variables(store.address)):
            return False
        step = as_number(stride(store.address, {axis.index}, ()))
        if step is None or abs(step) < type_of(store).size:
            return False
        if any(
            (polynomial(other.address), type_of(other)) != (polynomial(store.address), type_of(store)) for other in same
        ):
            return False
    return True


def _labels_in(body: Body) -> set[int]:
    return {stmt.label for stmt in statements(body) if isinstance(stmt, For)}


def fastest_first(body: Body, axes: Sequence[Axis]) -> list[Axis]:
    """Adjacent threads should touch adjacent memory. Of two axes that are alike, the inner goes first."""

    def adjacency(axis: Axis) -> int:
        accesses = [stmt for stmt in statements(body) if isinstance(stmt, Load | Store)]
        steps = ((as_number(stride(access.address, {axis.index}, ())), access) for access in accesses)
        return sum(
            1 + isinstance(access, Store) for step, access in steps if step and abs(step) <= _LARGEST_ADJACENT_STEP
        )

    return sorted(axes, key=adjacency)[::-1]
