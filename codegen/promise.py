"""A first look at how much more than threads could do for a loop, before any form of it is built.

Lanes and GPUs both gain on arithmetic and on neighbouring addresses, and neither on an access that each iteration
makes at a place of its own. The estimate is hopeful: codegen/cost.py judges the forms that it lets through.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xcc.codegen.addresses import as_number, mentions, split, stride
from xcc.codegen.aliasing import accesses, type_of
from xcc.codegen.cost import scalar_cost
from xcc.codegen.lanes import trips
from xcc.codegen.liveness import carried_by
from xcc.codegen.masking import varying_in
from xcc.ir.nodes import Alloc, Body, Call, Copy, Fill, For, Load, Loop, Op, Opcode, Store, Var
from xcc.ir.walk import assigned_in, bodies, operands, statements, subexpressions

_LANES = 8
_ALONE, _SHUFFLED = 2.0, 0.4  # what an access adds to an iteration, by the way that lanes must make it
_WIDEST_SPACING = 4  # elements
_UNROLLED_BY_CLANG = 16  # iterations
_WORK_FOR_A_GATHER = 8


def hoped_gain(launch: For) -> float:
    """Over scalar code, of the best choice of loops for lanes. Expects a tidy loop."""
    private = {stmt.target for stmt in statements(launch.body) if isinstance(stmt, Alloc)}
    return scalar_cost((launch,), {}) / scalar_cost((launch,), _best_costs((launch,), private))


def only_moves_integers(body: Body) -> bool:
    """Whether it has no float, and computes less than it loads and stores. Expects a tidy body."""
    listed = list(statements(body))
    computing = (stmt for stmt in listed if not isinstance(stmt, Copy | Fill))
    values = (expr for stmt in computing for expr in operands(stmt)[isinstance(stmt, Load | Store) :])
    nodes = [node for value in values for node in subexpressions(value)]
    if any(node.type.is_float for node in nodes) or any(isinstance(stmt, Call) for stmt in listed):
        return False
    return sum(isinstance(node, Op) for node in nodes) <= len(accesses(body))


def clang_may_vectorise(loop: For) -> bool:
    """With a gain. Expects a tidy loop."""
    inner = list(statements(loop.body))
    if any(isinstance(it, Loop | Call) or (isinstance(it, For) and trips(it) > _UNROLLED_BY_CLANG) for it in inner):
        return False
    if any(var.type.is_float for var in carried_by(loop)):
        return False
    made = [stmt for stmt in inner if isinstance(stmt, Load | Store)]
    data = {stmt.target for stmt in made if isinstance(stmt, Load) and mentions(stmt.address, (loop.index,))}
    steps = (stride(it.address, (loop.index,), ()) for it in made)
    far = sum(step is not None and as_number(step) is None for step in steps)
    gathers = far + sum(mentions(it.address, data) for it in made)
    return gathers * _WORK_FOR_A_GATHER <= scalar_cost(loop.body, {})


def _best_costs(body: Body, private: Collection[Var]) -> dict[int, float]:
    best: dict[int, float] = {}
    for stmt in body:
        for inner in bodies(stmt):
            best |= _best_costs(inner, private)
        if isinstance(stmt, For) and (stmt.independent or stmt.disjoint):
            best[stmt.label] = min(_cost_in_lanes(stmt, private), scalar_cost((stmt,), best)) or 1.0
    return best


def _cost_in_lanes(loop: For, private: Collection[Var]) -> float:
    varying = varying_in(loop.body, (loop.index,))
    extra = sum(
        times * _access_cost(access, loop, inner, varying)
        for access, inner, times in _accesses_within(loop.body, loop, trips(loop))
        if split(access.address)[0] not in private
    )
    return scalar_cost((loop,), {}) / _LANES + extra


def _accesses_within(body: Body, loop: For | Loop, times: float) -> Iterator[tuple[Load | Store, For | Loop, float]]:
    """Each with the innermost loop around it, and how often it runs."""
    for stmt in body:
        if isinstance(stmt, Load | Store):
            yield stmt, loop, times
        parts = [part for part in bodies(stmt) if part]
        for part in parts:
            around = stmt if isinstance(stmt, For | Loop) else loop
            yield from _accesses_within(part, around, times * trips(stmt) / len(parts))


def _access_cost(access: Load | Store, lanes: For, inner: For | Loop, varying: Collection[Var]) -> float:
    size, across = type_of(access).size, stride(access.address, (lanes.index,), varying)
    if (step := as_number(across)) is not None and abs(step) <= size:
        return 0.0
    if step is not None and abs(step) <= _WIDEST_SPACING * size and (isinstance(access, Load) or size <= 2):
        return _SHUFFLED
    if inner is not lanes:
        counters = (inner.index,) if isinstance(inner, For) else ()
        along = as_number(stride(access.address, counters, set(assigned_in(inner.body))))
        if along == 0:  # held in a register
            return 0.0
        if along in (size, -size) and size >= 4 and isinstance(access, Load):  # transposed
            return _SHUFFLED
    return _SHUFFLED if across is None and (_is_lookup(access) or _follows_from_indices(access, lanes)) else _ALONE


def _is_lookup(access: Load | Store) -> bool:
    """A subscript under a mask is likely to be of a small table."""
    is_masked = any(isinstance(node, Op) and node.code is Opcode.AND for node in subexpressions(access.address))
    return is_masked and isinstance(access, Load)


def _follows_from_indices(access: Load | Store, lanes: For) -> bool:
    """As a clamped or mirrored subscript does, whose lanes are mostly neighbours."""
    loads = (stmt for stmt in statements(lanes.body) if isinstance(stmt, Load))
    return not mentions(access.address, {load.target for load in loads})
