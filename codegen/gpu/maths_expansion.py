"""What the formulas of the maths functions are written with."""

from __future__ import annotations

from collections.abc import Iterable

from xcc.codegen.gpu.checks import give_up_if
from xcc.codegen.gpu.exact_fields import layout_of, magnitude_of
from xcc.codegen.gpu.maths_fits import Fit, coefficients
from xcc.codegen.gpu.routine import TWIN, Value, Writer, hidden
from xcc.codegen.gpu.uniforms import RESERVED
from xcc.ir.build import Names, negate
from xcc.ir.nodes import Opcode, Type

C = Opcode


class Expansion(Writer):
    """The statements that stand for one call. `item` labels the block that a thread leaves when it gives up."""

    def __init__(self, names: Names, item: int, *, sets_errno: bool) -> None:
        super().__init__(names)
        self._item = item
        self._sets_errno = sets_errno

    def require(self, condition: Value) -> None:
        for stmt in give_up_if(negate(condition.expr), self._item):
            self.add(stmt)

    def require_for_errno(self, condition: Value) -> None:
        """Where it fails, the formula's result is good, but the library would set errno too."""
        if self._sets_errno:
            self.require(condition)


def pinned(x: Value) -> Value:
    """The same value, which no compiler will merge into the arithmetic that uses it."""
    return x.writer.value(hidden(x.expr, RESERVED))


def polynomial(fit: Fit, x: Value) -> Value:
    *lower, highest = coefficients(fit, double=x.type is Type.F64)
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total


def less_multiple(x: Value, count: Value, pieces: Iterable[float]) -> Value:
    """x - count * sum(pieces), without the cancellation (Cody and Waite's reduction)."""
    for piece in pieces:
        x = pinned(x - count * piece)
    return x


def is_normal(x: Value) -> Value:
    """By its bits, since a device's compiler may assume that floats are finite."""
    layout = layout_of(x.type)
    return (magnitude_of(x) - layout.least_normal).apply(C.ULT, layout.infinity - layout.least_normal)


def is_zero(x: Value) -> Value:
    return magnitude_of(x).equals(0)


def is_under(x: Value, limit: float) -> Value:
    """Whether |x| < limit, which a NaN is not."""
    return magnitude_of(x) < x.like(limit).reinterpreted()


def upper_half(x: Value) -> Value:
    """With so few bits that its square is exact."""
    return (x.reinterpreted() & -1 << (layout_of(x.type).places // 2 + 1)).reinterpreted()


def power_of_two(exponent: Value, kind: Type) -> Value:
    """Of an i32, in the range of normal numbers."""
    layout = layout_of(kind)
    return ((exponent + layout.bias).resized(TWIN[kind]) << layout.places).reinterpreted()


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """Of an i32, in twice that range."""
    half = exponent.apply(C.ASHR, 1)
    return pinned(x * power_of_two(half, x.type)) * power_of_two(exponent - half, x.type)


def exponent_of(x: Value) -> Value:
    """Of a normal number, as an i32."""
    layout = layout_of(x.type)
    return (magnitude_of(x) >> layout.places).resized(Type.I32) - layout.bias
