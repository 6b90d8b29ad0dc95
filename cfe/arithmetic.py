"""LLVM's operations on scalars, and its intrinsics without effects, as expressions of ours."""

from __future__ import annotations

from collections.abc import Sequence

from xcc.ir.build import any_of, cast, const, negate, op, to_i64
from xcc.ir.nodes import Expr, Opcode, Type

C = Opcode
_ORDERED = {"eq": C.FEQ, "lt": C.FLT, "le": C.FLE, "gt": C.FGT, "ge": C.FGE}
_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_INTRINSICS = {
    code.value: (code, arity)
    for arity, codes in (
        (1, (C.FABS, C.SQRT, C.FLOOR, C.CEIL, C.ROUND, C.RINT, C.NEARBYINT, C.ABS, C.CTPOP, C.CTLZ, C.CTTZ, C.BSWAP)),
        (2, (C.COPYSIGN, C.MINNUM, C.MAXNUM, C.SMIN, C.SMAX, C.UMIN, C.UMAX)),
        (3, (C.FMA,)),
    )
    for code in codes
} | {"trunc": (C.FTRUNC, 1)}
_FLAG_WORDS = frozenset({"nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc", "fast", "samesign"})


def comparison(opcode: str, words: Sequence[str], left: Expr, right: Expr) -> Expr | None:
    predicate = next(word for word in words if word not in _FLAG_WORDS)
    if opcode == "icmp":
        return op(Opcode(predicate), left, right)
    if predicate in ("uno", "ord"):
        unordered = op(C.FUNO, left, right)
        return unordered if predicate == "uno" else negate(unordered)
    if predicate == "une":
        return op(C.FNE, left, right)
    if predicate == "one":
        return op(C.AND, op(C.FNE, left, right), negate(op(C.FUNO, left, right)))
    if predicate[0] == "o":
        return op(_ORDERED[predicate[1:]], left, right)
    opposite = comparison(opcode, ["o" + _OPPOSITE[predicate[1:]]], left, right) if predicate[0] == "u" else None
    return opposite and negate(opposite)


def conversion(opcode: str, kind: Type, value: Expr) -> Expr | None:
    """None for a pointer made from an integer: nothing says what it may point to."""
    if opcode == "inttoptr":
        return None
    if opcode == "ptrtoint":
        return cast(C.TRUNC, kind, to_i64(value))
    return cast(Opcode(opcode), kind, value)


def intrinsic(name: str, args: Sequence[Expr], *, fuses: bool) -> Expr | None:
    """`name` is what follows `llvm.`; `fuses` says whether the user's target has a fused multiply-add."""
    stem = name.partition(".")[0]
    if stem in _INTRINSICS:
        code, arity = _INTRINSICS[stem]
        return op(code, *args[:arity])
    if stem == "fmuladd":
        return op(C.FMA, *args) if fuses else op(C.FADD, op(C.FMUL, args[0], args[1]), args[2])
    if stem == "expect" or name.startswith("threadlocal.address"):
        return args[0]  # the host passes the address of its own thread's copy
    if stem in ("fshl", "fshr"):
        return _funnel_shift(args[0], args[1], args[2], left=stem == "fshl")
    return None


def _funnel_shift(high: Expr, low: Expr, amount: Expr, *, left: bool) -> Expr:
    one, last = const(high.type, 1), const(high.type, high.type.bits - 1)
    by, rest = op(C.AND, amount, last), op(C.AND, op(C.XOR, amount, last), last)
    if left:
        return op(C.OR, op(C.SHL, high, by), op(C.LSHR, op(C.LSHR, low, one), rest))
    return op(C.OR, op(C.SHL, op(C.SHL, high, one), rest), op(C.LSHR, low, by))


def is_class(value: Expr, mask: int) -> Expr:
    """`llvm.is.fpclass`. Each class is a range of bit patterns, so no flag is raised."""
    kind, fraction = (Type.I32, 23) if value.type is Type.F32 else (Type.I64, 52)
    sign = 1 << (kind.bits - 1)
    normal = 1 << fraction
    infinity = sign - normal
    quiet = infinity + normal // 2
    positive = [(0, 0), (1, normal - 1), (normal, infinity - 1), (infinity, infinity)]
    # The mask's bits: signalling NaN, quiet NaN, then from -infinity up to +infinity.
    classes = [[(low + s, high + s) for s in (0, sign)] for low, high in ((infinity + 1, quiet - 1), (quiet, sign - 1))]
    classes += [[(low + sign, high + sign)] for low, high in reversed(positive)] + [[span] for span in positive]
    merged: list[tuple[int, int]] = []
    for low, high in sorted(span for bit, spans in enumerate(classes) if mask >> bit & 1 for span in spans):
        merged.append((merged.pop()[0] if merged and merged[-1][1] + 1 == low else low, high))
    bits = cast(C.BITCAST, kind, value)
    return any_of(op(C.ULE, op(C.SUB, bits, const(kind, low)), const(kind, high - low)) for low, high in merged)
