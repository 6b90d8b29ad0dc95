"""Plans a nest whose outermost loop is not independent, by running its instances in another order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from xcc.ir.build import all_of, any_of, i64, op
from xcc.ir.nodes import MAX_DIMS, Assign, Body, Call, Expr, Leave, Need, Opcode, Type, Var
from xcc.ir.options import Options
from xcc.ir.plan import Buffer, Plan, Region, Stages, fold_results
from xcc.ir.records import dataclass, replace
from xcc.ir.tidy import remove_dead
from xcc.ir.verdict import Reason
from xcc.ir.walk import read_in, statements, variables
from xcc.polyhedral.accesses import Access, Footprint, Kind
from xcc.polyhedral.accumulators import accumulate
from xcc.polyhedral.annotate import mark_independent, with_alias_groups
from xcc.polyhedral.assembly import (
    around,
    classify_scalars,
    guard_notes,
    inputs_of,
    setup_of,
    split_off_ordered,
    with_guarded_exits,
)
from xcc.polyhedral.blocks import Blocks
from xcc.polyhedral.canonical import Canonical, last_values
from xcc.polyhedral.carrying import Holder
from xcc.polyhedral.conflicts import Resolution, are_distinct, write_pairs
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.nest import Opener, heaviest
from xcc.polyhedral.order import Order, as_written
from xcc.polyhedral.poly import ZERO, Atom, Poly, varying
from xcc.polyhedral.scan import Scanner
from xcc.polyhedral.schedule import Phase, check
from xcc.polyhedral.shaping import (
    around_pivot,
    choose_phases,
    find_pivots,
    has_parallel_loop,
    is_worth_a_wavefront,
    waits_for_memory,
)
from xcc.polyhedral.sizes import LEAST_FIXED_WORK, is_always_small, make_gate, work_of
from xcc.polyhedral.solver import Budget
from xcc.polyhedral.spelling import array_name
from xcc.polyhedral.storage import checked_size

C = Opcode
_OPERATIONS = 3_000_000  # of isl, for one nest
_MOST_STATEMENTS = 10
_LEAST_NEST_WORK = 1 << 20  # operations: a smaller nest of constant size would never repay the time that isl takes
_CACHED_BYTES = 1 << 20  # for each thread: a nest with no more data gains nothing from blocks
_WORK_PER_ITERATION = 256  # operations that repay the numbering of a block, be it empty
# The order of calls does not matter if all that set errno give it one value.
_ERRORS = [{"sqrt", "sin", "cos", "acos", "asin"}, {"exp", "exp2", "expm1", "sinh", "cosh", "hypot"}]


@dataclass(frozen=True, slots=True)
class _Choice:
    order: Order
    phases: Sequence[Phase]
    has_inner_launches: bool
    is_parallel_inside: bool  # those take all the heavy work


def reschedule(draft: Draft, region: Region, options: Options, plain: Plan | None) -> Plan | None:
    """Expects `may_reschedule`. A `plain` plan gives way if it is doubtful, or if its guard would fail.

    May raise `Refuse`.
    """
    has_plan = plain is not None and not plain.is_doubtful
    model, values, guard, names = draft.model, draft.values, draft.guard, draft.names
    scalars = classify_scalars(draft, options)
    if region.clang_reorders or last_values(values.flow.launch, model.counted):
        return None
    if any(cause.reason is not Reason.FLOAT_REDUCTION for cause in scalars.serial.values()):
        return None
    canonical, tails, ending = Canonical(draft, (), scalars).launch()
    accumulation = accumulate(draft, scalars, with_guarded_exits(draft, canonical))
    if accumulation is None:
        return None
    accumulators = [start.target for start in accumulation.start]
    whole = remove_dead(accumulation.body, [*accumulators, *read_in(tails)])
    if not _may_reorder(whole):
        return None
    # The terms of a float sum go to a buffer, with a slot for each instance, and are added in order at the end.
    split = split_off_ordered(draft, region, whole, tails, scalars, Resolution(), accumulators)
    if split.comes_first or split.accesses:
        return None
    whole = split.parallel
    written = {access.root: access for access in model.accesses if access.writes}
    layouts = [(draft.arrays.layout(root), access) for root, access in written.items()]
    least_work = max(_LEAST_NEST_WORK // options.budget, LEAST_FIXED_WORK)
    if is_always_small(draft, whole, least_work) or not all(layout for layout, _ in layouts):
        return None

    # The guard starts with all that the polynomials and the subscripts rest on.
    guard.check_fits(values.settle())
    fits_end = len(guard.out)
    for layout, access in layouts:
        for condition in layout.conditions if layout else ():
            guard.require(condition, f"the rows of {array_name(access.site)} do not run into each other")

    holder = Holder(draft)
    threads, block, index, first, end = (
        names.var(it, Type.I64) for it in ("threads", "block", "index", "first", "end")
    )
    with Budget(_OPERATIONS).spending():
        choice = _choose(draft, Opener(draft, accumulators, holder.in_memory), whole, accumulators, has_plan)
        if choice is None:
            return None
        order, phases, is_parallel_inside = choice.order, choice.phases, choice.is_parallel_inside
        if split.ordered and (is_parallel_inside or heaviest(order.statements)[0].depth > 2):
            return None  # the terms would cost more than blocks save, or be too many to keep
        check(order, phases)
        blocks = Blocks(draft, order, threads, block)
        for phase in phases:
            blocks.add(phase)
        scanner = Scanner(order, holder, accumulators, blocks.parameter, names)
        body = (*accumulation.start, *with_alias_groups(blocks.body(index, scanner), model.accesses))
        search = remove_dead(blocks.search(index, first, end, scanner), (first, end))
        needs = [op(C.SGE, blocks.breadth(scanner), threads)] if is_parallel_inside else []

    work, count = names.var("work", Type.I64), names.var("count", Type.I64)
    draft.temporaries.append(Assign(work, op(C.SMAX, draft.spell(work_of(draft, whole)), i64(1))))
    needs.append(op(C.SLE, blocks.count, op(C.SDIV, work, i64(_WORK_PER_ITERATION))))
    if is_parallel_inside and any(len(phase.blocked) == 2 for phase in phases):
        needs.append(op(C.SGT, _bytes_used(draft), op(C.MUL, threads, i64(_CACHED_BYTES))))
    pays = any_of((op(C.NE, block, i64(0)), all_of(needs)))
    guard.out.append(Assign(count, op(C.SELECT, pays, blocks.count, i64(0))))
    _keep_arrays_apart(draft)

    body = remove_dead(body, accumulators)
    _, finish = around(draft, region, split, tails, ending)
    buffers = tuple(Buffer(at, checked_size(draft, size, "the values passed on")) for at, size in split.buffers)
    needed = [count, work, *read_in((*body, *search, *finish)), *fold_results(accumulation.folds)]
    needed += variables(*(buffer.size for buffer in buffers))
    setup = remove_dead(setup_of(draft, fits_end, must_run=True), needed)
    gate, gate_value = make_gate(draft, whole)
    return Plan(
        loc=region.loc,
        function=region.function,
        inputs=inputs_of(region, (*gate, *setup), gate_value, *needed),
        outputs=region.outputs,
        gate=gate,
        gate_value=gate_value,
        setup=setup,
        count=count,
        work=work,
        index=index,
        body=body,
        folds=tuple(accumulation.folds),
        buffers=buffers,
        finish=finish,
        stages=Stages(
            threads, block, search, first, end, choice.has_inner_launches and not plain, tuple(map(_describe, phases))
        ),
        guards=guard_notes(draft),
        reductions=tuple(scalars.notes),
    )


def _may_reorder(body: Body) -> bool:
    listed = list(statements(body))
    setters = {stmt.name.removesuffix("f") for stmt in listed if isinstance(stmt, Call) and stmt.sets_errno}
    return any(setters <= alike for alike in _ERRORS) and not any(isinstance(stmt, Leave) for stmt in listed)


def _choose(draft: Draft, opener: Opener, body: Body, accumulators: Sequence[Var], has_plan: bool) -> _Choice | None:
    def ordered(pivots: Mapping[Atom, Poly]) -> Order | None:
        found = opener.statements(body, pivots=pivots)
        if len(found) > _MOST_STATEMENTS:
            found = opener.statements(body, joined=True, pivots=pivots)
        if not 0 < len(found) <= _MOST_STATEMENTS or heaviest(found)[0].depth < 2:
            return None
        return Order([replace(s, body=mark_independent(draft, s.body, accumulators)) for s in found], draft.arrays)

    order = ordered({})
    if order is None or (has_plan and not order.is_carried(order.dependences, as_written(order.statements), 1)):
        return None
    launched = [statement for statement in order.statements if has_parallel_loop(order, statement)]
    heavy = heaviest(order.statements)
    is_parallel_inside = set(heavy) <= set(launched)
    if is_parallel_inside and not all(map(waits_for_memory, heavy)):
        return None  # the launches of the inner loops do as well
    if not (has_plan and order.depends_on_offsets()) and (phases := choose_phases(order)):
        if is_parallel_inside and not all(len(it.blocked) < 2 or is_worth_a_wavefront(it) for it in phases):
            return None
        return _Choice(order, phases, bool(launched), is_parallel_inside)
    pivots = find_pivots(order.statements, draft.arrays)
    pivot = pivots.get(draft.model.counted.index)
    if pivot is not None and (order := ordered(pivots)) and (phase := around_pivot(order, pivot)):
        return _Choice(order, [phase], bool(launched), is_parallel_inside)
    return None


def _bytes_used(draft: Draft) -> Expr:
    """Roughly, taking each array to be as large as its widest footprint."""
    sizes: dict[object, Expr] = {}
    for access in draft.model.accesses:
        if access.footprint:
            it = _over_all_iterations(draft, access)
            lattice = reduce(Poly.__mul__, (count for stride, count in it.dims), it.size)
            size = op(C.SMIN, draft.spell(it.high - it.low), draft.spell(lattice))
            sizes[access.root] = op(C.SMAX, sizes.get(access.root, size), size)
    return reduce(lambda a, b: op(C.ADD, a, b), sizes.values())


def _keep_arrays_apart(draft: Draft) -> None:
    """isl has compared only accesses through one pointer, and none that the launch makes out of turn."""
    model = draft.model
    accesses = [access for access in (*model.accesses, *model.early) if access.kind is Kind.STATIC]
    for access in accesses:
        access.footprint = _over_all_iterations(draft, access)
    pairs = [
        (write, other, Need.APART, None)
        for write, other in write_pairs(accesses)
        if not (write.root == other.root and write.here and other.here) and not are_distinct(model.ports, write, other)
    ]
    draft.guard.describe(accesses)
    draft.guard.separate(pairs)


def _over_all_iterations(draft: Draft, access: Access) -> Footprint:
    """The plan's iterations are not the loop's, so no footprint may depend on them."""
    it = access.footprint
    assert it is not None
    if it.step == ZERO:
        return it
    if len(it.dims) >= MAX_DIMS:
        return Footprint.of_range(it.low, it.high)
    return replace(it, step=ZERO, dims=(*it.dims, (it.step, draft.model.counted.count)))


def _describe(phase: Phase) -> str:
    heavy = heaviest(phase.statements)[0]
    values = [f"`{value.without(set(value.atoms()) - set(varying(value)))!r}`" for value in phase.coordinates[heavy]]
    blocked = " and ".join(values[at] for at in phase.blocked)
    chunked = [value for at, value in enumerate(values) if at not in phase.blocked]
    kinds = ["in order", f"independent blocks of {blocked}", f"a wavefront of blocks of {blocked}"]
    text = f"line {heavy.dims[-1].loc.line}: {kinds[len(phase.blocked)]}"
    text += ", before and after that of the pivot" * (phase.pivot is not None)
    text += f", in tiles of {' and '.join(chunked)}" if chunked else ""
    text += f", with {phase.in_step} rows in step" * bool(phase.in_step)
    return text + ", with code of its own for tiles off the diagonal" * bool(phase.ahead)
