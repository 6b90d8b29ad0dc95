"""IEEE 754 results on devices that promise less, as a routine for each float operation.

Such a device may flush subnormals, in comparisons and conversions too, and its compiler may lose
the sign of a zero. What the routines do rely on is checked by runtime/selftest.c.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from xcc.codegen.gpu import exact_arithmetic
from xcc.codegen.gpu.exact_arithmetic import may_flush
from xcc.codegen.gpu.exact_fields import DOUBLE, SINGLE, layout_of, magnitude_of, sign_of
from xcc.codegen.gpu.kernel import Ability
from xcc.codegen.gpu.routine import Routine, Value, hidden, written
from xcc.ir.build import real
from xcc.ir.nodes import Const, Op, Opcode, Type

C = Opcode

_ON_KEYS = {C.FEQ: C.EQ, C.FNE: C.NE, C.FLT: C.SLT, C.FLE: C.SLE, C.FGT: C.SGT, C.FGE: C.SGE}
_EXACT = {Type.F32: Ability.EXACT_F32, Type.F64: Ability.EXACT_F64}


def routine_for(node: Op, *, fenced: bool) -> Routine | None:
    """What to call with the operands of `node`, or None if the device's own operation is exact.

    Unless the routine is `fenced`, the back end must see to it that the device's compiler fuses and
    reorders nothing, and knows the value of no operand.
    """
    source = node.args[-1].type
    if not (source.is_float or node.type.is_float):
        return None
    if node.code is C.FDIV and isinstance(node.args[1], Const) and _has_exact_inverse(node.args[1]):
        return _division_by(node.args[1], fenced)
    return _routine(node.code, node.type, source, len(node.args), fenced)


def needs_of(node: Op) -> Ability:
    """What a device must have proved for `node` to be exact."""
    if node.code in (C.SELECT, C.BITCAST):
        return Ability.NONE
    return _EXACT.get(node.type, Ability.NONE) | _EXACT.get(node.args[0].type, Ability.NONE)


def _has_exact_inverse(divisor: Const) -> bool:
    layout = layout_of(divisor.type)
    return not divisor.bits & layout.fraction and 0 < divisor.bits & layout.infinity < layout.power(layout.bias)


@cache
def _division_by(divisor: Const, fenced: bool) -> Routine:
    def formula(a: Value, b: Value) -> Value:
        return exact_arithmetic.multiply(a, a.writer.value(hidden(real(b.type, 1 / divisor.real))))

    return written(f"fdiv_{divisor.type.value}_by_{divisor.bits:x}", [divisor.type] * 2, formula, fenced=fenced)


@cache
def _routine(code: Opcode, result: Type, source: Type, arity: int, fenced: bool) -> Routine | None:
    name = f"{code.value}_{source.value}"
    if code in (C.SITOFP, C.UITOFP) and source is Type.I64:
        formula = partial(_float_of_long if result is Type.F32 else _double_of_long, code)
        return written(f"{name}_{result.value}", [source], formula, fenced=fenced)
    return written(name, [source] * arity, _FORMULAS[code], fenced=fenced) if code in _FORMULAS else None


def _unordered(a: Value, b: Value) -> Value:
    return magnitude_of(a).at_least(magnitude_of(b)) > layout_of(a.type).infinity


def _key(x: Value) -> Value:
    """An integer that is ordered as the float is."""
    bits = x.reinterpreted()
    return (bits < 0).choose(layout_of(x.type).sign - bits, bits)


def _compare(code: Opcode, a: Value, b: Value) -> Value:
    writer = a.writer
    if writer.fenced:  # such a compiler may assume that there is no NaN
        ordered = _key(a).apply(_ON_KEYS[code], _key(b))
        return ordered | _unordered(a, b) if code is C.FNE else ordered & ~_unordered(a, b)
    result = writer.variable(a.apply(code, b))
    with writer.when(may_flush(a) & ((a.reinterpreted() | b.reinterpreted()) & layout_of(a.type).infinity).equals(0)):
        result.set(_key(a).apply(_ON_KEYS[code], _key(b)))
    return result


def _extreme(beats: Opcode, a: Value, b: Value) -> Value:
    """Of two zeros, the first, as clang's code for x86 gives."""
    return (_unordered(a, a) | _compare(beats, b, a)).choose(b.reinterpreted(), a.reinterpreted()).reinterpreted()


