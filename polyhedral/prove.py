"""The proof's entry point: a plan for a region, or the reason why there is none."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import (
    FALSE,
    TRUE,
    Alloc,
    Assign,
    Body,
    Const,
    Copy,
    Expr,
    Fill,
    For,
    If,
    Leave,
    Load,
    Loop,
    Need,
    Opcode,
    Require,
    Stmt,
    Store,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.options import Options
from xcc.ir.plan import Buffer, Fold, Plan, Reduction, Region, Scratch, Selection
from xcc.ir.tidy import remove_dead
from xcc.ir.verdict import Reason, Refusal, Refuse
from xcc.ir.walk import assigned_in, breaks_out, read_in, renamed, rewrite, statements, substitute_in, variables
from xcc.polyhedral.accesses import Access, Kind
from xcc.polyhedral.annotate import annotate
from xcc.polyhedral.canonical import Canonical, closed_form
from xcc.polyhedral.conflicts import Resolution, Resolver, are_distinct, dependence, must_be_apart, write_pairs
from xcc.polyhedral.cost import cost, fixed_cost
from xcc.polyhedral.dependence import Answer, Clause, Dependences
from xcc.polyhedral.exits import bounded_exits, without_bounded_exits, without_leaves
from xcc.polyhedral.fission import Split, Splitter
from xcc.polyhedral.gate import make_gate, nest_sizes
from xcc.polyhedral.guard import Guard
from xcc.polyhedral.hoist import may_alias
from xcc.polyhedral.inspector import Inspection, Inspector, accesses_of
from xcc.polyhedral.model import build_model
from xcc.polyhedral.poly import ONE, Poly
from xcc.polyhedral.privatize import LARGEST_HISTOGRAM, Replica, drain, partial_sums
from xcc.polyhedral.scalars import Classifier, Scalars
from xcc.polyhedral.spelling import Speller, quoted, user_name

LEAST_FIXED_WORK = 1000  # operations; below this, a loop of constant size is left to clang
LARGEST_STORAGE = 1 << 28  # bytes of one private array or buffer
_MOST_COUNTED_TRIPS = 1 << 20  # in estimates, where a bound such as INT_MAX would drown the rest
_FIRST_LABEL = 1 << 20  # above the front end's

Pair = tuple[Access, Access, Need, tuple[Clause, ...] | None]


def prove(region: Region, options: Options) -> Plan | Refusal:
    try:
        return _Prover(region, options).plan()
    except Refuse as refuse:
        return refuse.refusal


def _read_by(folds: Sequence[Fold]) -> list[Var]:
    return variables(
        *(e for f in folds for e in ((f.value,) if isinstance(f, Reduction) else (*f.values, f.offered, f.forced)))
    )


def _results_of(folds: Sequence[Fold]) -> list[Var]:
    return [var for fold in folds for var in ((fold.result,) if isinstance(fold, Reduction) else fold.results)]


class _Prover:
    def __init__(self, region: Region, options: Options) -> None:
        self._region = region
        self._options = options
        self._names = Names("p", _FIRST_LABEL)
        self._model = model = build_model(region, self._names)
        self._values = model.values
        self._dependences = Dependences(model.values)
        self._guard = Guard(model.values, self._names)
        self._temporaries: list[Stmt] = []  # the invariant parts of the body's expressions
        self._spell = Speller(self._names, self._temporaries, checked=False)
        self._count = self._names.var("count", Type.I64)
        self._index = model.counted.var
        self._private: dict[str, None] = {}

    def plan(self) -> Plan:
        model, guard = self._model, self._guard
        scalars = self._classify_scalars()
        resolution = Resolver(self._values, model.collector, self._dependences, self._names).resolve(model.accesses)
        for replica in resolution.replicas:
            scalars.wrapping |= partial_sums(replica, self._values.flow) if replica.addition else set()
        self._canonical = Canonical(
            self._values, model.accesses, resolution.replicas, scalars, self._spell, self._names
        )
        body, tails, ending = self._canonical.launch(model.counted)
        lasts = self._canonical.last_values(self._values.flow.launch, model.counted)
        folds = [*scalars.folds, *(Selection((it.target,), (it.value,), TRUE, None, False, FALSE) for it in lasts)]
        wanted = _read_by(folds)
        body = self._with_storage(self._with_guarded_exits(scalars.with_flags(body)), resolution.replicas)
        body = remove_dead(body, [*wanted, *read_in(tails)])
        split = self._split(body, tails, scalars, resolution, wanted)
        body = split.parallel
        inspection = self._check_memory(body, resolution, split)

        body = remove_dead(without_leaves(body, lambda _: ()), wanted)
        self._check_worth(body, inspection, split)
        scratch, drains, write_backs = self._replicas(resolution.replicas)
        body = (*annotate(body, wanted, model.accesses, self._canonical.shapes, self._dependences), *write_backs)
        before, finish = self._around(split, tails, ending)
        buffers = tuple(
            Buffer(pointer, self._storage_size(size, "the values passed on")) for pointer, size in split.buffers
        )
        work = self._names.var("work", Type.I64)
        self._temporaries.append(Assign(work, op(Opcode.SMAX, self._spell(self._work(body, split)), i64(1))))
        guard.check_fits(list(self._values.assumed))

        pieces = (*inspection.body, *before, *body, *drains, *finish)
        sizes = [area.size for area in (*scratch, *buffers)]
        needed = [self._count, work, *read_in(pieces), *wanted, *_results_of(folds), *variables(*sizes)]
        setup = remove_dead(self._setup([Assign(it.target, Const(it.target.type, 0)) for it in lasts]), needed)
        gate, gate_value = self._gate(body)
        read = {*read_in((*setup, *pieces)), *needed}
        notes = [stmt.text for stmt in statements(model.ahead) if isinstance(stmt, Require)]
        return Plan(
            loc=self._region.loc,
            function=self._region.function,
            inputs=tuple(port for port in self._region.inputs if port.var in read),
            outputs=self._region.outputs,
            gate=gate,
            gate_value=gate_value,
            setup=setup,
            count=self._count,
            work=work,
            index=self._index,
            body=body,
            folds=tuple(folds),
            inspector=inspection.body,
            inspect_in_order=inspection.in_order,
            scratch=scratch,
            buffers=buffers,
            before=before,
            drain=drains,
            finish=finish,
            guards=tuple(dict.fromkeys([*notes, *guard.notes])),
            reductions=tuple(scalars.notes),
            private=tuple(self._private),
        )

    def _classify_scalars(self) -> Scalars:
        flow = self._values.flow
        pending = [carried for head, carried in flow.launch.carried.items() if not closed_form(self._values, head)]
        classifier = Classifier(flow, self._model.counted, self._names, reorder_floats=self._options.fast_math)
        return classifier.classify(pending)

    def _with_guarded_exits(self, body: Body) -> Body:
        exits = bounded_exits(self._values)
        for margin, leave in exits.values():
            self._guard.require(margin, f"the exit at line {leave.refusal.loc.line} is not taken")
        return without_bounded_exits(body, set(exits))

    # Private storage

    def _storage_size(self, size: Poly, what: str) -> Expr:
        if size.constant is not None and not 0 <= size.constant <= LARGEST_STORAGE:
            raise Refuse(Reason.TOO_LARGE, f"{what} would take over {LARGEST_STORAGE >> 20} MiB")
        for margin in (size, -size + LARGEST_STORAGE):
            self._guard.require(margin, f"{what}: at most {LARGEST_STORAGE >> 20} MiB")
        return self._guard.spell(size)

    def _with_storage(self, body: Body, replicas: Sequence[Replica]) -> Body:
        """Gives each allocation a size that is known before the loop, and each scratch array one of its own."""
        values = self._values

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, Alloc):
                return (stmt,)
            name = "memory from `malloc`" if stmt.heap else f"`{user_name(stmt.target)}`"
            self._private[name] = None
            facts = values.relations.facts(values.flow.home(stmt.target)[0])
            interval = values.bounds.interval(values.assume(values.ring(stmt.size)), facts)
            if interval is None:
                raise Refuse(Reason.UNSUPPORTED, f"the size of {name} depends on the data", stmt.loc)
            self._guard.require(interval[0], f"the size of {name} is not negative")
            return (replace(stmt, size=self._storage_size(interval[1], name)),)

        arrays = []
        for replica in (replica for replica in replicas if not replica.addition):
            name = (
                f"`{user_name(replica.pointer)}`"
                if replica.pointer.name[0] != "."
                else quoted(replica.accesses[0].site)
            )
            self._private[name] = None
            for condition in replica.conditions:
                self._guard.require(condition, f"each iteration fills what it uses of {name}")
            arrays.append(Alloc(replica.pointer, self._storage_size(replica.high - replica.low, name)))
        return (*arrays, *rewrite(body, visit))

    def _replicas(self, replicas: Sequence[Replica]) -> tuple[tuple[Scratch, ...], Body, Body]:
        """Each thread's histograms, how they are added in, and the last iteration's copies of scratch arrays."""
        scratch: list[Scratch] = []
        drains: list[Stmt] = []
        copies: list[Stmt] = []
        for replica in replicas:
            shared, size = self._canonical.pointer(replica.low), self._guard.spell(replica.high - replica.low)
            if replica.addition:
                text = f"the bins of {quoted(replica.accesses[0].site)} span at most {LARGEST_HISTOGRAM >> 20} MiB"
                self._guard.require(replica.high - replica.low, text)
                self._guard.require(replica.low - replica.high + LARGEST_HISTOGRAM, text)
                scratch.append(Scratch(replica.pointer, size, zeroed=True))
                drains += drain(replica, shared, size, self._names)
                self._private[f"histogram {quoted(replica.accesses[0].site)}"] = None
            else:
                copies.append(Copy(shared, replica.pointer, size))
        is_last = op(Opcode.EQ, self._index, self._spell(self._model.counted.count - 1))
        return tuple(scratch), tuple(drains), (If(is_last, tuple(copies)),) if copies else ()

    # Fission

    def _split(self, body: Body, tails: Body, scalars: Scalars, resolution: Resolution, wanted: list[Var]) -> Split:
        refusals = [*resolution.ordered.values(), *scalars.serial.values()]
        if not refusals:
            return Split(parallel=body)
        count = self._model.counted.count
        splitter = Splitter(self._model.accesses, self._index, count, self._most_trips, self._spell, self._names)
        split = None if self._region.clang_reorders else splitter.split(body, tails, set(resolution.ordered), wanted)
        if split is None:
            raise Refuse(refusals[0].reason, refusals[0].text, refusals[0].loc)
        scalars.notes += [
            f"kept in order, {'before' if split.comes_first else 'after'} the rest: {r.text}" for r in refusals
        ]
        self._unsplit = refusals[0]
        return split

    def _around(self, split: Split, tails: Body, ending: Body) -> tuple[Body, Body]:
        """The plan's `before` and `finish`. The ordered variables are theirs alone."""
        model = self._model
        cells = [stmt for cell in model.prepared.cells for stmt in cell.write_back]
        outputs = [port.var for port in self._region.outputs]
        finish = (*ending, *model.after, *cells)
        if not split.ordered:
            return (), remove_dead(finish, outputs)
        carriers = assigned_in(tails)
        own = {var: self._names.var(var.name, var.type) for var in assigned_in(split.ordered)}
        index = self._names.var("index", Type.I64)
        each = renamed(without_leaves(split.ordered, lambda _: ()), own | {self._index: index})
        ordered = (*(Assign(own[var], var) for var in carriers), For(self._names.label(), index, self._count, each))
        if not split.comes_first:
            return (), remove_dead((*ordered, *substitute_in(finish, {var: own[var] for var in carriers})), outputs)
        saves: list[Stmt] = []
        fetches: list[Stmt] = []
        for var in carriers:
            split.buffers.append((pointer := self._names.var("final", Type.PTR), Poly.of(var.type.size)))
            saves.append(Store(pointer, own[var]))
            fetches.append(Load(held := self._names.var(var.name, var.type), pointer))
            finish = substitute_in(finish, {var: held})
        return (*ordered, *saves), remove_dead((*fetches, *finish), outputs)

    # The guard

    def _check_memory(self, body: Body, resolution: Resolution, split: Split) -> Inspection:
        model, guard = self._model, self._guard
        made = {access for stmt in statements(body) for access in accesses_of(stmt, model.accesses)}
        live = [access for access in model.accesses if access in made or access in split.accesses]
        stand_ins = list(resolution.stand_ins.values())
        static = [a for a in (*live, *model.early, *stand_ins) if a.kind is Kind.STATIC]
        dynamic = [access for access in live if access.kind is Kind.DYNAMIC]
        writes = [access for access in (*static, *dynamic) if access.writes]

        def apart(first: Access, second: Access) -> bool:
            return are_distinct(model.ports, first, second)

        watched = [
            access
            for access in dynamic
            if any(may_alias(access.site.tag, write.site.tag) and not apart(access, write) for write in writes)
        ]
        inspector = Inspector(self._values, model.accesses, writes, guard.spell, self._names)
        scanned = [replica for replica in resolution.replicas if replica.is_scanned]
        scans = [inspector.scan(body, it, self._index, self._count) for it in scanned]
        late = {resolution.stand_ins[replica] for replica in scanned}
        if late and (watched or split.ordered):
            site = scanned[0].accesses[0].site
            raise Refuse(Reason.UNKNOWN_ADDRESS, f"the range of {quoted(site)} cannot be found in advance", site.loc)
        inspection = inspector.build(body, watched, apart)
        if not set(read_in(inspection.body)).isdisjoint(pointer for pointer, _ in split.buffers):
            raise Refuse(self._unsplit.reason, self._unsplit.text, self._unsplit.loc)
        guard.notes |= {f"{quoted(access.site)} is inspected first": None for access in watched}
        exits = [stmt for stmt in statements(body) if isinstance(stmt, Leave)]
        guard.notes |= {f"the exit at line {leave.refusal.loc.line} is not taken": None for leave in exits}

        foreseen = {*inspection.reads, *(read for _, reads in scans for read in reads)}
        pairs = [pair for write, other in write_pairs(static) for pair in self._need(write, other, split, foreseen)]
        paired = {access for pair in pairs for access in pair[:2]}
        written = {write.root for write in writes}
        scatters = any(access.writes for access in dynamic)
        described = [access for access in static if scatters or access in paired or access.root in written]
        guard.describe([access for access in described if access not in late])
        guard.separate(pair for pair in pairs if late.isdisjoint(pair[:2]))
        self._scans = tuple(stmt for scan, _ in scans for stmt in scan)
        self._scan_at = len(guard.out)
        guard.describe([access for access in described if access in late])
        guard.separate(pair for pair in pairs if not late.isdisjoint(pair[:2]))
        return inspection

    def _need(self, write: Access, other: Access, split: Split, foreseen: set[Access]) -> Iterator[Pair]:
        ordered = [access in split.accesses for access in (write, other)]
        apart = (
            must_be_apart(write, other)
            or ordered[0] != ordered[1]
            or (other in foreseen and _may_precede(write, other))
        )
        if are_distinct(self._model.ports, write, other) or (all(ordered) and not apart):
            return
        if write.root != other.root:
            yield write, other, Need.APART if apart else Need.PREFER_APART, None
            return
        finding = self._dependences.between(write, other, self._values.flow.launch, at_all=apart)
        if finding.answer is Answer.CONFLICT:
            refusal = dependence(write, other)
            if other in foreseen and not must_be_apart(write, other):
                text = f"an address or an exit depends on {quoted(other.site)}, which {quoted(write.site)} writes"
                refusal = Refusal(Reason.UNKNOWN_ADDRESS, text, other.site.loc)
            raise Refuse(refusal.reason, refusal.text, refusal.loc)
        if finding.answer is Answer.GUARDED:
            yield write, other, Need.APART if apart else Need.INDEPENDENT, finding.dangers

    def _setup(self, defaults: list[Stmt]) -> Body:
        model, guard = self._model, self._guard
        cells = model.prepared.cells
        first = [Load(cell.initial, cell.address) for cell in cells if cell.always_readable]
        later = [Load(cell.initial, cell.address) for cell in cells if not cell.always_readable]
        counting: list[Stmt] = []
        counting.append(Assign(self._count, Speller(self._names, counting, checked=True)(model.counted.count)))
        # A cell that may be unreadable is read once the loop is known to run; so is all that depends on it.
        ahead, waiting = _partition((*model.ahead, *counting), {load.target for load in later})
        if self._count in assigned_in(waiting) or not all(isinstance(stmt, Assign) for stmt in waiting):
            raise Refuse(Reason.UNKNOWN_TRIP_COUNT, "its count or its start depends on memory that it writes")
        checks = (*self._temporaries, *guard.out[: self._scan_at])
        checks, after_scans = _partition(checks, set(assigned_in(self._scans)))
        rest = (*checks, *self._scans, *after_scans, *guard.out[self._scan_at :])
        return (*first, *ahead, *later, *waiting, *defaults, *rest)

    # Sizes

    def _most_trips(self, loop: For) -> Poly | None:
        counted = self._values.induction.counted(self._canonical.shapes[loop.label])
        most = counted and self._values.bounds.upper(counted.count)
        return most and self._values.derived.positive_part(most)

    def _limit(self, loop: For) -> Poly | None:
        shape = self._canonical.shapes.get(loop.label)
        counted = shape and self._values.induction.counted(shape)
        most = counted and self._values.bounds.upper(counted.limits[0])
        return None if not most or breaks_out(loop.body) else most

    def _work(self, body: Body, split: Split) -> Poly:
        derived = self._values.derived

        def trips(loop: For) -> Poly | None:
            limit = self._limit(loop)
            return limit and derived.minimum(derived.positive_part(limit), Poly.of(_MOST_COUNTED_TRIPS))

        return self._model.counted.count * (cost(body, trips) + 1)

    def _check_worth(self, body: Body, inspection: Inspection, split: Split) -> None:
        count, work = self._model.counted.count.constant, self._work(body, split).constant
        sized_by_data = any(_has_open_size(stmt, self._limit) for stmt in statements(body))
        if (count is not None and count < 2) or (work is not None and work < LEAST_FIXED_WORK and not sized_by_data):
            raise Refuse(Reason.TOO_LITTLE_WORK, "it is too short to be worth a launch")
        leave = next((here.stmt for here in self._values.flow.occurrences if isinstance(here.stmt, Leave)), None)
        only_searches = not any(a.writes and a.kind is not Kind.PRIVATE for a in self._model.accesses)
        if leave and only_searches and 2 * fixed_cost(inspection.body) > fixed_cost(body):
            raise Refuse(leave.refusal.reason, leave.refusal.text, leave.refusal.loc)

    def _gate(self, body: Body) -> tuple[Body, Expr]:
        model, derived = self._model, self._values.derived
        limits = model.counted.limits
        own = limits[0] if len(limits) == 1 else model.counted.count
        sizes = [own, *nest_sizes(body, self._limit, lambda limit: derived.maximum(limit, ONE))]
        readable = [Load(cell.initial, cell.address) for cell in model.prepared.cells if cell.always_readable]
        return make_gate((*readable, *model.ahead), list(model.ports), sizes, self._names)


def _has_open_size(stmt: Stmt, limit_of: Callable[[For], Poly | None]) -> bool:
    if isinstance(stmt, Copy | Fill):
        return not isinstance(stmt.size, Const) or stmt.size.bits > LEAST_FIXED_WORK
    return isinstance(stmt, Loop) or (
        isinstance(stmt, For) and not isinstance(stmt.count, Const) and not limit_of(stmt)
    )


def _may_precede(write: Access, read: Access) -> bool:
    """Whether, within one iteration, the write may come before the read."""
    if write.here is None or read.here is None:
        return True
    return write.here.position < read.here.position or write.place.loops[1:2] == read.place.loops[1:2] != ()


def _partition(body: Sequence[Stmt], unready: set[Var]) -> tuple[Body, Body]:
    """The statements that can run before `unready` are assigned, and the others."""
    now: list[Stmt] = []
    later: list[Stmt] = []
    for stmt in body:
        waits = not unready.isdisjoint((*read_in((stmt,)), *assigned_in((stmt,))))
        unready = unready.union(assigned_in((stmt,))) if waits else unready
        (later if waits else now).append(stmt)
    return tuple(now), tuple(later)
