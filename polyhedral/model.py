"""The first half of the proof: a region as a counted loop, its parameters and its accesses."""

from __future__ import annotations

from functools import cache

from xcc.ir.build import Names, const
from xcc.ir.nodes import TRUE, Assign, Block, Body, Break, Call, If, Leave, Load, Loop, Stmt, Var
from xcc.ir.plan import Port, Region
from xcc.ir.records import dataclass
from xcc.ir.verdict import Reason, Refuse
from xcc.ir.walk import (
    WRITES,
    breaks_out,
    falls_through,
    map_operands,
    memory_operands,
    rewrite,
    statements,
    substitute,
    substitute_in,
)
from xcc.polyhedral.accesses import Access, Collector, check_escapes, is_own
from xcc.polyhedral.exits import check_leaves
from xcc.polyhedral.flow import Flow
from xcc.polyhedral.hoist import Hoisted, Memory, hoist
from xcc.polyhedral.induction import Counted, Induction
from xcc.polyhedral.prepare import Prepared, prepare, split_at_loop
from xcc.polyhedral.relations import Relations
from xcc.polyhedral.spelling import describe, without_nsw
from xcc.polyhedral.swapping import without_swaps
from xcc.polyhedral.values import Term, Values


@dataclass(frozen=True, slots=True)
class Model:
    ports: dict[Var, Port]
    prepared: Prepared
    ahead: Body  # computes the parameters: the initialiser, then the invariants
    after: Body
    values: Values
    counted: Counted
    collector: Collector
    accesses: list[Access]  # in the loop, in program order
    early: list[Access]  # the hoisted loads and the cells


def build_model(region: Region, names: Names, *, joins_buffers: bool = False) -> Model:
    """Raises `Refuse`. If it `joins_buffers`, each two that the loop swaps become one array."""
    prepared = prepare(region, names)
    before, loop, after = split_at_loop(prepared.body)
    _check_initialiser(before)
    _check_repeats((loop,))
    if joins_buffers:
        before, loop = without_swaps(before, loop, names)
    ports = {port.var: port for port in region.inputs}
    loop, hoisted = _hoist(before, loop, after, ports, prepared)
    after = substitute_in(after, hoisted.renamed)
    check_leaves(loop.body)
    flow = Flow((*before, *hoisted.invariants), loop, after)
    check_escapes(flow)

    values = Values(flow, lambda expr: describe(flow, expr))
    values.induction, values.relations = Induction(values, names), Relations(values)
    counted = values.induction.counted(flow.launch)
    if counted is None:
        raise Refuse(Reason.UNKNOWN_TRIP_COUNT, "the number of its iterations is not known when it starts")
    if breaks_out(counted.rest(flow.launch)):
        raise Refuse(Reason.EARLY_EXIT, "a test on the data may end it early")
    for shape in flow.loops.values():  # outer loops first
        if each := values.induction.counted(shape):
            values.assume(Term(each.count, each.needs))

    collector = Collector(values, counted.index, ports)
    accesses = collector.in_loop(hoisted.pinned)
    loads = [stmt for stmt in hoisted.invariants if isinstance(stmt, Load)]
    early = [collector.hoisted(load, hoisted.only_if[load.target]) for load in loads]
    early += map(collector.cell, prepared.cells)
    ahead = (*before, *_speculative(hoisted))
    return Model(ports, prepared, ahead, after, values, counted, collector, accesses, early)


def _check_initialiser(before: Body) -> None:
    """The guard runs it, and the loop as written may then run it again."""
    for stmt in statements(before):
        if isinstance(stmt, Leave):
            raise Refuse.because(stmt.refusal)
        is_quiet = isinstance(stmt, Call) and not stmt.sets_errno
        if not is_quiet and not isinstance(stmt, Assign | Load | If | Block | Loop | Break):
            raise Refuse(Reason.UNSUPPORTED, "its initialiser has effects, or declares an array")


def _check_repeats(body: Body) -> None:
    """A loop that always does what no kernel can has lost its way back, and would look like a mere test."""
    for stmt in body:
        if isinstance(stmt, Loop) and not falls_through(stmt.body):
            check_leaves(stmt.body)
        if isinstance(stmt, Loop | Block):
            _check_repeats(stmt.body)


def _hoist(before: Body, loop: Loop, after: Body, ports: dict[Var, Port], prepared: Prepared) -> tuple[Loop, Hoisted]:
    """Hoists twice if need be: a load stays if the first attempt shows that the loop writes its array."""
    original = cache(lambda: Flow(before, loop, after))  # few loops need it
    memory = Memory(
        extents={var: port.extent for var, port in ports.items() if port.extent},
        cell_tags=frozenset(cell.site.tag for cell in prepared.cells),
        is_private=lambda pointer: any(is_own(original(), root) for root in original().roots(pointer)),
    )
    moved, hoisted = hoist(before, loop, memory, frozenset())
    flow = cache(lambda: Flow((*before, *hoisted.invariants), moved, ()))
    writes = (stmt for stmt in statements((*before, *moved.body)) if isinstance(stmt, WRITES))
    targets = {it.address for stmt in writes for it in memory_operands(stmt) if it.writes}
    written = cache(lambda: {root for address in targets for root in flow().roots(address)})
    stays = set()
    for stmt in statements(loop.body) if targets else ():
        if isinstance(stmt, Load) and (stmt.target in hoisted.only_if or stmt.target in hoisted.renamed):
            address = substitute(stmt.address, hoisted.renamed)
            is_element = stmt.site.text.endswith("]") or stmt.site.text.startswith("*")
            if address in targets or (is_element and not written().isdisjoint(flow().roots(address))):
                stays.add(stmt.target)
    return hoist(before, loop, memory, frozenset(stays)) if stays else (moved, hoisted)


def _speculative(hoisted: Hoisted) -> Body:
    """The invariants as the guard runs them: the program may never have worked them out."""
    out: list[Stmt] = []
    for stmt in rewrite(tuple(hoisted.invariants), lambda stmt: (map_operands(stmt, without_nsw),)):
        if isinstance(stmt, Load) and (only_if := without_nsw(hoisted.only_if[stmt.target])) != TRUE:
            out += [Assign(stmt.target, const(stmt.target.type, 0)), If(only_if, (stmt,))]
        else:
            out.append(stmt)
    return tuple(out)
