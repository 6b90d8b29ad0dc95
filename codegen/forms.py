"""Chooses the forms of kernel that a loop gets. The runtime times them against each other.

Beside the plain loop there are three candidates: lanes across the launch loop, lanes across
inner loops, and register tiles. Each is first a scalar program in which some loops are marked
for lanes. The cheapest are then fitted to each instruction set.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping

from xcc.codegen.addresses import Factors, mentions, stride
from xcc.codegen.aliasing import Aliasing, writes
from xcc.codegen.blocking import ROWS_TO_REPAY_PACKING, blocked
from xcc.codegen.caching import cache_conditional_loads
from xcc.codegen.clusters import has_clusters
from xcc.codegen.cost import lanes_cost, scalar_cost, suits_clang
from xcc.codegen.effort import LARGE_BODY, Effort, depth_of
from xcc.codegen.folds import Carried
from xcc.codegen.forwarding import forward_recurrences
from xcc.codegen.interchange import (
    collapse_short_loops,
    dealt_in_runs,
    distributed,
    may_reorder,
    sink_accumulating_loops,
    swapped,
)
from xcc.codegen.isa import Isa
from xcc.codegen.lanes import STREAMS, TYPICAL_COUNT, Demand, Hint, Lanes, inline_square_roots, plan_lanes, trips
from xcc.codegen.liveness import Liveness
from xcc.codegen.masking import mask_divergence
from xcc.codegen.packing import PACKED, pack_reused_loads
from xcc.codegen.private import dissolve_private_arrays, split_bulk_accesses, spread_over_lanes
from xcc.codegen.products import product_of
from xcc.codegen.promise import clang_may_vectorise
from xcc.codegen.promote import promote_invariants
from xcc.codegen.refill import refilled
from xcc.codegen.selects import branches_to_selects
from xcc.codegen.strips import STRIP, in_strips
from xcc.codegen.sums import sums_of
from xcc.codegen.tidy import size_of, tidy
from xcc.codegen.unroll import unroll_and_jam, unroll_short_loops
from xcc.ir.build import Names, all_of, i64
from xcc.ir.nodes import TRUE, Alloc, Assign, Body, Const, Expr, For, Load, Loop, Stmt, Type, Var
from xcc.ir.records import dataclass, field, replace
from xcc.ir.walk import assigned_in, bodies, rewrite, statements, substitute_in

_PLAIN = "plain loop"

_LARGEST_TILE = 3000  # statements and operations; beyond them, only the plain loop
_LARGEST_IN_LANES = 1200  # likewise, for all the loops of one form that run in lanes
_LARGEST_JAMMED = 80
_LIGHT_BODY = 80

_LEAST_GAIN = 1.25  # over scalar code
_CLEAR_GAIN = 2.5  # which clang's own vectoriser is unlikely to better
_SURE_GAIN = 16.0  # which lanes alone cannot match
_CLOSE_SECOND = 1.3
_UNROLLED_IN_LANES = 16
_UNROLLED_AROUND_LANES = 7  # a longer loop may fill a vector itself
_TILE_ROWS = 6
_GAIN_IN_NARROW_LANES = 8.0
_GAIN_OF_PRODUCTS = 32.0
_ROWS_TO_REPAY_JAMMING = 96
_WIDEST_GANG = 64
_ROWS_FOR_STREAMS = 6 * STREAMS
_ITERATIONS_TO_REFILL = 256  # at the end of a tile, lanes run dry


@dataclass(frozen=True, slots=True)
class Kernel:
    """`body` runs a whole tile. Unless `usable` holds, which reads variables of `setup`, the plain loop runs."""

    form: int
    isas: tuple[Isa, ...]
    description: str
    body: Body
    lanes: Mapping[int, Lanes] = field(default_factory=dict)
    usable: Expr = TRUE
    needs_apart: bool = False
    granule: int = 1
    hints: Mapping[int, Hint] = field(default_factory=dict)  # for some loops that have no lanes
    is_cold: bool = False  # to be optimised for size, which takes clang half the time


@dataclass(frozen=True, slots=True)
class Tile:
    """`body` holds the launch loop, which has `label`, among the statements of its folds."""

    body: Body
    tidied: Body
    label: int
    carried: Carried
    shared: Collection[Var]  # the inputs, and the variables of `setup`
    factors: Factors  # of those variables
    extents: Mapping[Expr, int]  # the sizes of the objects that some inputs point at
    is_blocked: bool = False  # it runs blocks of a rescheduled nest, where scalar code for the odd ones hides any gain

    @property
    def launch(self) -> For:
        return _loop(self.tidied, self.label)


@dataclass(frozen=True, slots=True)
class _Candidate:
    body: Body
    marked: tuple[int, ...]
    cost: float
    needs_apart: bool
    description: str
    granule: int = 1


@dataclass(frozen=True, slots=True)
class _Planned:
    body: Body
    lanes: Mapping[int, Lanes]
    sizes: Mapping[int, Var]  # for each loop, the variable that stands for the number of its lanes
    usable: Expr


def choose_kernels(tile: Tile, isas: tuple[Isa, ...], effort: Effort, names: Names) -> list[Kernel]:
    """The plain loop first. The `Alloc`s in each kernel are still to be placed.

    Each kernel takes time to compile, so an instruction set gets none that another form makes needless.
    """
    chooser = _Chooser(tile, next((isa for isa in isas if isa.vector_bytes == 32), isas[0]), names)
    chosen, gain = chooser.candidates() if effort.builds_forms and size_of(tile.body) <= _LARGEST_TILE else ([], 1.0)
    if effort is Effort.FULL_IF_CLEAR and (gain >= _CLEAR_GAIN or not chosen):
        effort = Effort.FULL if chosen else Effort.ONE_FORM
    if effort is not Effort.FULL:
        chosen = chosen[:1]
    if effort not in (Effort.FULL, Effort.FULL_IF_CLEAR):
        isas = isas[: 1 + (isas[0].vector_bytes == 16 and not effort.is_for_threads_alone)]
    if gain >= _CLEAR_GAIN:
        kernels = [_spare_kernel(tile, isas[0])]
    else:
        kernels = _plain_kernels(tile, isas[:1] if chosen and effort is not Effort.FULL else isas, effort)
    wide = tuple(isa for isa in isas if isa.vector_bytes > 16) or isas
    if chosen and chooser.size_in_lanes(chosen[0]) > LARGE_BODY:
        chosen, wide = chosen[:1], wide[:1]
    elif chosen and chooser.is_light(chosen[0]):
        wide = wide[:1]
    for form, candidate in enumerate(reversed(chosen), 1):
        kernels += chooser.kernels(candidate, form, wide if candidate is chosen[0] else wide[:1])
    return kernels


def _spare_kernel(tile: Tile, isa: Isa) -> Kernel:
    """The plain loop for where a better kernel cannot run, or would hardly be launched."""
    hints = dict.fromkeys(_open_loops(tile.body), Hint.AS_PRINTED)
    return Kernel(0, (isa,), _PLAIN, tile.body, hints=hints, is_cold=True)


def _plain_kernels(tile: Tile, isas: tuple[Isa, ...], effort: Effort) -> list[Kernel]:
    loops = {stmt.label: stmt for stmt in statements(tile.tidied) if isinstance(stmt, For)}
    vectorisable = {label for label, loop in loops.items() if clang_may_vectorise(loop)}
    if effort is Effort.LEAST and vectorisable.isdisjoint(_open_loops(tile.body)):
        return [_spare_kernel(tile, isas[0])]
    is_light = depth_of(tile.body) == 1 and size_of(tile.body) < _LIGHT_BODY
    hints: dict[int, Hint] = {}
    for label in _open_loops(tile.body):
        if effort is not Effort.FULL or is_light:
            hints[label] = Hint.NOT_UNROLLED if label in vectorisable else Hint.AS_PRINTED
        elif label not in vectorisable:
            hints[label] = Hint.NOT_VECTORISED
    wide = tuple(isa for isa in isas if isa.vector_bytes > 16 and vectorisable)[: 1 if is_light else None]
    best = Kernel(0, wide or isas[:1], _PLAIN, tile.body, hints=hints)
    return [best] if isas[0] in best.isas else [_spare_kernel(tile, isas[0]), best]


def _open_loops(body: Body) -> list[int]:
    """The labels of those that are too long for clang to unroll wholly, which is often its best move."""
    loops = (stmt for stmt in statements(body) if isinstance(stmt, For))
    return [loop.label for loop in loops if not isinstance(loop.count, Const) or loop.count.signed > TYPICAL_COUNT]


def _loop(body: Body, label: int) -> For:
    return next(stmt for stmt in statements(body) if isinstance(stmt, For) and stmt.label == label)


def _retidied(tidied: Body, changed: Body) -> Body:
    return tidied if changed == tidied else tidy(changed)


def _with_loop(body: Body, label: int, replacement: Body) -> Body:
    return rewrite(body, lambda stmt: replacement if isinstance(stmt, For) and stmt.label == label else (stmt,))


def _places(body: Body, labels: Collection[int]) -> str:
    lines = {_loop(body, label).loc.line for label in labels}
    return f"the loop{'s' * (len(lines) > 1)} at {_lines(lines)}"


def _lines(numbers: Collection[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"


class _Chooser:
    """Costs are judged for the `typical` instruction set."""

    def __init__(self, tile: Tile, typical: Isa, names: Names) -> None:
        self._tile, self._typical, self._names = tile, typical, names
        self._lane = names.var("lane", Type.I64)
        self._plans: dict[For, Lanes | None] = {}
        # The counts that stand for the size of a gang, each with what must be put right in its loop's plan.
        self._gangs: dict[Expr, Callable[[Lanes], Lanes]] = {}

    def candidates(self) -> tuple[list[_Candidate], float]:
        """The best first, and its gain over scalar code."""
        names = self._names
        body = self._tile.tidied
        body = _retidied(body, inline_square_roots(body, names))
        body = _retidied(body, branches_to_selects(body, self._tile.carried.selections, names))
        body = _retidied(body, collapse_short_loops(split_bulk_accesses(body, self._tile.factors, names), names))
        narrow = self._flattened(body, _UNROLLED_AROUND_LANES)
        scalar = scalar_cost(self._promoted(narrow, Aliasing()), {})
        inner = self._products(narrow) or self._register_tiles(narrow) or self._across_inner_loops(narrow)
        is_settled = inner and inner.cost * (_CLEAR_GAIN if size_of(body) > LARGE_BODY else _SURE_GAIN) < scalar
        launch = None if is_settled else self._across_launch(body)
        found = [
            inner,
            launch and (self._in_streams(launch) or self._in_strips(launch) or self._refilled(launch)),
            launch,
        ]
        most = float("inf") if self._tile.is_blocked else scalar / _LEAST_GAIN
        ranked = sorted((c for c in found if c and c.cost < most), key=lambda c: c.cost)
        chosen = [candidate for candidate in ranked if candidate.cost <= ranked[0].cost * _CLOSE_SECOND][:2]
        return chosen, scalar / max(chosen[0].cost, 1.0) if chosen else 1.0

    def _flattened(self, body: Body, longest: int) -> Body:
        """Unrolling may make a count constant, and a private array may then become variables."""
        for _ in range(3):
            if (unrolled := unroll_short_loops(body, longest, self._names)) == body:
                break
            body = tidy(unrolled)
        if not any(isinstance(stmt, Alloc) for stmt in statements(body)):
            return body
        body = tidy(dissolve_private_arrays(body, self._names))
        return tidy(branches_to_selects(body, self._tile.carried.selections, self._names))

    def _promoted(self, body: Body, aliasing: Aliasing, label: int | None = None) -> Body:
        loop = _loop(body, self._tile.label if label is None else label)
        inner = promote_invariants(forward_recurrences(loop.body, aliasing, self._names), aliasing, self._names)
        return body if inner == loop.body else tidy(_with_loop(body, loop.label, (replace(loop, body=inner),)))

    def _packed(self, body: Body, label: int, aliasing: Aliasing) -> Body:
        """Makes the loads that lanes across one loop would repeat cheaper."""
        loop, names = _loop(body, label), self._names
        if not any(isinstance(stmt, For | Loop) for stmt in statements(loop.body)):
            return body
        gang = mask_divergence(loop.body, (loop.index,), names)
        if gang is None:
            return body
        packed = pack_reused_loads(loop, gang.varying, self._tile.shared, aliasing, names)
        cached = cache_conditional_loads(packed, gang.varying, aliasing, names)
        return _with_loop(body, label, (replace(loop, body=cached),))

    def _planned(self, body: Body, labels: Collection[int]) -> _Planned | None:
        """Gives the lanes of each loop storage of their own, and plans them."""
        counts = {label: _loop(body, label).count for label in labels}
        sizes = {
            label: count if isinstance(count, Var) and count in self._gangs else self._names.var("lanes", Type.I64)
            for label, count in counts.items()
        }
        fits: list[Expr] = []
        for label, size in sizes.items():
            loop = _loop(body, label)
            storage = spread_over_lanes(loop.body, self._lane, size, self._tile.factors, self._names)
            if storage.allocations:
                body = tidy(_with_loop(body, label, (*storage.allocations, replace(loop, body=storage.body))))
                fits += storage.fits
        plans: dict[int, Lanes] = {}
        live = Liveness(body)
        for label in labels:
            loop = _loop(body, label)
            carried = Carried(sums_of(loop), ()) if loop.disjoint else self._tile.carried
            # One iteration alone may write an element that has since become a variable.
            kept = live.between_iterations[label].intersection(assigned_in(loop.body))
            if not kept <= {*carried.sums, *carried.selections}:
                return None
            if loop not in self._plans:
                self._plans[loop] = plan_lanes(loop, self._lane, carried, self._tile.extents, self._names)
            if (lanes := self._plans[loop]) is None:
                return None
            correct = self._gangs.get(loop.count)
            plans[label] = replace(correct(lanes), is_one_gang=True) if correct else lanes
        return _Planned(body, plans, sizes, all_of(fits))

    def _cost_in_lanes(self, body: Body, label: int) -> float | None:
        loop = _loop(body, label)
        if size_of(loop.body) > _LARGEST_IN_LANES:
            return None
        if suits_clang(loop):
            return scalar_cost((loop,), {}) / _GAIN_IN_NARROW_LANES
        planned = self._planned(body, (label,))
        return None if planned is None else trips(loop) * lanes_cost(planned.lanes[label].fitted(self._typical))

    def _across_launch(self, body: Body) -> _Candidate | None:
        label, aliasing = self._tile.label, Aliasing()
        if not _loop(body, label).independent:
            return None
        body = self._packed(self._promoted(self._flattened(body, _UNROLLED_IN_LANES), aliasing), label, aliasing)
        cost = self._cost_in_lanes(body, label)
        return (
            None if cost is None else _Candidate(body, (label,), cost, aliasing.needs_apart, "SIMD across iterations")
        )

    def _in_streams(self, launch: _Candidate) -> _Candidate | None:
        """Where each iteration only reads a row of its own, gives each lane a run of consecutive rows."""
        loop = _loop(launch.body, self._tile.label)
        if self._tile.carried.selections or _writes_in_loops(loop.body) or not may_reorder(loop.body):
            return None
        if (lanes := self._plans.get(loop)) is None:
            return None
        loads = [load for loads in lanes.transposed.values() for load in loads]
        if not loads or not all(stride(load.address, lanes.counters, lanes.gang.varying) for load in loads):
            return None
        loops, label = dealt_in_runs(loop, STREAMS, self._names)
        body = tidy(_with_loop(launch.body, loop.label, loops))
        description = "SIMD across distant iterations"
        return replace(
            launch, body=body, marked=(label,), needs_apart=True, description=description, granule=_ROWS_FOR_STREAMS
        )

    def _refilled(self, launch: _Candidate) -> _Candidate | None:
        loop = _loop(launch.body, self._tile.label)
        lanes = self._plans.get(loop)
        if lanes is None or self._tile.carried.selections:
            return None
        if (shared := refilled(loop, lanes.gang.uneven, self._names)) is None:
            return None
        # The scheduler's own loops say nothing about the work.
        self._gangs[shared.count] = lambda own: replace(own, mask_type=lanes.mask_type, demand=lanes.demand)
        body, description = _with_loop(launch.body, loop.label, (shared,)), "SIMD across iterations, refilling lanes"
        return replace(launch, body=body, description=description, granule=_ITERATIONS_TO_REFILL)

    def _in_strips(self, launch: _Candidate) -> _Candidate | None:
        loop, carried = _loop(launch.body, self._tile.label), self._tile.carried
        if carried.sums or carried.selections or (strips := in_strips(loop, self._names)) is None:
            return None
        body, description = (
            tidy(_with_loop(launch.body, loop.label, strips[0])),
            "SIMD across wide strips of iterations",
        )
        # Threads that write strips of one row prefetch each other's lines, so then this form has to prove itself.
        cost = launch.cost * (_CLOSE_SECOND if _writes_in_loops(loop.body) else 1)
        return _Candidate(body, tuple(strips[1]), cost, True, description, STRIP)

    def _best_loops(self, whole: Body, body: Body, aliasing: Aliasing) -> dict[int, float]:
        """The independent loops of `body` that gain most from lanes, none inside another, with their costs."""
        best: dict[int, float] = {}
        for stmt in body:
            inner: dict[int, float] = {}
            for branch in bodies(stmt):
                inner |= self._best_loops(whole, branch, aliasing)
            if isinstance(stmt, For) and (stmt.independent or stmt.disjoint) and stmt.count not in self._gangs:
                cost = self._cost_in_lanes(self._packed(whole, stmt.label, aliasing), stmt.label)
                if cost is not None and cost * (1 if inner else _LEAST_GAIN) < scalar_cost((stmt,), inner):
                    inner = {stmt.label: cost}
            best |= inner
        return best

    def _marked(self, body: Body, costs: Mapping[int, float], description: str, granule: int = 1) -> _Candidate | None:
        if not costs or sum(size_of(_loop(body, label).body) for label in costs) > _LARGEST_IN_LANES:
            return None
        return _Candidate(body, tuple(costs), scalar_cost(body, costs), True, description, granule)

    def _across_inner_loops(self, body: Body) -> _Candidate | None:
        aliasing = Aliasing()
        body = self._promoted(sink_accumulating_loops(body, aliasing), aliasing)
        costs = self._best_loops(body, _loop(body, self._tile.label).body, aliasing)
        for label in costs:
            body = self._packed(body, label, aliasing)
        return self._marked(body, costs, f"SIMD across {_places(body, costs)}") if costs else None

    def _products(self, body: Body) -> _Candidate | None:
        """Blocks and packs each nest that is shaped like a matrix product. Other loops get lanes of their own."""
        names, aliasing, carried = self._names, Aliasing(), self._tile.carried
        if depth_of(body) < 3:
            return None
        body = sink_accumulating_loops(body, aliasing)
        launch = _loop(body, self._tile.label)
        if launch.independent and not carried.sums and not carried.selections:
            body = tidy(_with_loop(body, launch.label, tuple(distributed(launch, aliasing, names) or (launch,))))
        costs: dict[int, float] = {}
        lanes: list[int] = []
        lines: set[int] = set()

        def visit(stmt: Stmt) -> Body:
            if not isinstance(stmt, For) or (product := product_of(stmt, names)) is None:
                return (stmt,)
            nest = blocked(product, names)
            self._gangs[nest.gang] = lambda lanes: replace(lanes, demand=Demand.of_tile())
            lanes.append(nest.label)
            lines.add(stmt.loc.line)
            costs.update({loop.label: 0.0 for loop in nest.code.otherwise if isinstance(loop, For)})
            costs[stmt.label] = scalar_cost((stmt,), {}) / _GAIN_OF_PRODUCTS
            return (nest.code,)

        body = rewrite(body, visit)
        if not lanes:
            return None
        for piece in [stmt for stmt in body if isinstance(stmt, For)]:
            body = self._promoted(body, aliasing, piece.label)
            others = self._best_loops(body, _loop(body, piece.label).body, aliasing)
            costs, lanes = costs | others, [*lanes, *others]
        description = f"register tiles in packed cache blocks, for the product at {_lines(lines)}"
        granule = ROWS_TO_REPAY_PACKING if launch.loc.line in lines and launch.independent else 1
        return _Candidate(body, tuple(lanes), scalar_cost(body, costs), True, description, granule)

    def _register_tiles(self, body: Body) -> _Candidate | None:
        """Lanes across an inner loop, which goes outermost; within each gang, several launch iterations in step."""
        names, aliasing, carried = self._names, Aliasing(), self._tile.carried
        body = sink_accumulating_loops(body, aliasing)
        launch = _loop(body, self._tile.label)
        if not launch.independent or carried.sums or carried.selections:
            return None
        pieces = distributed(launch, aliasing, names) or []
        body = tidy(_with_loop(body, launch.label, tuple(pieces)))
        costs: dict[int, float] = {}
        tiled: list[int] = []
        for piece in pieces:
            tiles = self._tiled(body, _loop(body, piece.label), aliasing)
            if tiles and (cost := self._cost_in_lanes(*tiles)) is not None:
                body, label = tiles
                costs[label] = cost / (_TILE_ROWS + 1)  # the jammed loop and the remainder were each counted in full
                tiled.append(label)
            else:
                body = self._promoted(body, aliasing, piece.label)
                costs |= self._best_loops(body, _loop(body, piece.label).body, aliasing)
        if not tiled:
            return None
        description = f"register tiles of {_TILE_ROWS} iterations by SIMD across {_places(body, tiled)}"
        return self._marked(body, costs, description, _ROWS_TO_REPAY_JAMMING)

    def _tiled(self, body: Body, rows: For, aliasing: Aliasing) -> tuple[Body, int] | None:
        columns = swapped(rows, aliasing)
        if columns is None or size_of(columns.body) > _LARGEST_JAMMED or not _rows_share_loads(rows):
            return None
        body = self._promoted(_with_loop(body, rows.label, (columns,)), aliasing, rows.label)
        body = self._packed(body, columns.label, aliasing)
        jammed = unroll_and_jam(_loop(body, rows.label), _TILE_ROWS, self._names)
        return None if jammed is None else (tidy(_with_loop(body, rows.label, jammed)), columns.label)

    def size_in_lanes(self, candidate: _Candidate) -> int:
        loops = (_loop(candidate.body, label) for label in candidate.marked)
        return sum(size_of(loop.body) for loop in loops if loop.count not in self._gangs)

    def is_light(self, candidate: _Candidate) -> bool:
        """Whether its lanes do so little for each byte that wider vectors would only wait for memory."""
        has_loops = any(depth_of(_loop(candidate.body, label).body) for label in candidate.marked)
        return not has_loops and self.size_in_lanes(candidate) < _LIGHT_BODY

    def kernels(self, candidate: _Candidate, form: int, isas: tuple[Isa, ...]) -> Iterator[Kernel]:
        narrow = frozenset(label for label in candidate.marked if suits_clang(_loop(candidate.body, label)))
        planned = self._planned(candidate.body, [label for label in candidate.marked if label not in narrow])
        if planned is None:
            return
        description = candidate.description + ", in narrow lanes" * bool(narrow)
        if any(isinstance(stmt, Load) and stmt.site.text == PACKED for stmt in statements(planned.body)):
            description += ", from packed copies"
        elif any(lanes.transposed for lanes in planned.lanes.values()):
            description += ", with loads transposed"
        elif any(has_clusters(lanes.fitted(self._typical)) for lanes in planned.lanes.values()):
            description += ", with clustered loads"
        needs_apart = candidate.needs_apart or any(lanes.needs_apart for lanes in planned.lanes.values())
        for isa in isas:
            plans = {at: lanes.fitted(isa, repeats=at != self._tile.label) for at, lanes in planned.lanes.items()}
            if isa is not isas[0] and all(
                lanes.width * lanes.mask_type.size < isa.vector_bytes for lanes in plans.values()
            ):
                continue  # a narrower instruction set has the same kernel
            sizes = {planned.sizes[label]: i64(lanes.width * lanes.parts) for label, lanes in plans.items()}
            body = (*map(Assign, sizes, sizes.values()), *substitute_in(planned.body, sizes))
            launch = plans.get(self._tile.label)
            granule = max(launch.width * launch.parts if launch else 1, candidate.granule)
            granule = _WIDEST_GANG if self._tile.label in narrow else granule
            hints = dict.fromkeys(narrow, Hint.INDEPENDENT)
            yield Kernel(form, (isa,), description, body, plans, planned.usable, needs_apart, granule, hints)


def _writes_in_loops(body: Body) -> bool:
    return any(writes(stmt.body) for stmt in statements(body) if isinstance(stmt, For))


def _rows_share_loads(rows: For) -> bool:
    """Whether a third loop, inside the two, reads something that depends on the column and not on the row."""
    columns = rows.body[-1]
    assert isinstance(columns, For)
    by_row = {rows.index, *assigned_in(rows.body[:-1])}
    return any(
        isinstance(load, Load) and mentions(load.address, (columns.index,)) and not mentions(load.address, by_row)
        for depth in statements(columns.body)
        if isinstance(depth, For)
        for load in depth.body
    )
