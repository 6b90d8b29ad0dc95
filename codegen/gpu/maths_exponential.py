"""Exponentials and logarithms, and the functions that are made of them."""

from __future__ import annotations

import math
from fractions import Fraction

from xcc.codegen.gpu.exact_fields import layout_of
from xcc.codegen.gpu.maths_expansion import (
    Expansion,
    is_normal,
    is_under,
    is_zero,
    less_multiple,
    pinned,
    polynomial,
    power_of_two,
    times_power_of_two,
    upper_half,
)
from xcc.codegen.gpu.maths_fits import ATANH, ERF, ERFC, ERFC_CENTRE, EXP, LN2, LN10, pieces
from xcc.codegen.gpu.routine import Value
from xcc.ir.nodes import Opcode, Type

C = Opcode
_BASES = {"e": Fraction(1), "2": LN2, "10": LN10}  # by their natural logarithms


def _expm1_near_zero(r: Value) -> Value:
    return r + r * r * polynomial(EXP, r)


def _two_pieces(step: Fraction, kind: Type) -> list[float]:
    """The first has an exact product with any exponent."""
    return pieces(step, 15 if kind is Type.F32 else 41, 2)


def _reduced(x: Value, base: str = "e") -> tuple[Value, Value]:
    """An i32 k and a small r, for which base^x = 2^k exp(r)."""
    step = LN2 / _BASES[base]
    count = (x * float(1 / step)).apply(C.RINT)
    rest = x - count if step == 1 else less_multiple(x, count, _two_pieces(step, x.type))
    return count.to(C.FPTOSI, Type.I32), rest if base == "e" else rest * float(_BASES[base])


def _in_range(m: Expansion, x: Value, doubling: float) -> Value:
    """The argument of an exponential that doubles with each `doubling`, raised if need be to where that is zero."""
    layout = layout_of(x.type)
    least = 1 - layout.bias - layout.places
    negated = x.reinterpreted() ^ layout.sign
    m.require(is_under(x, (layout.bias + 0.99) * doubling) | negated.apply(C.ULE, layout.infinity))
    m.require_for_errno(is_under(x, -(least + 0.01) * doubling) | negated.equals(layout.infinity))
    return x.at_least((least - 2) * doubling)


def exp(m: Expansion, x: Value, base: str = "e") -> Value:
    count, rest = _reduced(_in_range(m, x, float(LN2 / _BASES[base])), base)
    return times_power_of_two(1.0 + _expm1_near_zero(rest), count)


def _expm1(x: Value) -> Value:
    count, rest = _reduced(x)
    power = power_of_two(count, x.type)
    return power * _expm1_near_zero(rest) + pinned(power - 1.0)


def _easy_exponent(kind: Type) -> float:
    """Up to here, exp is a number that a GPU can divide by."""
    return (layout_of(kind).bias - 2) * float(LN2)


def expm1(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, math.inf) & (x < _easy_exponent(x.type)))
    return _expm1(x.at_least(-40.0))


def sinh(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, _easy_exponent(x.type)))
    excess = _expm1(abs(x))
    return (0.5 * (excess + excess / (excess + 1.0))).apply(C.COPYSIGN, x)


def cosh(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, _easy_exponent(x.type)))
    power = _expm1(abs(x)) + 1.0
    return 0.5 * power + 0.5 / power


def tanh(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, math.inf))
    excess = _expm1(2.0 * abs(x).at_most(20.0))
    return (excess / (excess + 2.0)).apply(C.COPYSIGN, x)


def _logarithm(x: Value) -> tuple[Value, Value]:
    """Of a positive normal number: a whole e and a small l, for which x = 2^e exp(l)."""
    layout, bits = layout_of(x.type), x.reinterpreted()
    exponent = (bits - x.like(math.sqrt(0.5)).reinterpreted()).apply(C.ASHR, layout.places)
    excess = pinned((bits - (exponent << layout.places)).reinterpreted() - 1.0)
    # log(1 + f) = 2 atanh(s), where 2s = f - s f. So the largest term is exact.
    s = excess / (2.0 + excess)
    square = s * s
    rest = excess - s * (excess - 2.0 * square * polynomial(ATANH, square))
    return exponent.resized(Type.I32).to(C.SITOFP, x.type), rest


