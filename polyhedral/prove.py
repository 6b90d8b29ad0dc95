"""The proof's entry point: a plan for a region, or the reason why there is none."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain

from xcc.ir.build import Names, const, i64, op
from xcc.ir.nodes import FALSE, TRUE, Assign, Body, Leave, Opcode, Type
from xcc.ir.options import Options
from xcc.ir.plan import Buffer, Plan, Region, Selection, fold_inputs, fold_results
from xcc.ir.tidy import remove_dead
from xcc.ir.verdict import TOO_SHORT, Reason, Refusal, Refuse
from xcc.ir.walk import read_in, variables
from xcc.polyhedral.accesses import Kind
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
from xcc.polyhedral.candidates import guard_may_be_hopeless, may_reschedule
from xcc.polyhedral.canonical import Canonical, last_values
from xcc.polyhedral.conflicts import Resolver
from xcc.polyhedral.cost import fixed_cost
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.exits import without_leaves
from xcc.polyhedral.model import build_model
from xcc.polyhedral.privatize import partial_sums
from xcc.polyhedral.separation import separate
from xcc.polyhedral.sizes import is_always_small, make_gate, work_of
from xcc.polyhedral.storage import checked_size, histograms, last_contents, with_storage
from xcc.polyhedral.swapping import swapped_pairs

_FIRST_LABEL = 1 << 20  # above the front end's


def prove(region: Region, options: Options, *, is_nested: bool = False) -> Plan | Refusal:
    """A loop that `is_nested` in one with a plan seldom runs by itself, so it is not worth rescheduling."""
    try:
        draft = _draft(region)
    except Refuse as refuse:
        return refuse.refusal
    is_candidate, swaps = may_reschedule(draft.model), bool(swapped_pairs(draft.values.flow))
    try:
        result: Plan | Refusal = _plan(draft, region, options)
    except Refuse as refuse:
        result = refuse.refusal
    if is_nested or options.is_required or not (is_candidate or swaps):
        return result
    with suppress(Refuse):  # the first reason says more
        if isinstance(result, Refusal):
            is_worth_it = swaps or result.reason is Reason.CARRIED_DEPENDENCE
        else:
            is_worth_it = result.is_doubtful or guard_may_be_hopeless(draft)
        if is_worth_it and may_reschedule((draft := _draft(region, joins_buffers=swaps)).model):
            from xcc.polyhedral.reschedule import reschedule  # slow to import

            return reschedule(draft, region, options, result if isinstance(result, Plan) else None) or result
    return result


def _draft(region: Region, *, joins_buffers: bool = False) -> Draft:
    names = Names("p", _FIRST_LABEL)
    return Draft(build_model(region, names, joins_buffers=joins_buffers), names)


def _plan(draft: Draft, region: Region, options: Options) -> Plan:
    model, values, guard = draft.model, draft.values, draft.guard

    # What do the iterations share, in variables and in memory?
    scalars = classify_scalars(draft, options)
    resolution = Resolver(values, model.collector, draft.dependences, draft.names).resolve(model.accesses)
    if options.is_required and (cause := next(chain(resolution.ordered.values(), scalars.serial.values()), None)):
        raise Refuse.because(cause)  # where another loop would have an ordered part split off
    for replica in resolution.replicas:
        scalars.wrapping |= partial_sums(replica, values.flow) if replica.addition else set()
    lasts = last_values(values.flow.launch, model.counted)
    folds = (*scalars.folds, *(Selection((it.target,), (it.value,), TRUE, None, False, FALSE) for it in lasts))
    wanted = variables(*fold_inputs(folds))

    # One iteration, without that.
    canonical = Canonical(draft, resolution.replicas, scalars)
    body, tails, ending = canonical.launch()
    body = with_storage(draft, with_guarded_exits(draft, scalars.with_flags(body)), resolution.replicas)
    split = split_off_ordered(
        draft, region, remove_dead(body, [*wanted, *read_in(tails)]), tails, scalars, resolution, wanted
    )

    # What must be checked before it runs.
    guard.check_fits(values.settle())
    fits_end = len(guard.out)
    separation = separate(draft, resolution, split, has_folds=bool(folds))
    inspector, rehearsal = separation.inspection.body, separation.rehearsal
    if split.cause and not {pointer for pointer, _ in split.buffers}.isdisjoint(read_in(inspector)):
        raise Refuse.because(split.cause)  # the inspector would need what the ordered part has yet to work out
    body = remove_dead(without_leaves(split.parallel, lambda _: ()), wanted)
    _check_worth(draft, body, inspector, options)

    scratch, drains = histograms(draft, resolution.replicas, canonical.pointer)
    before, finish = around(draft, region, split, tails, ending)
    passed = rehearsal.buffers if rehearsal else split.buffers
    buffers = tuple(Buffer(at, checked_size(draft, size, "the values passed on")) for at, size in passed)
    commit = tuple(rehearsal.commit) if rehearsal else ()
    work = draft.names.var("work", Type.I64)
    draft.temporaries.append(Assign(work, op(Opcode.SMAX, draft.spell(work_of(draft, body)), i64(1))))
    draft.temporaries += [Assign(last.target, const(last.target.type, 0)) for last in lasts]
    gate, gate_value = make_gate(draft, body)
    in_order = fixed_cost(split.ordered) + fixed_cost(inspector) * separation.inspection.in_order
    is_doubtful = 3 * in_order > fixed_cost(body) or (2 * fixed_cost(inspector) > fixed_cost(body) and not commit)
    body = with_alias_groups(mark_independent(draft, body, wanted), model.accesses)
    body = (*body, *last_contents(draft, resolution.replicas, canonical.pointer))

    pieces = (*inspector, *before, *body, *commit, *drains, *finish)
    sizes = [*(area.size for area in scratch), *(buffer.size for buffer in buffers)]
    needed = [draft.count, work, *read_in(pieces), *wanted, *fold_results(folds), *variables(*sizes)]
    setup = remove_dead(setup_of(draft, fits_end, separation.scans, separation.scans_at), needed)
    return Plan(
        loc=region.loc,
        function=region.function,
        inputs=inputs_of(region, (*gate, *setup), gate_value, *needed),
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
        commit=commit,
        drain=drains,
        finish=finish,
        is_doubtful=is_doubtful,
        par=options.par,
        guards=guard_notes(draft),
        reductions=tuple(scalars.notes),
        private=tuple(draft.private),
    )


def _check_worth(draft: Draft, body: Body, inspector: Body, options: Options) -> None:
    if not options.is_required and is_always_small(draft, body):
        raise Refuse(Reason.TOO_LITTLE_WORK, TOO_SHORT)
    leave = next((here.stmt for here in draft.values.flow.occurrences if isinstance(here.stmt, Leave)), None)
    only_searches = not any(access.writes and access.kind is not Kind.PRIVATE for access in draft.model.accesses)
    if leave and only_searches and 2 * fixed_cost(inspector) > fixed_cost(body):
        raise Refuse.because(leave.refusal)