def _integral(code: Opcode, x: Value) -> Value:
    """Adds to the magnitude what carries into the units if it is to round up, and clears the rest."""
    layout = layout_of(x.type)
    magnitude, sign = magnitude_of(x), sign_of(x)
    exponent = (magnitude >> layout.places) - layout.bias
    dropped = magnitude.like(layout.fraction) >> exponent.at_least(0).at_most(layout.places)
    if code in (C.FLOOR, C.CEIL):
        outward = sign.differs(0) if code is C.FLOOR else sign.equals(0)
        carry, becomes_one = outward.choose(dropped, 0), outward & magnitude.differs(0)
    elif code is C.FTRUNC:
        carry, becomes_one = dropped.like(0), x.writer.number(Type.I1, 0)
    elif code is C.ROUND:
        carry, becomes_one = (dropped + 1) >> 1, magnitude >= layout.power(-1)
    else:
        odd = (magnitude & (dropped + 1)).at_most(1)
        carry, becomes_one = (dropped + odd) >> 1, magnitude > layout.power(-1)
    under_one = becomes_one.choose(magnitude.like(layout.power(0)), 0)
    return ((exponent < 0).choose(under_one, (magnitude + carry) & ~dropped) | sign).reinterpreted()


_LEAST_FLOAT = 2.0 ** (1 - SINGLE.bias - SINGLE.places)


def _widen(x: Value) -> Value:
    result, magnitude = x.writer.variable(x.resized(Type.F64)), magnitude_of(x)
    with x.writer.when(may_flush(x) & (magnitude < SINGLE.least_normal)):
        scaled = magnitude.to(C.SITOFP, Type.F64) * _LEAST_FLOAT
        result.set((scaled.reinterpreted() | sign_of(x).to(C.ZEXT, Type.I64) << 32).reinterpreted())
    return result


def _narrow(x: Value) -> Value:
    result, magnitude = x.writer.variable(x.resized(Type.F32)), magnitude_of(x)
    with x.writer.when(may_flush(result) & (magnitude < DOUBLE.power(1 - SINGLE.bias))):
        # The last place of this sum is the least subnormal float.
        units = (magnitude.reinterpreted() + _LEAST_FLOAT * 2.0**DOUBLE.places).reinterpreted()
        result.set((units | sign_of(x) >> 32).resized(Type.I32).reinterpreted())
    return result


def _float_of_long(code: Opcode, number: Value) -> Value:
    """Drivers that go by way of a double round twice. This cuts the number to 31 bits, the last of them sticky."""
    magnitude = abs(number) if code is C.SITOFP else number
    shift = (33 - magnitude.apply(C.CTLZ)).at_least(0)
    top = magnitude >> shift
    sticky = (top << shift).differs(magnitude).to(C.ZEXT, Type.I32)
    bits = (top.resized(Type.I32) | sticky).to(C.SITOFP, Type.F32).reinterpreted()
    bits += shift.resized(Type.I32) << SINGLE.places
    if code is C.SITOFP:
        bits |= (number >> 32).resized(Type.I32) & SINGLE.sign
    return bits.reinterpreted()


def _double_of_long(code: Opcode, number: Value) -> Value:
    high, low = (number >> 32).resized(Type.I32), number.resized(Type.I32)
    return high.to(code, Type.F64) * 2.0**32 + low.to(C.UITOFP, Type.F64)


_FORMULAS: dict[Opcode, Callable[..., Value]] = {
    C.FADD: exact_arithmetic.add,
    C.FSUB: exact_arithmetic.subtract,
    C.FMUL: exact_arithmetic.multiply,
    C.FDIV: exact_arithmetic.divide,
    C.SQRT: exact_arithmetic.square_root,
    C.FMA: exact_arithmetic.fused,
    C.FNEG: lambda x: (x.reinterpreted() ^ layout_of(x.type).sign).reinterpreted(),
    C.FABS: lambda x: magnitude_of(x).reinterpreted(),
    C.COPYSIGN: lambda x, y: (magnitude_of(x) | sign_of(y)).reinterpreted(),
    C.MINNUM: partial(_extreme, C.FLT),
    C.MAXNUM: partial(_extreme, C.FGT),
    C.FUNO: _unordered,
    C.FPEXT: _widen,
    C.FPTRUNC: _narrow,
    **{code: partial(_compare, code) for code in _ON_KEYS},
    **{code: partial(_integral, code) for code in (C.FLOOR, C.CEIL, C.FTRUNC, C.ROUND, C.RINT, C.NEARBYINT)},
}
