"""Prints the loops that run in lanes: full gangs, then single vectors, then single iterations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

from xcc.codegen.addresses import as_number, stride
from xcc.codegen.c_printer import Externals, bare
from xcc.codegen.clusters import Cluster, Piece, clusters_in
from xcc.codegen.lanes import Hint, Lanes
from xcc.codegen.memory_printer import GREATER, Anchors, MemoryPrinter
from xcc.codegen.refill import NEXT_ITERATION
from xcc.codegen.tidy import PREFETCH, prefetch
from xcc.ir.build import any_of, identity, op
from xcc.ir.nodes import TRUE, Assign, Body, Call, Const, Copy, Expr, Fill, For, If, Load, Stmt, Store, Type, Var
from xcc.ir.records import dataclass, replace

_ERRNO = """\
#ifdef __APPLE__
int *__error(void) __attribute__((const));
#define XCC_ERRNO (*__error())
#elif defined(_WIN32)
int *_errno(void) __attribute__((const));
#define XCC_ERRNO (*_errno())
#else
int *__errno_location(void) __attribute__((const));
#define XCC_ERRNO (*__errno_location())
#endif"""


@dataclass(frozen=True, slots=True)
class _Clustered:
    """The clusters of one list of statements, and what has been printed of them."""

    places: Mapping[Load, tuple[Cluster, Piece]]
    anchors: dict[Load, list[Anchors]]
    values: dict[Load, list[str]]  # for each part


