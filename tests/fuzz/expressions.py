"""Expressions that are defined for every value in memory.

An integer carries a bound on its magnitude, and an operation that could overflow a signed type
moves to a wider or an unsigned one. A float operation always has a run-time operand, since
clang may fold constants to other bits than the machine computes. Nothing sees a NaN's sign.
"""

from __future__ import annotations

from . import places
from .builder import Builder, Place, Scope
from .tree import BOOL, F32, I32, I64, U32, U64, Expr, Type

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
LIBM = ("sqrt", "sqrt", "fabs", "fabs", "floor", "ceil", "exp", "log", "sin", "cos", "tanh", "acos")


def promoted(type: Type) -> Type:
    return I32 if type.size < 4 else type


def load(place: Place) -> Expr:
    return Expr(promoted(place.type), (place.text,), place.type.width)


def literal(value: int) -> Expr:
    return Expr(I32, (str(value),), max(1, value.bit_length()))


def libm(name: str, type: Type) -> str:
    return name + "f" if type == F32 else name


def cast(value: Expr, type: Type) -> Expr:
    """Between integers, or to a float."""
    if value.type == type:
        return value
    keeps = value.type.is_integer and type.kind == "signed" and value.bits < type.width
    return Expr(promoted(type), (f"({type})", value), value.bits if keeps else type.width)


def masked(value: Expr, bits: int) -> Expr:
    return Expr(I32, ("(int)(", value, f" & {2**bits - 1})"), bits)


def _common(left: Type, right: Type) -> Type:
    return max(left, right, key=lambda type: (type.size, type.kind == "unsigned"))


def arithmetic(left: Expr, operator: str, right: Expr) -> Expr:
    type = _common(left.type, right.type)
    bits = left.bits + right.bits if operator == "*" else max(left.bits, right.bits) + 1
    if type.kind == "signed" and bits >= type.width and operator in "+-*":
        type = I64 if bits < 64 and bits % 2 else U32 if type == I32 else U64
        left = cast(left, type)
    bits = type.width if type.kind == "unsigned" else min(bits, type.width)
    return Expr(type, ("(", left, f" {operator} ", right, ")"), bits)


def _select(test: Expr, left: Expr, right: Expr) -> Expr:
    type = _common(left.type, right.type)
    bits = max(left.bits, right.bits) if type.kind == "signed" else type.width
    return Expr(type, ("(", test, " ? ", left, " : ", right, ")"), bits)


def _leaf_place(b: Builder, scope: Scope, type: Type) -> Place:
    known = [place for place in scope.readable if place.type.is_float == type.is_float]
    if scope.in_helper:
        return b.rng.choice(known or scope.readable)
    return b.rng.choice(known[-4:]) if known and b.chance(0.5) else places.read(b, scope, type)


def convert(b: Builder, scope: Scope, value: Expr, type: Type) -> Expr:
    """To a float type, or to some integer."""
    if type.is_float and value.type.is_integer and not scope.in_helper:
        value = arithmetic(value, "^", Expr(I32, (str(b.input("salt", "int")),), 8))
    if type.is_float:
        return cast(value, type)
    return Expr(I32, ("truncated(", value, ")"), 16) if value.type.is_float else value


def _call(b: Builder, scope: Scope, real: bool, depth: int) -> Expr | None:
    known = [(name, type) for name, type in b.functions if type.is_float == real]
    if not known:
        return None
    name, type = b.rng.choice(known)
    first, second = (value(b, scope, type, depth - 1) for _ in range(2))
    return Expr(promoted(type), (f"{name}(", first, ", ", second, ")"), type.width)


def _integer_leaf(b: Builder, scope: Scope) -> Expr:
    kind = b.pick({"load": 7, "counter": 2 * bool(scope.counters), "literal": 1})
    if kind == "counter":
        return Expr(I32, (f"(int){b.rng.choice(scope.counters).index}",), 20)
    if kind == "literal":
        return literal(b.rng.choice((1, 2, 3, 7, 100, 255, 40503)))
    return convert(b, scope, load(_leaf_place(b, scope, b.integer)), I32)


def integer(b: Builder, scope: Scope, depth: int = 2) -> Expr:
    if depth <= 0 or b.chance(0.2):
        return _integer_leaf(b, scope)
    kind = b.pick({"binary": 12, "shift": 2, "divide": 2, "select": 2, "narrow": 1, "real": b.real_share, "call": 2})
    if kind == "call" and (call := _call(b, scope, False, depth)):
        return call
    if kind == "real" and not scope.in_helper:
        return convert(b, scope, real(b, scope, b.real, depth - 1), I32)
    left = integer(b, scope, depth - 1)
    if kind == "narrow":
        return cast(left, b.integer)
    if kind == "shift" and b.chance(0.5):
        return Expr(left.type, ("(", left, f" >> {b.rng.randint(1, 9)})"), left.bits)
    right = integer(b, scope, depth - 1)
    if kind == "shift":
        return Expr(U32, ("((unsigned)", left, " << (", right, " & 31))"), 32)
    if kind == "divide":
        return _quotient(b, scope, left, right)
    if kind == "select":
        return _select(condition(b, scope, depth - 1), left, right)
    return arithmetic(left, b.rng.choice("+++--**&|^"), right)


