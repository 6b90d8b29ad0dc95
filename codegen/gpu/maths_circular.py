"""Sines and their kin, their inverses, and lengths in the plane."""

from __future__ import annotations

from xcc.codegen.gpu.exact_fields import layout_of, magnitude_of
from xcc.codegen.gpu.maths_expansion import Expansion, is_under, is_zero, less_multiple, pinned, polynomial
from xcc.codegen.gpu.maths_fits import ATAN, COS, PI, SIN, pieces
from xcc.codegen.gpu.routine import Value
from xcc.ir.nodes import Opcode, Type

C = Opcode

# The largest angle, and how to cut up a right angle so that its multiples are exact that far.
_ANGLES = {Type.F32: (1e5, 8, 6), Type.F64: (1e9, 23, 5)}


def _reduced(m: Expansion, x: Value) -> tuple[Value, Value, Value]:
    """The nearest count of right angles, as an i32, and the sine and cosine of the rest."""
    largest, bits, parts = _ANGLES[x.type]
    m.require(is_under(x, largest))
    count = (x * float(2 / PI)).apply(C.RINT)
    rest = less_multiple(x, count, pieces(PI / 2, bits, parts))
    square = rest * rest
    sine, cosine = rest + rest * square * polynomial(SIN, square), 1.0 + square * polynomial(COS, square)
    return count.to(C.FPTOSI, Type.I32), sine, cosine


def _turned(count: Value, sine: Value, cosine: Value) -> Value:
    value = (count & 1).equals(0).choose(sine, cosine)
    return (count & 2).equals(0).choose(value, -value)


def sin(m: Expansion, x: Value) -> Value:
    return _turned(*_reduced(m, x))


def cos(m: Expansion, x: Value) -> Value:
    count, sine, cosine = _reduced(m, x)
    return _turned(count + 1, sine, cosine)


def tan(m: Expansion, x: Value) -> Value:
    count, sine, cosine = _reduced(m, x)
    is_even = (count & 1).equals(0)
    return is_even.choose(sine, -cosine) / is_even.choose(cosine, sine)


def _angle(y: Value, x: Value) -> Value:
    """A whole number of half right angles, give or take an arc tangent of at most half of one of those."""
    rise, run = abs(y), abs(x)
    is_steep, is_behind = rise > run, x.reinterpreted() < 0
    low, high = is_steep.choose(run, rise), is_steep.choose(rise, run)
    is_wide = low > 0.414 * high
    slope = is_wide.choose(low - high, low) / is_wide.choose(low + high, is_zero(high).choose(1.0, high))
    square = slope * slope
    rest = slope + slope * square * polynomial(ATAN, square)
    count = is_wide.choose(1.0, is_steep.choose(x.like(2.0), 0.0))
    count, rest = is_behind.choose(4.0 - count, count), (is_steep ^ is_behind).choose(-rest, rest)
    large, small = pieces(PI / 4, layout_of(x.type).places - 2, 2)
    return (count * large + pinned(count * small + rest)).apply(C.COPYSIGN, y)


def _is_easy(x: Value) -> Value:
    """Whether it is zero, or so middling that squares, and quotients of two such, are normal."""
    limit = 2.0 ** (layout_of(x.type).bias // 2 - 1)
    return is_under(x, limit) & (is_zero(x) | ~is_under(x, 1 / limit))


def atan2(m: Expansion, y: Value, x: Value) -> Value:
    m.require(_is_easy(y) & _is_easy(x))
    return _angle(y, x)


def atan(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, 2.0 ** (layout_of(x.type).bias - 1)))
    return _angle(x, x.like(1.0))


def _other_side(m: Expansion, x: Value) -> Value:
    m.require(is_under(x, 2.0) & (abs(x) <= 1.0))
    return (pinned(1.0 - x) * pinned(1.0 + x)).apply(C.SQRT)


def asin(m: Expansion, x: Value) -> Value:
    return _angle(x, _other_side(m, x))


def acos(m: Expansion, x: Value) -> Value:
    return _angle(_other_side(m, x), x)


def hypot(m: Expansion, x: Value, y: Value) -> Value:
    longer = magnitude_of(x).at_least(magnitude_of(y)).reinterpreted()
    m.require(_is_easy(longer))
    return (x * x + y * y).apply(C.SQRT)