class LanesPrinter(MemoryPrinter):
    """`plans` gives the lanes of some loops, and `hints` a pragma for others, by their labels."""

    def __init__(self, externals: Externals, plans: Mapping[int, Lanes], hints: Mapping[int, Hint]) -> None:
        super().__init__(externals)
        self._plans, self._hints = plans, hints
        self._has_next_gang = self._in_remainder = False
        self._taken_iterations = ""
        self._clustered = _Clustered({}, {}, {})
        self._errno = ("", "")  # the value that a gang will leave, and the last lane to have set it

    def body(self, body: Body) -> None:
        outer = self._clustered
        self._clustered = _Clustered(clusters_in(body, self.lanes) if self.prints_vectors else {}, {}, {})
        super().body(body)
        self._clustered = outer

    def counted_loop(self, loop: For) -> None:
        if self.prints_vectors:
            loop = replace(loop, body=(*map(prefetch, self.lanes.ahead_in(loop)), *loop.body))
        if loop.label in self._plans:
            self._lanes_loop(loop, self._plans[loop.label])
        elif loop.label in self._hints:
            self.plain_loop(loop, self._hints[loop.label].pragma)
        elif self.prints_vectors and loop.label in self.lanes.transposed:
            self._transposing_loop(loop, self.lanes.transposed[loop.label])
        else:
            as_printed = (self.prints_vectors or self._in_remainder) and not isinstance(loop.count, Const)
            self.plain_loop(loop, Hint.AS_PRINTED.pragma if as_printed else "")

    def call(self, call: Call, targets: Sequence[str], args: Sequence[str]) -> None:
        if call.name == PREFETCH:
            self.line(f"{PREFETCH}({args[0]}), {targets[0]} = 0;")
        elif call.name == NEXT_ITERATION:
            self._taken_iterations = self._taken_iterations or self.local("long", "taken", " = 0")
            self.line(f"{targets[0]} = {self._taken_iterations}++;")
        else:
            super().call(call, targets, args)

    def _start(self, loop: For) -> tuple[str, str]:
        """The names of the loop's index, set to zero, and of its count, which is not negative."""
        index, count = self.name(loop.index), self.local("long", "count")
        self.line(f"{count} = __builtin_elementwise_max({self.signed(loop.count)}, 0l);")
        self.line(f"{index} = 0;")
        return index, count

    @contextmanager
    def _in_steps(self, index: str, count: str, step: int) -> Iterator[None]:
        self.line(Hint.AS_PRINTED.pragma)
        with self.looping(f"for (; (long){index} < {count} - {step - 1}; {index} = (long){index} + {step})"):
            yield

    @contextmanager
    def _overlapping(self, index: str, count: str, step: int) -> Iterator[None]:
        """The last round ends with the last iteration, and so repeats some. It leaves only a count under `step`."""
        self.line(Hint.AS_PRINTED.pragma)
        with self.looping(f"for (; (long){index} < {count} && {count} >= {step}; {index} = (long){index} + {step})"):
            self.line(f"{index} = __builtin_elementwise_min((long){index}, {count} - {step});")
            yield

    def _lanes_loop(self, loop: For, lanes: Lanes) -> None:
        index, count = self._start(loop)
        self.line(f"{self.name(lanes.counters[1])} = 0;")
        is_exact = lanes.count is not None and lanes.count % (lanes.width * lanes.parts) == 0
        self._has_next_gang = lanes.count is None or lanes.count > lanes.width * lanes.parts
        for parts in (lanes.parts,) if is_exact or lanes.parts == 1 else (lanes.parts, 1):
            with self.gang(replace(lanes, parts=parts)):
                for var, code in lanes.sums.items():
                    self.statement(Assign(var, identity(code, var.type)))
                overlaps = parts == 1 and not is_exact and lanes.may_repeat and not lanes.is_outermost
                with (self._overlapping if overlaps else self._in_steps)(index, count, lanes.width * parts):
                    with self._ordered_errno():
                        self.body(lanes.gang.body)
                    self._in_order(lanes.in_order)
                self._combine_sums()
        if not is_exact:
            self._in_remainder = True
            with self._in_steps(index, count, 1):
                self.body(loop.body)
            self._in_remainder = False

    def _combine_sums(self) -> None:
        for var, code in self.lanes.sums.items():
            total = Var(f"{var.name}.total", var.type)
            self.line(f"{self.name(total)} = {self.name(var)};")
            for part in range(self.lanes.parts):
                with self._each_lane(part, None):
                    self.statement(Assign(total, op(code, total, var)))
            self.line(f"{self.name(var)} = {self.name(total)};")

    def _in_order(self, body: Body) -> None:
        """If no lane would change what the selections hold now, then none would in its turn either."""
        if not body:
            return
        wanted = any_of(stmt.condition if isinstance(stmt, If) else TRUE for stmt in body)
        with self.braces(f"if ({self._any(wanted)})"):
            for part in range(self.lanes.parts):
                with self._each_lane(part, None):
                    self.body(body)

    def _any(self, mask: Expr) -> str:
        if not self.varies(mask):
            return self.text(mask)
        union = " | ".join(self.vector(mask, part) for part in range(self.lanes.parts))
        return f"__builtin_reduce_or(({union}) < 0) != 0"

    def _most(self, value: Expr) -> str:
        vectors = [self.signed_vector(value, part) for part in range(self.lanes.parts)]
        return f"__builtin_reduce_max({reduce(GREATER.format, vectors)})"

    @contextmanager
    def _each_lane(self, part: int, mask: Expr | None) -> Iterator[str]:
        """The text inside is scalar, and runs for each active lane of `part` in turn."""
        lane = self.local("int", "lane")
        self.line("#pragma unroll")
        with self.looping(f"for ({lane} = 0; {lane} < {self.lanes.width}; {lane}++)"), self.one_lane(part, lane):
            if mask is not None:
                self.line(f"if (!{self.expr(mask)}) continue;")
            yield lane

    def statement(self, stmt: Stmt) -> None:
        if not self.prints_vectors:
            super().statement(stmt)
            return
        varying = self.lanes.gang.varying
        match stmt:
            case Assign(target, value) if target in varying:
                if isinstance(value, Var) and value in self.gathered:
                    self.gathered.add(target)
                for part in range(self.lanes.parts):
                    self.line(f"{self.vector_name(target, part)} = {bare(self.vector(value, part))};")
            case Assign(target, value) if self.varies(value):
                self.line(f"{self.name(target)} = {self._any(value) if value.type is Type.I1 else self._most(value)};")
            case If(mask, (effect,)) if self.varies(mask):
                self._effect(effect, mask)
            case Load(target) | Call((target, *_)) if target in varying:
                self._effect(stmt, None)
            case Store() | Copy() | Fill():
                self._effect(stmt, None)
            case _:
                super().statement(stmt)

    def _effect(self, stmt: Stmt, mask: Expr | None) -> None:
        if isinstance(stmt, Load) and stmt in self._clustered.places:
            self._clustered_load(stmt)
            return
        if isinstance(stmt, Load | Store):
            self.access(stmt, mask)
            return
        for part in range(self.lanes.parts):
            if isinstance(stmt, Call):
                self._call(stmt, mask, part)
            else:
                with self._each_lane(part, mask):
                    self.statement(stmt)

    def _clustered_load(self, load: Load) -> None:
        clustered, parts = self._clustered, range(self.lanes.parts)
        cluster, piece = clustered.places[load]
        if load == cluster.anchor:
            clustered.anchors[load] = self.start_cluster(cluster)
        if load not in clustered.values:
            columns = [self.load_piece(piece, cluster, anchors) for anchors in clustered.anchors[cluster.anchor]]
            clustered.values.update(zip(piece.loads, map(list, zip(*columns, strict=True)), strict=True))
        for part, value in zip(parts, clustered.values[load], strict=True):
            self.line(f"{self.vector_name(load.target, part)} = {value};")

    def _call(self, call: Call, mask: Expr | None, part: int) -> None:
        assert all(var.type is not Type.I1 for var in call.targets)
        for var in call.targets:
            self.line(f"{self.vector_name(var, part)} = 0;")
        with self._each_lane(part, mask) as lane:
            results = [f"{self.vector_name(var, part)}[{lane}]" for var in call.targets]
            self.call(call, results, [self.text(arg) for arg in call.args])
            if call.sets_errno and self.lanes.errno_by_lane:
                value, last = self._errno
                place = f"{part * self.lanes.width} + {lane}"
                with self.braces("if (__builtin_expect(XCC_ERRNO != 0, 0))"):
                    self.line(f"if ({place} >= {last}) {value} = XCC_ERRNO, {last} = {place};")
                    self.line("XCC_ERRNO = 0;")

    @contextmanager
    def _ordered_errno(self) -> Iterator[None]:
        """Leaves errno as the last call of the last lane that sets it does."""
        if not self.lanes.errno_by_lane:
            yield
            return
        self.externals.define(_ERRNO)
        value, last = self._errno = self.local("int", "error"), self.local("int", "failed_lane")
        self.line(f"{value} = XCC_ERRNO, {last} = 0, XCC_ERRNO = 0;")
        yield
        self.line(f"XCC_ERRNO = {value};")

    def _transposing_loop(self, loop: For, loads: tuple[Load, ...]) -> None:
        """Reads a block of steps for each lane, and then takes those steps one by one."""
        lanes, steps = self.lanes, max(map(self.block_steps, loads))
        index, count = self._start(loop)
        falling = [load for load in loads if (as_number(stride(load.address, (loop.index,), ())) or 0) < 0]
        rows = {
            load: self.start_rows(load, count, -steps if load in falling else steps, prefetches=self._has_next_gang)
            for load in loads
        }
        first = self.local("unsigned long", "first")
        with self._in_steps(index, count, steps):
            values = {}
            for load, part in ((load, part) for load in loads for part in range(lanes.parts)):
                self.note(load)
                starts = rows[load].starts[part * lanes.width :]
                blocks = range(0, steps, self.block_steps(load))
                values[load, part] = [
                    it for at in blocks for it in self.load_block(load, starts, at, falls=load in falling)
                ]
            self.line(f"{first} = {index};")
            for step in range(steps):
                self.line(f"{index} = (long){first} + {step};")
                for stmt in loop.body:
                    if isinstance(stmt, Load) and stmt in loads:
                        self.note(stmt)
                        for part in range(lanes.parts):
                            self.line(f"{self.vector_name(stmt.target, part)} = {values[stmt, part][step]};")
                    else:
                        self.body((stmt,))
            self.line(f"{index} = {first};")
            for line in (line for load in loads for line in rows[load].advance):
                self.line(line)
        with self._in_steps(index, count, 1):
            self.body(loop.body)