def _quotient(b: Builder, scope: Scope, left: Expr, right: Expr) -> Expr:
    operator, divisor = b.rng.choice("/%"), _leaf_place(b, scope, b.integer)
    if divisor.type.is_integer and b.chance(0.4):  # traps if a kernel divides in every lane
        type = _common(left.type, promoted(divisor.type))
        return Expr(type, (f"({divisor.text} > 0 ? ", left, f" {operator} {divisor.text} : 0)"), type.width)
    if b.chance(0.5):
        return Expr(left.type, ("(", left, f" {operator} {b.rng.choice((2, 3, 8, 10))})"), left.bits)
    return Expr(left.type, ("(", left, f" {operator} ((int)(", right, " & 7) + 1))"), left.bits)


def _real_leaf(b: Builder, scope: Scope, type: Type) -> Expr:
    kind = "load" if scope.in_helper else b.pick({"load": 10, "input": 1, "integer": 1})
    if kind == "input":
        return cast(load(Place(str(b.input("alpha", b.real.name)), b.real)), type)
    source = _integer_leaf(b, scope) if kind == "integer" else load(_leaf_place(b, scope, type))
    return convert(b, scope, source, type)


def real(b: Builder, scope: Scope, type: Type, depth: int = 2) -> Expr:
    if depth <= 0 or b.chance(0.15):
        return _real_leaf(b, scope, type)
    kind = b.pick({"binary": 12, "literal": 3, "negate": 0.5, "libm": 2, "libm2": 1, "select": 1.5, "call": 2})
    if kind == "call" and (call := _call(b, scope, True, depth)):
        return cast(call, type)
    left = real(b, scope, type, depth - 1)
    if kind == "literal":
        number = b.rng.choice(("0.5", "2.0", "0.1", "3.0", "1.25")) + "f" * (type == F32)
        return Expr(type, ("(", left, f" {b.rng.choice('+-*/')} {number})"))
    if kind == "negate":
        return Expr(type, ("(-", left, ")"))
    if kind == "libm":
        return Expr(type, (f"{libm(b.rng.choice(LIBM), type)}(", left, ")"))
    right = real(b, scope, type, depth - 1)
    if kind == "libm2":  # adding zero turns -0 into +0, between which fmin and fmax may choose
        return Expr(type, (f"{libm(b.rng.choice(('fmin', 'fmax')), type)}(", left, " + 0, ", right, " + 0)"))
    if kind == "select":
        return _select(condition(b, scope, depth - 1), left, right)
    return Expr(type, ("(", left, f" {b.rng.choice('++++--****/')} ", right, ")"))


def value(b: Builder, scope: Scope, type: Type, depth: int = 2) -> Expr:
    """Something that may be assigned to that type."""
    return real(b, scope, type, depth) if type.is_float else integer(b, scope, depth)


def combined(b: Builder, scope: Scope, place: Place, rest: Expr) -> Expr:
    """A value like `rest` that surely depends on `place`."""
    first = convert(b, scope, load(place), rest.type)
    if rest.type.is_float:
        return Expr(rest.type, ("(", first, f" {b.rng.choice('++-*')} ", rest, ")"))
    return arithmetic(first, b.rng.choice("++-^"), rest)


def condition(b: Builder, scope: Scope, depth: int = 1) -> Expr:
    kind = b.pick({"data": 6, "bits": 2, "counter": 2 * bool(scope.counters), "both": 1.5 * (depth > 0)})
    if kind == "both":
        parts = (condition(b, scope, 0), b.rng.choice((" && ", " || ")), condition(b, scope, 0))
    elif kind == "counter":
        counter = b.rng.choice(scope.counters)
        tests = ("% 2 == 0", "% 5 != 1", "> 0", "== 3", f"< {counter.extent} / 2", f"+ 1 < {counter.extent}")
        parts = (f"{counter.index} {b.rng.choice(tests)}",)
    elif kind == "bits" and not scope.in_helper:
        parts = ("(", integer(b, scope, 0), f" & {b.rng.choice((1, 3, 15))}) {b.rng.choice(('==', '!='))} 0")
    else:
        type = scope.readable[0].type if scope.in_helper else b.element_type()
        right = value(b, scope, type, 0) if b.chance(0.5) else literal(b.rng.randint(0, 2))
        parts = (value(b, scope, type, depth), f" {b.rng.choice(COMPARISONS[:4] * 2 + COMPARISONS)} ", right)
    return Expr(BOOL, ("(", *parts, ")"), 1)