def log(m: Expansion, x: Value, base: str = "e") -> Value:
    m.require(is_normal(x) & (x > 0.0))
    exponent, rest = _logarithm(x)
    if base != "e":
        rest *= float(1 / _BASES[base])
    if base == "2":
        return exponent + rest
    high, low = _two_pieces(LN2 / _BASES[base], x.type)
    return exponent * high + (exponent * low + rest)


def log1p(m: Expansion, x: Value) -> Value:
    total = pinned(1.0 + x)
    return log(m, total) + (x - pinned(total - 1.0)) / total


def _has_easy_square(x: Value) -> Value:
    return is_under(x, 2.0 ** (layout_of(x.type).bias // 2 - 1))


def asinh(m: Expansion, x: Value) -> Value:
    m.require(_has_easy_square(x))
    square = x * x
    return log1p(m, abs(x) + square / (1.0 + (1.0 + square).apply(C.SQRT))).apply(C.COPYSIGN, x)


def acosh(m: Expansion, x: Value) -> Value:
    m.require(_has_easy_square(x) & (x >= 1.0))
    excess = pinned(x - 1.0)
    return log1p(m, excess + (excess * (x + 1.0)).apply(C.SQRT))


def atanh(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, 1.0))
    size = abs(x)
    return (0.5 * log1p(m, (size + size) / (1.0 - size))).apply(C.COPYSIGN, x)


def power(m: Expansion, x: Value, y: Value) -> Value:
    """2^(y e + y l / ln 2), where the first product is kept exact."""
    layout = layout_of(x.type)
    vanishes = is_zero(x)
    m.require(is_under(y, 2.0**layout.places) & (is_normal(x) | vanishes & (y > 0.0)))
    m.require((x >= 0.0) | y.apply(C.RINT).equals(y))
    exponent, rest = _logarithm(vanishes.choose(1.0, abs(x)))
    high = upper_half(y)
    large, small = pinned(high * exponent), pinned(pinned(y - high) * exponent + y * rest * float(1 / LN2))
    total = large + small
    limited = _in_range(m, total, 1.0)
    count = limited.apply(C.RINT)
    rest = limited.equals(total).choose(pinned(large - count) + small, 0.0)
    size = times_power_of_two(1.0 + _expm1_near_zero(rest * float(LN2)), count.to(C.FPTOSI, Type.I32))
    half = 0.5 * y
    is_odd = y.apply(C.RINT).equals(y) & half.apply(C.RINT).differs(half)
    return vanishes.choose(0.0, size).apply(C.COPYSIGN, is_odd.choose(x, 1.0))


def cbrt(m: Expansion, x: Value) -> Value:
    """A rough exp(log(x) / 3), and one step of Newton's."""
    vanishes = is_zero(x)
    m.require(is_normal(x) | vanishes)
    size = vanishes.choose(1.0, abs(x))
    exponent, rest = _logarithm(size)
    count, rest = _reduced((exponent * float(LN2) + rest) * (1 / 3))
    root = power_of_two(count, x.type) * (1.0 + _expm1_near_zero(rest))
    return vanishes.choose(x, (root - (root - size / (root * root)) * (1 / 3)).apply(C.COPYSIGN, x))


def _tail(size: Value) -> Value:
    """erfc, from 0 to where it is zero. An error in the square would be magnified, so that is taken in two parts."""
    high = upper_half(size)
    count, rest = _reduced(pinned(-(high * high)))
    rest -= pinned(size - high) * (size + high)
    factor = polynomial(ERFC, (size - ERFC_CENTRE) / (size + ERFC_CENTRE)) / (1.0 + 2.0 * size)
    return times_power_of_two(factor + factor * _expm1_near_zero(rest), count)


def erf(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, math.inf))
    size = abs(x).at_most(6.0)
    result = m.variable(size * polynomial(ERF, size * size))
    with m.when(size > 1.0):
        result.set(1.0 - _tail(size))
    return result.apply(C.COPYSIGN, x)


def erfc(m: Expansion, x: Value) -> Value:
    last, beyond = (10.0, 10.5) if x.type is Type.F32 else (27.2, 27.5)  # either side of where it becomes zero
    m.require(is_under(x, math.inf))
    m.require_for_errno(x < last)
    tail = _tail(abs(x).at_most(beyond))
    return (x < 0.0).choose(2.0 - tail, tail)
