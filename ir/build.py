"""Constructors for expressions. They fold integer constants and plain identities."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterable
from functools import reduce

from xcc.ir.nodes import FALSE, TRUE, Const, Expr, Op, Opcode, Type, Var
from xcc.ir.records import memoised

C = Opcode
SIGNED_ORDER = frozenset({C.SLT, C.SLE, C.SGT, C.SGE})
UNSIGNED_ORDER = frozenset({C.ULT, C.ULE, C.UGT, C.UGE})
FLOAT_ORDER = frozenset({C.FLT, C.FLE, C.FGT, C.FGE})
INT_COMPARISONS = SIGNED_ORDER | UNSIGNED_ORDER | {C.EQ, C.NE}
COMPARISONS = INT_COMPARISONS | FLOAT_ORDER | {C.FEQ, C.FNE, C.FUNO}
DIVISIONS = frozenset({C.SDIV, C.UDIV, C.SREM, C.UREM})
CASTS = frozenset(
    {C.TRUNC, C.ZEXT, C.SEXT, C.FPTRUNC, C.FPEXT, C.FPTOSI, C.FPTOUI, C.SITOFP, C.UITOFP}
    | {C.BITCAST, C.PTRTOINT, C.INTTOPTR}
)


def _both_ways(*pairs: tuple[Opcode, Opcode]) -> dict[Opcode, Opcode]:
    return dict(pairs) | {b: a for a, b in pairs}


NEGATED = _both_ways((C.EQ, C.NE), (C.SLT, C.SGE), (C.SLE, C.SGT), (C.ULT, C.UGE), (C.ULE, C.UGT))
SWAPPED = _both_ways(
    (C.EQ, C.EQ), (C.NE, C.NE), (C.SLT, C.SGT), (C.SLE, C.SGE), (C.ULT, C.UGT), (C.ULE, C.UGE),
    (C.FLT, C.FGT), (C.FLE, C.FGE),
)  # fmt: skip

_ON_BITS: dict[Opcode, Callable[[int, int], int]] = {
    C.ADD: operator.add, C.SUB: operator.sub, C.MUL: operator.mul, C.PTRADD: operator.add,
    C.AND: operator.and_, C.OR: operator.or_, C.XOR: operator.xor, C.UMIN: min, C.UMAX: max,
    C.EQ: operator.eq, C.NE: operator.ne,
    C.ULT: operator.lt, C.ULE: operator.le, C.UGT: operator.gt, C.UGE: operator.ge,
}  # fmt: skip
_ON_SIGNED: dict[Opcode, Callable[[int, int], int]] = {
    C.SMIN: min, C.SMAX: max,
    C.SLT: operator.lt, C.SLE: operator.le, C.SGT: operator.gt, C.SGE: operator.ge,
}  # fmt: skip
_RIGHT_IDENTITY = {
    C.ADD: 0, C.SUB: 0, C.OR: 0, C.XOR: 0, C.SHL: 0, C.LSHR: 0, C.ASHR: 0, C.PTRADD: 0,
    C.CHECKED_ADD: 0, C.MUL: 1, C.CHECKED_MUL: 1, C.SDIV: 1, C.UDIV: 1,
}  # fmt: skip
_LEFT_IDENTITY = {C.ADD: 0, C.OR: 0, C.XOR: 0, C.CHECKED_ADD: 0, C.MUL: 1, C.CHECKED_MUL: 1}


@memoised
def const(kind: Type, value: int) -> Const:
    """The integer `value`, wrapped to the type; for a float type, the bit pattern."""
    return Const(kind, value & ((1 << kind.bits) - 1))


@memoised
def i32(value: int) -> Const:
    return const(Type.I32, value)


@memoised
def i64(value: int) -> Const:
    return const(Type.I64, value)


def real(kind: Type, value: float) -> Const:
    return Const(kind, int.from_bytes(struct.pack("<f" if kind is Type.F32 else "<d", value), "little"))


def identity(code: Opcode, kind: Type) -> Const:
    """The value that leaves the other operand of a reduction unchanged."""
    if kind.is_float:
        return real(kind, {C.FADD: -0.0, C.FMUL: 1.0}.get(code, float("nan")))
    top = 1 << (kind.bits - 1)
    return const(kind, {C.MUL: 1, C.AND: -1, C.UMIN: -1, C.SMIN: top - 1, C.SMAX: top}.get(code, 0))


@memoised
def op(code: Opcode, *args: Expr, nsw: bool = False) -> Expr:
    """Any operation but a cast: its type follows from its operands."""
    kind = Type.I1 if code in COMPARISONS else args[1 if code is C.SELECT else 0].type
    return simplified(Op(code, kind, args, nsw))


@memoised
def cast(code: Opcode, kind: Type, value: Expr) -> Expr:
    return value if value.type is kind else simplified(Op(code, kind, (value,)))


def to_i64(value: Expr, *, signed: bool = True) -> Expr:
    return cast(C.PTRTOINT if value.type is Type.PTR else C.SEXT if signed else C.ZEXT, Type.I64, value)


def from_i64(kind: Type, value: Expr) -> Expr:
    return cast(C.INTTOPTR if kind is Type.PTR else C.TRUNC, kind, value)


def low_half(value: Expr) -> Expr:
    return cast(C.TRUNC, Type.I32, value)


def high_half(value: Expr) -> Expr:
    return low_half(op(C.LSHR, value, i64(32)))


def offset(pointer: Expr, distance: int) -> Expr:
    return op(C.PTRADD, pointer, i64(distance))


def negate(condition: Expr) -> Expr:
    return op(C.NOT, condition)


def chained(code: Opcode, operands: Iterable[Expr]) -> Expr:
    """One operation between each two of the operands, from the left. There is at least one operand."""
    return reduce(lambda first, second: op(code, first, second), operands)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return chained(C.AND, (TRUE, *conditions))


def any_of(conditions: Iterable[Expr]) -> Expr:
    return chained(C.OR, (FALSE, *conditions))


@memoised
def simplified(node: Op) -> Expr:
    """`node`, or something simpler with the same value. Float arithmetic is left alone."""
    code, args = node.code, node.args
    if len(args) == 1:
        return _unary(node, args[0])
    if code is C.SELECT:
        if isinstance(args[0], Const):
            return args[1] if args[0].bits else args[2]
        return args[1] if args[1] == args[2] else node
    if len(args) != 2 or args[0].type.is_float:
        return node
    left, right = args
    if isinstance(left, Const) and isinstance(right, Const):
        value = _evaluate(code, left, right)
        if value is not None:
            return const(node.type, value)
    for known, other, identities in ((right, left, _RIGHT_IDENTITY), (left, right, _LEFT_IDENTITY)):
        if isinstance(known, Const):
            if identities.get(code) == known.bits or (code is C.AND and known.signed == -1):
                return other
            if (code in (C.AND, C.MUL, C.CHECKED_MUL) and known.bits == 0) or (code is C.OR and known.signed == -1):
                return known
    return node


def _unary(node: Op, value: Expr) -> Expr:
    code = node.code
    if isinstance(value, Const):
        if code is C.NOT:
            return const(Type.I1, value.bits ^ 1)
        if code in (C.TRUNC, C.ZEXT, C.BITCAST, C.PTRTOINT, C.INTTOPTR):
            return const(node.type, value.bits)
        if code is C.SEXT:
            return const(node.type, value.signed)
    if isinstance(value, Op):
        inner = value.args[0]
        if code is C.NOT and value.code is C.NOT:
            return inner
        if code is C.NOT and value.code in NEGATED:
            return Op(NEGATED[value.code], Type.I1, value.args)
        if code is C.TRUNC and value.code in (C.ZEXT, C.SEXT) and inner.type is node.type:
            return inner
    return node


def _evaluate(code: Opcode, left: Const, right: Const) -> int | None:
    if code in _ON_BITS:
        return int(_ON_BITS[code](left.bits, right.bits))
    if code in _ON_SIGNED:
        return int(_ON_SIGNED[code](left.signed, right.signed))
    if code in (C.CHECKED_ADD, C.CHECKED_MUL):
        exact = left.signed + right.signed if code is C.CHECKED_ADD else left.signed * right.signed
        return exact if -(1 << 63) <= exact < 1 << 63 else None
    if code in (C.SHL, C.LSHR, C.ASHR) and right.bits < left.type.bits:
        if code is C.SHL:
            return left.bits << right.bits
        return (left.bits if code is C.LSHR else left.signed) >> right.bits
    if code in (C.UDIV, C.UREM) and right.bits:
        return divmod(left.bits, right.bits)[code is C.UREM]
    if code in (C.SDIV, C.SREM) and right.signed > 0:
        magnitude = divmod(abs(left.signed), right.signed)[code is C.SREM]
        return -magnitude if left.signed < 0 else magnitude
    return None


class Names:
    """Fresh variables and labels. Each stage has its own `stage` letter, so none collide."""

    def __init__(self, stage: str, first_label: int = 0) -> None:
        self._stage = stage
        self._count = 0
        self._label = first_label

    def var(self, like: str, kind: Type) -> Var:
        """A new variable that keeps the user's part of the name `like`."""
        self._count += 1
        return Var(f"{like.partition('.')[0]}.{self._stage}{self._count}", kind)

    def label(self) -> int:
        self._label += 1
        return self._label
