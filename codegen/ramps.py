"""Tells when an address that is not linear in the lanes is so all the same, for one gang.

A clamped, mirrored or wrapped subscript is consecutive away from the borders. Each test on the
way to it compares a value that rises or falls along the lanes with one that stays, so it holds in
all lanes if it does in the first and the last.
"""

from __future__ import annotations

from collections.abc import Collection

from xcc.codegen.addresses import as_number, mentions, stride
from xcc.codegen.tidy import may_fault
from xcc.ir.build import SIGNED_ORDER, UNSIGNED_ORDER, const, negate, op
from xcc.ir.nodes import Const, Expr, Op, Opcode, Var

C = Opcode

_STEEPEST = 1 << 16  # so that a gang spans far less than a quarter of an i32


def conditional_stride(address: Expr, counters: Collection[Var], varying: Collection[Var]) -> tuple[int, list[Expr]]:
    """The bytes from lane to lane, provided that the conditions hold at both ends of the gang. Zero if unknown."""
    ramps = _Ramps(counters, varying)
    step = ramps.step(address)
    # The ends may be inactive lanes.
    return (step, list(ramps.conditions)) if step and not any(map(may_fault, ramps.conditions)) else (0, [])


class _Ramps:
    def __init__(self, counters: Collection[Var], varying: Collection[Var]) -> None:
        self._counters, self._varying = counters, varying
        self.conditions: dict[Expr, None] = {}

    def _varies(self, expr: Expr) -> bool:
        return mentions(expr, self._varying)

    def step(self, expr: Expr) -> int | None:
        """What `expr` gains from lane to lane, modulo its width."""
        if not self._varies(expr):
            return 0
        if expr.type.bits < 32 or expr.type.is_float:
            return None
        if (exact := as_number(stride(expr, self._counters, self._varying))) is not None:
            return exact
        return self._of_operation(expr) if isinstance(expr, Op) else None

    def _of_operation(self, node: Op) -> int | None:
        code, args = node.code, node.args
        if code in (C.ADD, C.PTRADD, C.SUB):
            left, right = map(self.step, args)
            return None if left is None or right is None else left - right if code is C.SUB else left + right
        if code is C.MUL:
            value, factor = args[::-1] if isinstance(args[0], Const) else args
            step = self.step(value)
            return step * factor.signed if step is not None and isinstance(factor, Const) else None
        if code is C.TRUNC:
            return self.step(args[0])
        if code in (C.SEXT, C.ZEXT):
            return self._monotonic(args[0], signed=code is C.SEXT)
        if code is C.SELECT:
            return self._of_select(node)
        if code in (C.SMIN, C.SMAX, C.UMIN, C.UMAX, C.SREM, C.UREM):
            value, limit = args if self._varies(args[0]) or code in (C.SREM, C.UREM) else args[::-1]
            if self._varies(limit):
                return None
            order = {C.SMIN: C.SLE, C.SMAX: C.SGE, C.UMIN: C.ULE, C.UMAX: C.UGE, C.SREM: C.SLT, C.UREM: C.ULT}[code]
            step = self._monotonic(value, signed=code in (C.SMIN, C.SMAX))
            self.conditions[op(order, value, limit)] = None
            return step
        return None

    def _monotonic(self, value: Expr, *, signed: bool) -> int | None:
        """The step of a value that does not wrap round within the gang. Unless `signed`, it is not negative."""
        step = self.step(value)
        if step is None or abs(step) > _STEEPEST:
            return None
        if step:
            quarter = 1 << (value.type.bits - 2)
            shifted = op(C.ADD, value, const(value.type, quarter * signed))
            self.conditions[op(C.SGE, shifted, const(value.type, 0))] = None
        return step

    def _of_select(self, node: Op) -> int | None:
        """Bets on the way that moves with the lanes, and of two such on the one that rises."""
        test, *ways = node.args
        if not isinstance(test, Op) or test.code not in SIGNED_ORDER | UNSIGNED_ORDER or not test.args[0].type.is_int:
            return None
        if any(self._monotonic(side, signed=test.code in SIGNED_ORDER) is None for side in test.args):
            return None
        tried = [(_Ramps(self._counters, self._varying), way) for way in ways]
        steps = [ramps.step(way) or 0 for ramps, way in tried]
        # `x < 0 ? x + n : x` moves both ways, and the shorter is the usual one.
        taken = max((0, 1), key=lambda at: (steps[at] > 0, steps[at] != 0, -len(repr(ways[at]))))
        self.conditions |= {test if taken == 0 else negate(test): None, **tried[taken][0].conditions}
        return steps[taken] or None
