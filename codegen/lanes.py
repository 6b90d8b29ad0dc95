"""Decides how the iterations of one independent loop are dealt to SIMD lanes.

A *gang* of consecutive iterations runs together. It is `parts` vectors of `width` lanes:
the width fills a register with the loop's commonest type, and several parts keep the CPU busy
while one waits for the result of an addition.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from math import ceil

from xcc.codegen.addresses import LINE_BYTES, as_number, distance, is_far, mentions, polynomial, split, stride
from xcc.codegen.aliasing import Aliasing, is_private, type_of, writes
from xcc.codegen.copies import coalesce_copies
from xcc.codegen.exits import copy_results_at_exits
from xcc.codegen.folds import Carried
from xcc.codegen.isa import Isa
from xcc.codegen.liveness import carried_by
from xcc.codegen.masking import Gang, mask_divergence, varying_in
from xcc.codegen.ramps import conditional_stride
from xcc.codegen.tidy import may_fault, size_of, without_promises
from xcc.codegen.webs import split_webs
from xcc.ir.build import Names, i64, offset, op, real
from xcc.ir.nodes import (
    FALSE,
    Assign,
    Body,
    Call,
    Const,
    Copy,
    Expr,
    For,
    If,
    Load,
    Loop,
    Op,
    Opcode,
    Stmt,
    Store,
    Table,
    Type,
    Var,
)
from xcc.ir.records import dataclass, field, replace
from xcc.ir.walk import assigned_in, bodies, breaks_out, read_in, rewrite, statements, subexpressions, substitute

TYPICAL_COUNT = 64  # of a loop whose count is not known
STREAMS = 8  # of memory that a core follows at once, and ways of its first cache
_SQUARE_ROOTS = ("sqrt", "sqrtf")
_MOST_PARTS = 4
_MANY_GATHERS = 6
_ROWS_AHEAD = 12
_WIDEST_SPACING = 4
_FEWEST_ENTRIES = 8  # narrower vectors have no shuffle by a variable in every instruction set
_TINY_BODY = 80  # statements and operations, beside which the loop's own counting shows
_CODE_BUDGET = 2400  # statements and operations for one loop, counting each part
_OPERATIONS_PER_CYCLE = 3.5
_FLOAT_CYCLES = 4
_SLOW_CYCLES = {Opcode.FDIV: 14, Opcode.SQRT: 20, Opcode.MUL: 4, Opcode.SELECT: 1}
_EXIT_REGISTERS = 3  # that each part keeps across the test for lanes that leave
_SPARE_REGISTERS = 4  # for operands and temporaries


class Hint(Enum):
    """What clang is told of a loop. Each copy that it makes of one takes time to compile."""

    AS_PRINTED = "unroll(disable) vectorize(disable) interleave(disable)"
    NOT_UNROLLED = "unroll(disable)"
    NOT_VECTORISED = "vectorize(disable) interleave(disable)"
    INDEPENDENT = "vectorize(assume_safety) unroll(disable)"

    @property
    def pragma(self) -> str:
        return f"#pragma clang loop {self.value}"


@dataclass(frozen=True, slots=True)
class Demand:
    """What each part of a gang takes."""

    code: int
    registers: int  # that its busiest inner loop carries from one iteration to the next
    chains: int  # how many of that loop's iterations fit into the time that each waits for the last
    has_exits: bool  # lanes leave that loop at different times
    streams: bool  # that loop reads memory at a different place for each lane
    gathers: bool = False  # it does so many times, at places that follow from data

    @staticmethod
    def of_tile() -> Demand:
        """A register tile, whose parts each take a share of the registers that fits twice into sixteen."""
        return Demand(1, 6, 1, has_exits=False, streams=False)


@dataclass(frozen=True, slots=True)
class Lanes:
    """The last four fields are set for an instruction set by `fitted`."""

    mask_type: Type  # the integer type of a mask's elements, as large as the commonest type
    counters: tuple[Var, Var]  # the loop's index, and a variable that is the lane's number
    count: int | None  # if it is a constant
    gang: Gang
    sums: Mapping[Var, Opcode]
    in_order: Body  # follows `gang.body`, for one lane after another
    transposed: Mapping[int, tuple[Load, ...]]  # by the label of an inner loop, along which they are contiguous
    errno_by_lane: bool  # the order of the calls is not the program's, so errno needs sorting out
    needs_apart: bool
    demand: Demand
    extents: Mapping[Expr, int]  # the sizes of the objects that some inputs point at
    _strides: dict[Expr, int | None] = field(default_factory=dict, compare=False)
    is_one_gang: bool = False  # the loop's count is the size of the gang, whatever that will be
    width: int = 1
    parts: int = 1
    is_outermost: bool = False  # its gangs come to each row of an array only once
    masks_memory: bool = False  # the instruction set has masked loads and stores

    def stride(self, address: Expr) -> int | None:
        """Bytes from one lane to the next, if that is a constant."""
        if address not in self._strides:
            self._strides[address] = as_number(stride(address, self.counters, self.gang.varying))
        return self._strides[address]

    def spacing(self, load: Load) -> int | None:
        """Elements from one lane to the next, if so few that it pays to read those between too."""
        step, size = self.stride(load.address) or 0, load.target.type.size
        return step // size if step % size == 0 and 2 <= step // size <= min(_WIDEST_SPACING, self.width) else None

    def consecutive_if(self, access: Load | Store) -> list[Expr] | None:
        """Conditions under which the lanes' elements are consecutive, if they hold at both ends of the gang."""
        step, conditions = conditional_stride(access.address, self.counters, self.gang.varying)
        return conditions if step == type_of(access).size else None

    def lookup(self, load: Load) -> tuple[Expr, list[Expr]] | None:
        """For a table that fits one vector: the subscript, and the address of each entry."""
        root, rest = split(load.address)
        terms = dict(polynomial(rest))
        first = terms.pop(frozenset(), 0)
        if len(terms) != 1 or load.target.type.size != 4 or self.width < _FEWEST_ENTRIES:
            return None
        ((monomial, pitch),) = terms.items()
        match list(monomial):
            case [(Op(Opcode.SEXT | Opcode.ZEXT, _, (Op(Opcode.AND, Type.I32, (_, Const(_, last))) as subscript,)), 1)]:
                extent = len(root.data) if isinstance(root, Table) else self.extents.get(root, 0)
                if last < self.width and pitch > 0 <= first and first + pitch * last + 4 <= extent:
                    return subscript, [offset(root, first + pitch * min(at, last)) for at in range(self.width)]
        return None

    def is_own(self, access: Load | Store) -> bool:
        """Whether it is to one element of an interleaved private array, of which even an inactive lane has a copy."""
        index, lane = self.counters
        is_by_lane = mentions(access.address, (lane,)) and not mentions(access.address, (index,))
        return is_private(access) and is_by_lane and self.stride(access.address) == type_of(access).size

    def ahead_in(self, loop: For) -> list[Expr]:
        """What to prefetch, as addresses in the first lane, where an inner loop walks down the gang's columns."""
        if not self.is_outermost or trips(loop) < TYPICAL_COUNT:
            return []
        changing, found = assigned_in((loop,)), list[Expr]()
        for access in loop.body:
            if not isinstance(access, Load | Store) or self.stride(access.address) != (size := type_of(access).size):
                continue
            down = stride(access.address, (loop.index,), changing)
            if not is_far(down) or is_private(access) or may_fault(access.address):
                continue
            later = substitute(access.address, {loop.index: op(Opcode.ADD, loop.index, i64(_ROWS_AHEAD))})
            span = size * self.width * self.parts
            for at in (*range(0, span, LINE_BYTES), span - 1):
                place = offset(without_promises(later), at)
                if all(abs(gap) >= LINE_BYTES // 2 for other in found if (gap := distance(place, other)) is not None):
                    found.append(place)
        return found

    @property
    def may_repeat(self) -> bool:
        """Whether an iteration that runs twice does no harm, given that the launch finds its data apart."""
        listed, written = list(statements(self.gang.body)), writes(self.gang.body)
        if self.sums or self.in_order or any(isinstance(stmt, Copy | Call) for stmt in listed):
            return False
        shared = (stmt for stmt in listed if isinstance(stmt, Load) and not mentions(stmt.address, self.counters[1:]))
        return all(Aliasing().apart(load, written) for load in shared)

    def is_regular(self, address: Expr) -> bool:
        """Whether the lanes are equally far apart."""
        return stride(address, self.counters, self.gang.varying) is not None

    def fitted(self, isa: Isa, *, repeats: bool = False) -> Lanes:
        """With as many parts as leave the values of the busiest inner loop in registers.

        A loop that `repeats` within its tile is likely to be hot enough to repay some unrolling.
        """
        width, demand = isa.vector_bytes // self.mask_type.size, self.demand
        parts = 2 if repeats and demand.code <= _TINY_BODY else 1
        if demand.registers:
            parts = (isa.registers - _SPARE_REGISTERS) // (demand.registers + demand.has_exits * _EXIT_REGISTERS)
            parts = max(parts, demand.chains)  # a spill costs less than a stall
        if demand.gathers:  # which fill the general registers
            parts = min(parts, 2)
        if demand.streams:  # each lane takes a general register and a way of the cache
            parts = max(STREAMS // width, 1 if isa.vector_bytes == 64 else 2)
        parts = max(1, min(parts, _MOST_PARTS, _CODE_BUDGET // demand.code))
        if self.count is not None:
            width = min(width, 1 << (self.count.bit_length() - 1))
            parts = min(parts, self.count // width)
        count = width * parts if self.is_one_gang else self.count
        return replace(
            self, count=count, width=width, parts=parts, masks_memory=isa.vector_bytes > 16, is_outermost=not repeats
        )


def plan_lanes(loop: For, lane: Var, carried: Carried, extents: Mapping[Expr, int], names: Names) -> Lanes | None:
    """Expects a tidy body with no `Alloc`. None if lanes cannot run it."""
    assigned = assigned_in(loop.body)
    sums = {var: code for var, code in carried.sums.items() if var in assigned}
    first = next((at for at, s in enumerate(loop.body) if set(assigned_in((s,))) & set(carried.selections)), None)
    body, in_order = (loop.body, ()) if first is None else (loop.body[:first], loop.body[first:])
    by_lane = _errno_needs_order(body)
    if not by_lane:
        body = _with_domain_errors_last(body, names)
    counters = (loop.index, lane)
    read_after = (*read_in(in_order), *sums)
    body = coalesce_copies(body, varying_in(body, (*counters, *sums)), read_after)
    body = split_webs(copy_results_at_exits(body, read_after, names), read_after, names)
    gang = mask_divergence(body, (*counters, *sums), names, read_after, errno_by_lane=by_lane)
    if gang is None:
        return None

    mask_type, aliasing = _mask_type(gang), Aliasing()
    count = loop.count.signed if isinstance(loop.count, Const) else None
    if count is not None and count * mask_type.size < 16:
        return None
    transposed = {
        stmt.label: loads
        for stmt in statements(gang.body)
        if isinstance(stmt, For) and (loads := _loads_to_transpose(stmt, counters, gang, aliasing))
    }
    demand = _demand(gang, counters, mask_type.size, transposed)
    apart = aliasing.needs_apart
    return Lanes(mask_type, counters, count, gang, sums, in_order, transposed, by_lane, apart, demand, extents)


def inline_square_roots(body: Body, names: Names) -> Body:
    """Leaves the library's square root only what the instruction does not do: setting errno."""

    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, Call) or stmt.name not in _SQUARE_ROOTS:
            return (stmt,)
        (value,) = stmt.args
        root = Assign(stmt.targets[0], op(Opcode.SQRT, value))
        if not stmt.sets_errno:
            return (root,)
        failing = Call((names.var("", value.type),), stmt.name, stmt.args, True, stmt.loc)
        return (If(op(Opcode.FLT, value, Const(value.type, 0)), (failing,)), root)

    return rewrite(body, visit)


def is_domain_error(stmt: Stmt) -> bool:
    """Whether `stmt` is a call that `inline_square_roots` has left, and so is seldom reached."""
    return isinstance(stmt, Call) and stmt.name in _SQUARE_ROOTS


def _with_domain_errors_last(body: Body, names: Names) -> Body:
    """A call in a loop, however seldom made, would cost the loop its vector registers."""
    failed = names.var("failed", Type.I1)
    calls: list[Call] = []

    def visit(stmt: Stmt) -> Body:
        match stmt:
            case If(condition, (Call() as call,), ()) if is_domain_error(call):
                calls.append(replace(call, args=(real(call.args[0].type, -1),)))
                return (Assign(failed, op(Opcode.OR, failed, condition)),)
        return (stmt,)

    noting = rewrite(body, visit)
    return (Assign(failed, FALSE), *noting, If(failed, (calls[0],))) if calls else body


def weighted(body: Body, weight: float = 1.0) -> Iterator[tuple[Stmt, float]]:
    """Each statement, with a guess at how often it runs."""
    for stmt in body:
        yield stmt, weight
        for inner in bodies(stmt):
            yield from weighted(inner, weight * trips(stmt))


def trips(stmt: Stmt) -> int:
    if isinstance(stmt, For) and isinstance(stmt.count, Const):
        return max(0, min(stmt.count.signed, TYPICAL_COUNT))
    return TYPICAL_COUNT if isinstance(stmt, For | Loop) else 1


def _errno_needs_order(body: Body) -> bool:
    calls = [(stmt, weight) for stmt, weight in weighted(body) if isinstance(stmt, Call) and stmt.sets_errno]
    if all(is_domain_error(call) for call, _ in calls):  # each gives EDOM
        return False
    return len(calls) > 1 or calls[0][1] != 1


def _mask_type(gang: Gang) -> Type:
    """i64 if most of the work is on values of that size, and otherwise i32. Indices are not work."""
    work: Counter[bool] = Counter()
    for stmt, weight in weighted(gang.body):
        kinds: list[Type] = []
        if isinstance(stmt, Assign | Load) and stmt.target in gang.varying:
            nodes = subexpressions(stmt.value) if isinstance(stmt, Assign) else ()
            kinds = [stmt.target.type, *(node.type for node in nodes if isinstance(node, Op) and node.type.is_float)]
        elif isinstance(stmt, Store):
            kinds = [stmt.value.type]
        for kind in kinds:
            if kind not in (Type.I1, Type.PTR):
                work[kind.size == 8] += int(weight) * (2 if kind.is_float else 1)
    return Type.I64 if work[True] > work[False] else Type.I32


def _loads_to_transpose(loop: For, counters: Collection[Var], gang: Gang, aliasing: Aliasing) -> tuple[Load, ...]:
    """Those for which a few steps of `loop` can be read at once in each lane."""
    if breaks_out(loop.body) or any(isinstance(stmt, For | Loop) for stmt in statements(loop.body)):
        return ()
    changing = assigned_in((loop,))
    return tuple(
        load
        for load in loop.body
        if isinstance(load, Load)
        and load.target in gang.varying
        and not may_fault(load.address)
        and (size := load.target.type.size) >= 4
        and as_number(stride(load.address, (loop.index,), changing)) in (size, -size)
        and as_number(stride(load.address, counters, gang.varying)) not in (size, -size)
        and aliasing.apart(load, writes(loop.body))
    )


def _chains(loop: For | Loop, gang: Gang) -> int:
    carried = carried_by(loop) & gang.varying
    ready = dict.fromkeys(carried, 0)  # the cycle at which each value that depends on the last iteration is known
    operations = 0

    def time_of(expr: Expr) -> int | None:
        if not isinstance(expr, Op):
            return ready.get(expr) if isinstance(expr, Var) else None
        times = [time for time in map(time_of, expr.args) if time is not None]
        return max(times) + _SLOW_CYCLES.get(expr.code, _FLOAT_CYCLES if expr.type.is_float else 1) if times else None

    for stmt in statements(loop.body):
        if isinstance(stmt, Assign) and stmt.target in gang.varying:
            operations += sum(isinstance(node, Op) for node in subexpressions(stmt.value))
            if stmt.target.type is not Type.I1 and (time := time_of(stmt.value)) is not None:
                ready[stmt.target] = time
    latency = max((ready[var] for var in carried), default=0)
    return ceil(latency * _OPERATIONS_PER_CYCLE / max(operations, 1))


def _demand(gang: Gang, counters: Collection[Var], size: int, transposed: Collection[int]) -> Demand:
    code = size_of(gang.body) + 1
    loops = [(weight * trips(stmt), stmt) for stmt, weight in weighted(gang.body) if isinstance(stmt, For | Loop)]
    if not loops:
        return Demand(code, 0, 1, has_exits=False, streams=False)
    busiest = max(loops, key=lambda entry: entry[0])[1]
    registers = sum(2 if var.type.size > size else 1 for var in carried_by(busiest) if var in gang.varying)
    has_exits = not gang.uneven.isdisjoint(breaks_out(busiest.body))
    loads = (stmt for stmt in statements(busiest.body) if isinstance(stmt, Load))
    gathers = sum(stride(load.address, counters, gang.varying) is None for load in loads) >= _MANY_GATHERS
    return Demand(code, registers, _chains(busiest, gang), has_exits, busiest.label in transposed, gathers)
