"""The proof's entry point: a plan for a region, or the reason why there is none."""

from __future__ import annotations

from collections.abc import Sequence

from xcc.ir.build import Names, const, i64, op
from xcc.ir.nodes import FALSE, TRUE, Assign, Body, For, Leave, Load, Opcode, Require, Stmt, Store, Type, Var
from xcc.ir.options import Options
from xcc.ir.plan import Buffer, Plan, Region, Selection, fold_inputs, fold_results
from xcc.ir.tidy import remove_dead
from xcc.ir.verdict import Reason, Refusal, Refuse
from xcc.ir.walk import assigned_in, read_in, renamed, statements, substitute_in, variables
from xcc.polyhedral.accesses import Kind
from xcc.polyhedral.annotate import mark_independent, with_alias_groups
from xcc.polyhedral.canonical import Canonical, closed_form, last_values
from xcc.polyhedral.conflicts import Resolution, Resolver
from xcc.polyhedral.cost import fixed_cost
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.exits import bounded_exits, without_bounded_exits, without_leaves
from xcc.polyhedral.fission import Split, Splitter
from xcc.polyhedral.model import build_model
from xcc.polyhedral.poly import Poly
from xcc.polyhedral.privatize import partial_sums
from xcc.polyhedral.scalars import Classifier, Scalars
from xcc.polyhedral.separation import Separation, separate
from xcc.polyhedral.sizes import is_always_small, make_gate, most_trips, work_of
from xcc.polyhedral.spelling import Speller
from xcc.polyhedral.storage import checked_size, histograms, last_contents, with_storage

_FIRST_LABEL = 1 << 20  # above the front end's


def prove(region: Region, options: Options) -> Plan | Refusal:
    names = Names("p", _FIRST_LABEL)
    try:
        return _plan(Draft(build_model(region, names), names), region, options)
    except Refuse as refuse:
        return refuse.refusal


def _plan(draft: Draft, region: Region, options: Options) -> Plan:
    model, values, guard = draft.model, draft.values, draft.guard

    # What do the iterations share, in variables and in memory?
    pending = [carried for head, carried in values.flow.launch.carried.items() if not closed_form(values, head)]
    scalars = Classifier(values.flow, model.counted, draft.names, reorder_floats=options.fast_math).classify(pending)
    resolution = Resolver(values, model.collector, draft.dependences, draft.names).resolve(model.accesses)
    for replica in resolution.replicas:
        scalars.wrapping |= partial_sums(replica, values.flow) if replica.addition else set()
    lasts = last_values(values.flow.launch, model.counted)
    folds = (*scalars.folds, *(Selection((it.target,), (it.value,), TRUE, None, False, FALSE) for it in lasts))
    wanted = variables(*fold_inputs(folds))

    # One iteration, without that.
    canonical = Canonical(draft, resolution.replicas, scalars)
    body, tails, ending = canonical.launch()
    body = with_storage(draft, _with_guarded_exits(draft, scalars.with_flags(body)), resolution.replicas)
    split = _split(draft, region, remove_dead(body, [*wanted, *read_in(tails)]), tails, scalars, resolution, wanted)

    # What must be checked before it runs.
    guard.check_fits(values.settle())
    fits_end = len(guard.out)
    separation = separate(draft, resolution, split)
    inspector = separation.inspection.body
    if split.cause and not {pointer for pointer, _ in split.buffers}.isdisjoint(read_in(inspector)):
        raise Refuse.because(split.cause)  # the inspector would need what the ordered part has yet to work out
    body = remove_dead(without_leaves(split.parallel, lambda _: ()), wanted)
    _check_worth(draft, body, inspector)

    scratch, drains = histograms(draft, resolution.replicas, canonical.pointer)
    before, finish = _around(draft, region, split, tails, ending)
    buffers = tuple(Buffer(at, checked_size(draft, size, "the values passed on")) for at, size in split.buffers)
    work = draft.names.var("work", Type.I64)
    draft.temporaries.append(Assign(work, op(Opcode.SMAX, draft.spell(work_of(draft, body)), i64(1))))
    draft.temporaries += [Assign(last.target, const(last.target.type, 0)) for last in lasts]
    gate, gate_value = make_gate(draft, body)
    in_order = fixed_cost(split.ordered) + fixed_cost(inspector) * separation.inspection.in_order
    is_doubtful = 3 * in_order > fixed_cost(body) or 2 * fixed_cost(inspector) > fixed_cost(body)
    body = with_alias_groups(mark_independent(draft, body, wanted), model.accesses)
    body = (*body, *last_contents(draft, resolution.replicas, canonical.pointer))

    pieces = (*inspector, *before, *body, *drains, *finish)
    sizes = [*(area.size for area in scratch), *(buffer.size for buffer in buffers)]
    needed = [draft.count, work, *read_in(pieces), *wanted, *fold_results(folds), *variables(*sizes)]
    setup = remove_dead(_setup(draft, fits_end, separation), needed)
    read = {*read_in((*gate, *setup)), *variables(gate_value), *needed}
    assumed = [stmt.text for stmt in statements(model.ahead) if isinstance(stmt, Require)]
    return Plan(
        loc=region.loc,
        function=region.function,
        inputs=tuple(port for port in region.inputs if port.var in read),
        outputs=region.outputs,
        gate=gate,
        gate_value=gate_value,
        setup=setup,
        count=draft.count,
        work=work,
        index=draft.index,
        body=body,
        folds=folds,
        inspector=inspector,
        inspect_in_order=separation.inspection.in_order,
        scratch=scratch,
        buffers=buffers,
        before=before,
        drain=drains,
        finish=finish,
        is_doubtful=is_doubtful,
        guards=tuple(dict.fromkeys([*assumed, *guard.notes()])),
        reductions=tuple(scalars.notes),
        private=tuple(draft.private),
    )


