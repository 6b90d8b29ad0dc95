"""Rough costs, in simple instructions, to tell which forms of a loop are worth compiling.

They need only rule out the hopeless: the runtime times the forms that remain.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from xcc.codegen.addresses import LINE_BYTES, as_number, mentions, stride
from xcc.codegen.aliasing import type_of
from xcc.codegen.caching import CACHED
from xcc.codegen.clusters import clusters_in, load_of
from xcc.codegen.lanes import Lanes, is_domain_error, trips
from xcc.codegen.liveness import carried_by
from xcc.codegen.tidy import is_risky_division, may_fault
from xcc.ir.build import DIVISIONS
from xcc.ir.nodes import (
    Assign,
    Block,
    Body,
    Call,
    Const,
    Copy,
    Expr,
    Fill,
    For,
    If,
    Load,
    Loop,
    Op,
    Opcode,
    Site,
    Stmt,
    Store,
)
from xcc.ir.walk import assigned_in, breaks_out, operands, statements, subexpressions

C = Opcode

_CALL = 40.0
_BRANCH = 3.0  # with its share of mispredictions
_SELDOM = 0.25
_CHAIN = 10.0  # what a CPU could do while one float addition waits for the last
_IDLE_LANES = 1.5  # in a loop that lanes leave at different times
_CLANG_VECTORISES = 4.0
_SLOW = {C.FDIV: 8.0, C.SQRT: 12.0} | dict.fromkeys(DIVISIONS, 5.0)
_ONE_LANE_AT_A_TIME = frozenset({C.CTPOP, C.CTLZ, C.CTTZ, C.BSWAP})


def scalar_cost(body: Body, known: Mapping[int, float]) -> float:
    """`known` gives the whole cost of some loops, by their labels."""
    return sum(_scalar_statement(stmt, known) for stmt in body)


def _scalar_statement(stmt: Stmt, known: Mapping[int, float]) -> float:
    match stmt:
        case For(label) if label in known:
            return known[label]
        case For() | Loop():
            each = scalar_cost(stmt.body, known) + 1
            carried = carried_by(stmt)
            if any(var.type.is_float for var in carried):
                each = max(each, _CHAIN)
            elif isinstance(stmt, For) and not stmt.independent and carried and streams(stmt):
                each /= _CLANG_VECTORISES  # a sum of integers
            return trips(stmt) * each
        case Block(_, body):
            return scalar_cost(body, known)
        case If(condition, then, otherwise):
            costs = (scalar_cost(then, known), scalar_cost(otherwise, known))
            usual = max(costs) if _has_loop(stmt) or _leads_to_test(stmt) else sum(costs) / 2
            return _scalar_expr(condition) + _BRANCH + _share(stmt) * usual
        case Assign(_, value):
            return _scalar_expr(value)
        case Call() | Copy() | Fill():
            return 0.0 if is_domain_error(stmt) else _CALL
        case Store(_, value):
            return 1 + _scalar_expr(value)
    return 1.0


def _has_loop(branch: If) -> bool:
    return any(isinstance(stmt, For | Loop) for stmt in statements((branch,)))


def _leads_to_test(branch: If) -> bool:
    """Whether it is the first part of an `&&`, whose parts together count as one even chance."""
    rest = [stmt for stmt in branch.then if not isinstance(stmt, Assign)]
    return len(rest) == 1 and isinstance(rest[0], If) and not rest[0].otherwise and not branch.otherwise


def _share(branch: If) -> float:
    """Straight code that leads out of a loop or a block is taken seldom, and so is a loop for one index alone."""
    if not _has_loop(branch):
        return _SELDOM if breaks_out((branch,)) else 1.0
    is_for_one = isinstance(branch.condition, Op) and branch.condition.code is C.EQ and not branch.otherwise
    return _SELDOM if is_for_one else 1.0


def streams(loop: For) -> bool:
    """Whether the loop is straight code that walks through memory element by element."""
    changing = assigned_in((loop,))
    return all(
        isinstance(stmt, Assign)
        or (
            isinstance(stmt, Load | Store)
            and as_number(stride(stmt.address, (loop.index,), changing)) in (0, type_of(stmt).size)
        )
        for stmt in statements(loop.body)
    )


def suits_clang(loop: For) -> bool:
    """Straight code that stores bytes or shorts is better left to clang.

    Its vectoriser narrows the arithmetic, and so fills more lanes, and it interleaves the channels of pixels.
    """
    if not loop.independent or carried_by(loop) or not all(isinstance(s, Assign | Load | Store) for s in loop.body):
        return False
    changing = assigned_in((loop,))
    made = [stmt for stmt in loop.body if isinstance(stmt, Load | Store)]
    steps = {it: as_number(stride(it.address, (loop.index,), changing)) for it in made}
    sizes = {it: type_of(it).size for it in made}
    if not all(step is not None and step in range(0, 5 * sizes[it], sizes[it]) for it, step in steps.items()):
        return False
    stores = [it for it in made if isinstance(it, Store)]
    if not stores or any(sizes[it] > 2 or not steps[it] for it in stores) or any(map(may_fault, _values(loop))):
        return False
    is_narrow = max(sizes.values()) <= 2 and not any(var.type.is_float for var in changing)
    return is_narrow or any(steps[it] != sizes[it] for it in stores)


def _values(loop: For) -> list[Expr]:
    return [expr for stmt in loop.body for expr in operands(stmt)]


@cache
def _scalar_expr(expr: Expr) -> float:
    return sum(_SLOW.get(node.code, 1.0) for node in subexpressions(expr) if isinstance(node, Op))


def lanes_cost(lanes: Lanes) -> float:
    """Of one iteration."""
    return (_Vectors(lanes).body(lanes.gang.body, ()) + 2 * len(lanes.in_order) + 1) / lanes.width


class _Vectors:
    """Costs for one vector of iterations."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._varying = lanes, lanes.gang.varying

    def body(self, body: Body, transposed: tuple[Load, ...]) -> float:
        clustered = clusters_in(body, self._lanes)
        total = 0.0
        for stmt in body:
            made = load_of(stmt, self._lanes)
            if made and made[0] in clustered:
                cluster, piece = clustered[made[0]]
                total += self._lanes.width * (1 / len(piece.loads) + 2 * (made[0] == cluster.anchor)) + 3
            else:
                total += self._statement(stmt, transposed, masked=False)
        return total

    def _statement(self, stmt: Stmt, transposed: tuple[Load, ...], *, masked: bool) -> float:
        lanes = self._lanes
        match stmt:
            case For(label) | Loop(label):
                each = self.body(stmt.body, lanes.transposed.get(label, ())) + 1 / lanes.parts
                return trips(stmt) * each * (1 if lanes.gang.uneven.isdisjoint(breaks_out(stmt.body)) else _IDLE_LANES)
            case Block(_, body):
                return self.body(body, ())
            case If(condition, (effect,)) if mentions(condition, self._varying):
                return self._statement(effect, (), masked=True)
            case If(_, then, otherwise):
                return 1 + _share(stmt) * max(self.body(then, ()), self.body(otherwise, ()))
            case Load(site=Site(text=text)) if text == CACHED:
                return 0.0
            case Load() if stmt in transposed:
                return 3.0
            case Load(target) if target not in self._varying:
                return 1 / lanes.parts
            case Load() | Store():
                return self._access(stmt, masked=masked)
            case Call() | Copy() | Fill():
                by_lane = any(mentions(expr, self._varying) for expr in operands(stmt)) or lanes.errno_by_lane
                return 0.0 if is_domain_error(stmt) else (_CALL + 4) * lanes.width if by_lane else _CALL
            case Assign(_, value):
                return self._expr(value)
        return 0.0

    def _access(self, access: Load | Store, *, masked: bool) -> float:
        lanes = self._lanes
        size, step = type_of(access).size, lanes.stride(access.address)
        value = self._expr(access.value) if isinstance(access, Store) else 0.0
        if step == size:
            return value + (1.0 if not masked else 2.0 if lanes.is_own(access) else 4.0)
        if step == -size and not masked:
            return value + 2.0
        if isinstance(access, Load) and not masked and (spacing := lanes.spacing(access)):
            return 2.0 * spacing
        if (conditions := lanes.consecutive_if(access)) is not None:
            return value + 2.0 + 4.0 * len(conditions) / lanes.parts
        if isinstance(access, Load) and lanes.lookup(access):
            return 2.0
        is_far = lanes.is_regular(access.address) and not 0 < abs(step or 0) <= LINE_BYTES
        return value + lanes.width * (2.0 + masked + is_far * (2.0 if isinstance(access, Store) else 0.5))

    def _expr(self, expr: Expr) -> float:
        if not isinstance(expr, Op):
            return 0.0
        if not mentions(expr, self._varying):
            return _scalar_expr(expr) / self._lanes.parts
        own = _SLOW.get(expr.code, 1.0)
        wide_product = expr.code in (C.MUL, *DIVISIONS) and expr.type.bits == 64
        wide_conversion = expr.code in (C.SITOFP, C.UITOFP, C.FPTOSI, C.FPTOUI) and any(
            kind.is_int and kind.bits == 64 for kind in (expr.type, expr.args[0].type)
        )
        if is_risky_division(expr) and expr.type.bits == 32:
            own = 3 * _SLOW[C.FDIV]
        elif expr.code in _ONE_LANE_AT_A_TIME or is_risky_division(expr) or wide_conversion:
            own = (own + 2) * self._lanes.width
        elif wide_product:
            own *= 3 if isinstance(expr.args[1], Const) or isinstance(expr.args[0], Const) else 6
        elif expr.type.size > self._lanes.mask_type.size:
            own *= 2
        return own + sum(map(self._expr, expr.args))
