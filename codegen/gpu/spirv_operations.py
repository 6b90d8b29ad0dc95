"""Which SPIR-V instruction does each operation, and routines for those that Vulkan has none for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from xcc.codegen.gpu.routine import Routine, Value, written
from xcc.codegen.gpu.spirv_module import S
from xcc.ir.build import COMPARISONS, SIGNED_ORDER
from xcc.ir.nodes import Opcode, Type

C = Opcode

INSTRUCTIONS = {
    C.ADD: S.I_ADD, C.SUB: S.I_SUB, C.MUL: S.I_MUL, C.SDIV: S.S_DIV, C.UDIV: S.U_DIV, C.UREM: S.U_MOD,
    C.AND: S.BITWISE_AND, C.OR: S.BITWISE_OR, C.XOR: S.BITWISE_XOR, C.CTPOP: S.BIT_COUNT,
    C.SHL: S.SHIFT_LEFT_LOGICAL, C.LSHR: S.SHIFT_RIGHT_LOGICAL, C.ASHR: S.SHIFT_RIGHT_ARITHMETIC,
    C.FADD: S.F_ADD, C.FSUB: S.F_SUB, C.FMUL: S.F_MUL, C.FDIV: S.F_DIV, C.FNEG: S.F_NEGATE,
    C.EQ: S.I_EQUAL, C.NE: S.I_NOT_EQUAL,
    C.SLT: S.S_LESS, C.SLE: S.S_LESS_EQUAL, C.SGT: S.S_GREATER, C.SGE: S.S_GREATER_EQUAL,
    C.ULT: S.U_LESS, C.ULE: S.U_LESS_EQUAL, C.UGT: S.U_GREATER, C.UGE: S.U_GREATER_EQUAL,
    C.FEQ: S.F_ORD_EQUAL, C.FNE: S.F_UNORD_NOT_EQUAL, C.FLT: S.F_ORD_LESS, C.FLE: S.F_ORD_LESS_EQUAL,
    C.FGT: S.F_ORD_GREATER, C.FGE: S.F_ORD_GREATER_EQUAL,
    C.SELECT: S.SELECT, C.TRUNC: S.U_CONVERT, C.ZEXT: S.U_CONVERT, C.SEXT: S.S_CONVERT, C.BITCAST: S.BITCAST,
    C.FPTRUNC: S.F_CONVERT, C.FPEXT: S.F_CONVERT, C.FPTOSI: S.CONVERT_F_TO_S, C.FPTOUI: S.CONVERT_F_TO_U,
    C.SITOFP: S.CONVERT_S_TO_F, C.UITOFP: S.CONVERT_U_TO_F,
}  # fmt: skip
ON_BOOLEANS = {
    C.AND: S.LOGICAL_AND, C.OR: S.LOGICAL_OR, C.XOR: S.LOGICAL_NOT_EQUAL, C.NOT: S.LOGICAL_NOT,
    C.EQ: S.LOGICAL_EQUAL, C.NE: S.LOGICAL_NOT_EQUAL, C.SELECT: S.SELECT,
}  # fmt: skip
ATOMICS = {C.ADD: S.ATOMIC_I_ADD, C.AND: S.ATOMIC_AND, C.OR: S.ATOMIC_OR, C.XOR: S.ATOMIC_XOR}

# Of GLSL.std.450.
EXTENDED = {
    C.RINT: 2, C.NEARBYINT: 2, C.FTRUNC: 3, C.FABS: 4, C.ABS: 5, C.FLOOR: 8, C.CEIL: 9, C.SQRT: 31,
    C.UMIN: 38, C.SMIN: 39, C.UMAX: 41, C.SMAX: 42, C.FMA: 50, C.MINNUM: 79, C.MAXNUM: 80,
}  # fmt: skip
FIND_U_MSB = 75  # of 32 bits; -1 for zero

_SIGNED = SIGNED_ORDER | {C.SDIV, C.SREM, C.SMIN, C.SMAX, C.ABS, C.ASHR, C.SITOFP}


@cache
def integer_routine(code: Opcode, result: Type, source: Type, arity: int) -> Routine | None:
    """For an operation that has no instruction at these types. It may use other such operations."""
    formula: Callable[..., Value]
    if (source is Type.I1 and code not in ON_BOOLEANS) or (code is C.SITOFP and source.bits < 32):
        formula = partial(_widened, code, result)
    elif code in (C.FPTOSI, C.FPTOUI) and result.bits < 32:
        formula = partial(_to_narrow, result)
    elif code in (C.CTPOP, C.CTLZ) and source is not Type.I32:
        formula = partial(_count, code)
    elif code in _FORMULAS:
        formula = _FORMULAS[code]
    else:
        return None
    return written(f"{code.value}_{source.value}_{result.value}", [source] * arity, formula)


def _widened(code: Opcode, result: Type, *args: Value) -> Value:
    first, *others = (arg.to(C.SEXT if code in _SIGNED else C.ZEXT, Type.I32) for arg in args)
    if result.is_float:
        return first.to(code, result)
    value = first.apply(code, *others)
    if code in COMPARISONS:
        return value
    return (value - 31 if code is C.CTLZ else value).to(C.TRUNC, result)


def _to_narrow(result: Type, x: Value) -> Value:
    return x.to(C.FPTOSI, Type.I32).to(C.TRUNC, result)


def _count(code: Opcode, x: Value) -> Value:
    """Vulkan counts the bits of words only."""
    if x.type is not Type.I64:
        count = x.to(C.ZEXT, Type.I32).apply(code)
        return (count - (32 - x.type.bits) if code is C.CTLZ else count).to(C.TRUNC, x.type)
    high, low = (half.to(C.TRUNC, Type.I32).apply(code) for half in (x >> 32, x))
    return (high + (high.equals(32).choose(low, 0) if code is C.CTLZ else low)).to(C.ZEXT, Type.I64)


def _swapped(x: Value) -> Value:
    last = x.type.bits - 8
    result = x.like(0)
    for place in range(0, x.type.bits, 8):
        result |= (x >> place & 0xFF) << (last - place)
    return result


_FORMULAS: dict[Opcode, Callable[..., Value]] = {
    C.SREM: lambda a, b: a - a.apply(C.SDIV, b) * b,  # Vulkan leaves OpSRem of a negative undefined
    C.CTTZ: lambda x: (~x & (x - 1)).apply(C.CTPOP),
    C.BSWAP: _swapped,
}
