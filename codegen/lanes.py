"""Decides how the iterations of one independent loop are dealt to SIMD lanes.

A *gang* of consecutive iterations runs together. It is `parts` vectors of `width` lanes:
the width fills a register with the loop's commonest type, and several parts keep the CPU busy
while one waits for the result of an addition.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from xcc.codegen.addresses import as_number, stride
from xcc.codegen.aliasing import Aliasing, writes
from xcc.codegen.exits import copy_results_at_exits
from xcc.codegen.folds import Carried
from xcc.codegen.isa import Isa
from xcc.codegen.liveness import Liveness
from xcc.codegen.masking import Gang, mask_divergence
from xcc.codegen.tidy import size_of
from xcc.codegen.webs import split_webs
from xcc.ir.build import Names, op
from xcc.ir.nodes import Assign, Body, Call, Const, Expr, For, If, Load, Loop, Op, Opcode, Stmt, Store, Type, Var
from xcc.ir.walk import assigned_in, bodies, breaks_out, read_in, rewrite, statements, subexpressions

TYPICAL_COUNT = 64  # of a loop whose count is not known
STREAMS = 8  # of memory that a core follows at once, and ways of its first cache
_SQUARE_ROOTS = ("sqrt", "sqrtf")
_MOST_PARTS = 4
_CODE_BUDGET = 1600  # statements and operations for one loop, counting each part
_SPARE_REGISTERS = 4  # for operands and temporaries


@dataclass(frozen=True, slots=True)
class Lanes:
    width: int
    parts: int
    mask_type: Type  # the integer type of a mask's elements
    counters: tuple[Var, Var]  # the loop's index, and a variable that is the lane's number
    gang: Gang
    sums: Mapping[Var, Opcode]
    in_order: Body  # follows `gang.body`, for one lane after another
    transposed: Mapping[int, tuple[Load, ...]]  # by the label of an inner loop, along which they are contiguous
    errno_by_lane: bool  # the order of the calls is not the program's, so errno needs sorting out
    masks_memory: bool  # the instruction set has masked loads and stores

    def stride(self, address: Expr) -> int | None:
        """Bytes from one lane to the next, if that is a constant."""
        return as_number(stride(address, self.counters, self.gang.varying))


def plan_lanes(loop: For, lane: Var, carried: Carried, isa: Isa, aliasing: Aliasing, names: Names) -> Lanes | None:
    """Expects a tidy body with no `Alloc`. None if lanes cannot run it."""
    assigned = assigned_in(loop.body)
    sums = {var: code for var, code in carried.sums.items() if var in assigned}
    first = next((at for at, s in enumerate(loop.body) if set(assigned_in((s,))) & set(carried.selections)), None)
    body, in_order = (loop.body, ()) if first is None else (loop.body[:first], loop.body[first:])
    by_lane = _errno_needs_order(body)
    counters = (loop.index, lane)
    read_after = (*read_in(in_order), *sums)
    body = split_webs(copy_results_at_exits(body, read_after, names), read_after, names)
    gang = mask_divergence(body, (*counters, *sums), names, read_after, errno_by_lane=by_lane)
    if gang is None:
        return None

    size = _element_size(gang)
    width = isa.vector_bytes // size
    transposed = {
        stmt.label: loads
        for stmt in statements(gang.body)
        if isinstance(stmt, For) and (loads := _loads_to_transpose(stmt, counters, gang, aliasing))
    }
    parts = min(_parts(gang, size, isa, transposed), max(1, _CODE_BUDGET // (size_of(gang.body) + 1) - 1))
    if isinstance(loop.count, Const):
        if loop.count.signed * size < 16:
            return None
        width = min(width, 1 << (loop.count.signed.bit_length() - 1))
        parts = min(_MOST_PARTS if loop.count.signed == STREAMS else parts, loop.count.signed // width)
    mask_type = Type.I64 if size == 8 else Type.I32
    return Lanes(width, parts, mask_type, counters, gang, sums, in_order, transposed, by_lane, isa.vector_bytes > 16)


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


def _element_size(gang: Gang) -> int:
    """8 if most of the work is on values of that size, and otherwise 4. Indices are not work."""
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
    return 8 if work[True] > work[False] else 4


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
        and (size := load.target.type.size) >= 4
        and as_number(stride(load.address, (loop.index,), changing)) == size
        and as_number(stride(load.address, counters, gang.varying)) not in (size, -size)
        and aliasing.apart(load, writes(loop.body))
    )


def _parts(gang: Gang, size: int, isa: Isa, transposed: Collection[int]) -> int:
    """As many as leave the values of the busiest inner loop in registers."""
    loops = [(weight * trips(stmt), stmt) for stmt, weight in weighted(gang.body) if isinstance(stmt, For | Loop)]
    if not loops:
        return 1
    busiest = max(loops, key=lambda entry: entry[0])[1]
    if busiest.label in transposed:  # each lane is a stream, which takes a general register and a way of the cache
        return 1 if isa.vector_bytes == 64 else 2
    live = Liveness(gang.body).between_iterations[busiest.label]
    carried = [var for var in assigned_in(busiest.body) if var in live and var in gang.varying]
    registers = sum(2 if var.type.size > size else 1 for var in carried)
    if not registers:
        return 1
    return max(1, min(_MOST_PARTS, (isa.registers - _SPARE_REGISTERS) // registers))
