"""The pieces that every plan is put together from, whether its loop is independent or rescheduled."""

from __future__ import annotations

from collections.abc import Sequence

from xcc.ir.build import i64, op
from xcc.ir.nodes import TRUE, Assign, Body, Expr, For, Load, Opcode, Require, Stmt, Store, Type, Var
from xcc.ir.options import Options
from xcc.ir.plan import Port, Region
from xcc.ir.tidy import remove_dead
from xcc.ir.verdict import Reason, Refuse
from xcc.ir.walk import assigned_in, read_in, renamed, statements, substitute_in, variables
from xcc.polyhedral.canonical import closed_form
from xcc.polyhedral.conflicts import Resolution
from xcc.polyhedral.draft import Draft
from xcc.polyhedral.exits import bounded_exits, without_bounded_exits, without_leaves
from xcc.polyhedral.fission import Split, Splitter
from xcc.polyhedral.poly import Poly
from xcc.polyhedral.scalars import Classifier, Scalars
from xcc.polyhedral.sizes import most_trips
from xcc.polyhedral.spelling import Speller


def classify_scalars(draft: Draft, options: Options) -> Scalars:
    values = draft.values
    pending = [carried for head, carried in values.flow.launch.carried.items() if not closed_form(values, head)]
    return Classifier(values.flow, draft.model.counted, draft.names, options).classify(pending)


def split_off_ordered(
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


def around(draft: Draft, region: Region, split: Split, tails: Body, ending: Body) -> tuple[Body, Body]:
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


def with_guarded_exits(draft: Draft, body: Body) -> Body:
    exits = bounded_exits(draft.values)
    for margin, leave in exits.values():
        draft.guard.require(margin, f"the exit at line {leave.refusal.loc.line} is not taken")
    return without_bounded_exits(body, set(exits))


def setup_of(draft: Draft, fits_end: int, scans: Body = (), scans_at: int = 0, *, must_run: bool = False) -> Body:
    """The parameters, the count, and the checks. Those up to `fits_end` say that the polynomials are right.

    `scans` go after the first `scans_at` checks. An empty loop fails the guard if it `must_run`; otherwise its
    count is the plan's, and ends the setup there.
    """
    model, checks = draft.model, draft.guard.out
    scans_at = max(scans_at, fits_end)
    first = [Load(cell.initial, cell.address) for cell in model.prepared.cells if cell.always_readable]
    later = [Load(cell.initial, cell.address) for cell in model.prepared.cells if not cell.always_readable]
    counting: list[Stmt] = []
    count = Speller(draft.names, counting, checked=True)(model.counted.count)
    # A cell that may be unreadable is read once the loop is known to run; so is all that depends on it.
    unread = {load.target for load in later}
    ahead, waiting = _partition((*model.ahead, *counting, Assign(draft.count, count)), unread)
    if draft.count in assigned_in(waiting) or not all(isinstance(stmt, Assign) for stmt in waiting):
        raise Refuse(Reason.UNKNOWN_TRIP_COUNT, "its count or its start depends on memory that it writes")
    if must_run:
        ahead += (Require(op(Opcode.SGT, draft.count, i64(0))),)
    fits, other_fits = _partition(checks[:fits_end], unread.union(assigned_in(waiting)))
    cells = (Require(TRUE), *later, *waiting, *other_fits) if later else ()
    middle = (*draft.temporaries, *checks[fits_end:scans_at])
    early, scanned = _partition(middle, set(assigned_in(scans)))
    return (*first, *ahead, *fits, *cells, *early, *scans, *scanned, *checks[scans_at:])


def inputs_of(region: Region, code: Body, *needed: Expr) -> tuple[Port, ...]:
    """Those of the region that `code` reads, or that are `needed` besides."""
    read = {*read_in(code), *variables(*needed)}
    return tuple(port for port in region.inputs if port.var in read)


def guard_notes(draft: Draft) -> tuple[str, ...]:
    """All that the guard checks, for the audit."""
    assumed = [stmt.text for stmt in statements(draft.model.ahead) if isinstance(stmt, Require)]
    return tuple(dict.fromkeys([*assumed, *draft.guard.notes()]))


def _partition(body: Sequence[Stmt], unready: set[Var]) -> tuple[Body, Body]:
    """The statements that can run before `unready` are assigned, and the others."""
    if not unready:
        return tuple(body), ()
    now: list[Stmt] = []
    later: list[Stmt] = []
    for stmt in body:
        waits = not unready.isdisjoint((*read_in((stmt,)), *assigned_in((stmt,))))
        unready = unready.union(assigned_in((stmt,))) if waits else unready
        (later if waits else now).append(stmt)
    return tuple(now), tuple(later)