def _with_guarded_exits(draft: Draft, body: Body) -> Body:
    exits = bounded_exits(draft.values)
    for margin, leave in exits.values():
        draft.guard.require(margin, f"the exit at line {leave.refusal.loc.line} is not taken")
    return without_bounded_exits(body, set(exits))


def _split(
    draft: Draft, region: Region, body: Body, tails: Body, scalars: Scalars, resolution: Resolution, wanted: list[Var]
) -> Split:
    causes = [*resolution.ordered.values(), *scalars.serial.values()]
    if not causes:
        return Split(parallel=body)

    def slots(loop: For) -> Poly | None:
        most = most_trips(draft, loop)
        return most and draft.values.derived.positive_part(most)

    splitter = Splitter(draft.model.accesses, draft.index, draft.model.counted.count, slots, draft.spell, draft.names)
    split = None if region.clang_reorders else splitter.split(body, tails, set(resolution.ordered), wanted)
    if split is None:
        raise Refuse.because(causes[0])
    split.cause = causes[0]
    scalars.notes += [f"in order, {'before' if split.comes_first else 'after'} the rest: {it.text}" for it in causes]
    return split


def _check_worth(draft: Draft, body: Body, inspector: Body) -> None:
    if is_always_small(draft, body):
        raise Refuse(Reason.TOO_LITTLE_WORK, "it is too short to be worth a launch")
    leave = next((here.stmt for here in draft.values.flow.occurrences if isinstance(here.stmt, Leave)), None)
    only_searches = not any(access.writes and access.kind is not Kind.PRIVATE for access in draft.model.accesses)
    if leave and only_searches and 2 * fixed_cost(inspector) > fixed_cost(body):
        raise Refuse.because(leave.refusal)


def _around(draft: Draft, region: Region, split: Split, tails: Body, ending: Body) -> tuple[Body, Body]:
    """The plan's `before` and `finish`, with the ordered part of a split loop in one of them."""
    names = draft.names
    outputs = [port.var for port in region.outputs]
    finish = (*ending, *draft.model.after, *(stmt for cell in draft.model.prepared.cells for stmt in cell.write_back))
    if not split.ordered:
        return (), remove_dead(finish, outputs)
    own = {var: names.var(var.name, var.type) for var in (draft.index, *assigned_in(split.ordered))}
    finals = {carrier: own[carrier] for carrier in assigned_in(tails)}
    each = renamed(without_leaves(split.ordered, lambda _: ()), own)
    ordered: list[Stmt] = [Assign(final, carrier) for carrier, final in finals.items()]
    ordered.append(For(names.label(), own[draft.index], draft.count, each))
    if not split.comes_first:
        return (), remove_dead((*ordered, *substitute_in(finish, finals)), outputs)
    fetches: list[Stmt] = []
    for carrier, final in finals.items():  # pieces share no variables of their own
        split.buffers.append((pointer := names.var("final", Type.PTR), Poly.of(final.type.size)))
        ordered.append(Store(pointer, final))
        finals[carrier] = names.var(final.name, final.type)
        fetches.append(Load(finals[carrier], pointer))
    return tuple(ordered), remove_dead((*fetches, *substitute_in(finish, finals)), outputs)


def _setup(draft: Draft, fits_end: int, separation: Separation) -> Body:
    """The parameters, the count, and the checks. Those up to `fits_end` say that the polynomials are right."""
    model, checks = draft.model, draft.guard.out
    first = [Load(cell.initial, cell.address) for cell in model.prepared.cells if cell.always_readable]
    later = [Load(cell.initial, cell.address) for cell in model.prepared.cells if not cell.always_readable]
    counting: list[Stmt] = []
    count = Speller(draft.names, counting, checked=True)(model.counted.count)
    # A cell that may be unreadable is read once the loop is known to run; so is all that depends on it.
    unread = {load.target for load in later}
    ahead, waiting = _partition((*model.ahead, *counting, Assign(draft.count, count)), unread)
    if draft.count in assigned_in(waiting) or not all(isinstance(stmt, Assign) for stmt in waiting):
        raise Refuse(Reason.UNKNOWN_TRIP_COUNT, "its count or its start depends on memory that it writes")
    fits, other_fits = _partition(checks[:fits_end], unread.union(assigned_in(waiting)))
    cells = (Require(TRUE), *later, *waiting, *other_fits) if later else ()
    middle = (*draft.temporaries, *checks[fits_end : separation.scans_at])
    early, scanned = _partition(middle, set(assigned_in(separation.scans)))
    return (*first, *ahead, *fits, *cells, *early, *separation.scans, *scanned, *checks[separation.scans_at :])


def _partition(body: Sequence[Stmt], unready: set[Var]) -> tuple[Body, Body]:
    """The statements that can run before `unready` are assigned, and the others."""
    now: list[Stmt] = []
    later: list[Stmt] = []
    for stmt in body:
        waits = not unready.isdisjoint((*read_in((stmt,)), *assigned_in((stmt,))))
        unready = unready.union(assigned_in((stmt,))) if waits else unready
        (later if waits else now).append(stmt)
    return tuple(now), tuple(later)
