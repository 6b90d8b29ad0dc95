"""Reads addresses as polynomials, to tell how they move from one iteration to the next.

Only 64-bit sums and products are opened, since those obey the ring laws whether or not they
wrap. Any other expression is an atom.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache

from xcc.ir.build import i64, op
from xcc.ir.nodes import Assign, Body, Const, Expr, Op, Opcode, Var
from xcc.ir.walk import statements, targets, variables

Monomial = frozenset[tuple[Expr, int]]  # atoms, with their powers
Polynomial = Mapping[Monomial, int]  # no coefficient is zero

LINE_BYTES = 64  # of the cache

_ONE: Monomial = frozenset()
_LONG_ROW = 1024  # bytes
_MAX_TERMS = 64
_SIGN = 1 << 63
_LARGEST_FACTOR = 8  # the size of the largest element
_KEEP_FACTORS = (Opcode.ADD, Opcode.SUB, Opcode.CHECKED_ADD, Opcode.SMIN, Opcode.SMAX, Opcode.SEXT, Opcode.ZEXT)


@cache
def polynomial(expr: Expr) -> Polynomial:
    if isinstance(expr, Const):
        return {_ONE: expr.signed} if expr.bits else {}
    if isinstance(expr, Op) and expr.type.bits == 64:
        if expr.code in (Opcode.ADD, Opcode.PTRADD, Opcode.SUB):
            return _sum(polynomial(expr.args[0]), polynomial(expr.args[1]), -1 if expr.code is Opcode.SUB else 1)
        if expr.code is Opcode.SHL and isinstance(expr.args[1], Const) and expr.args[1].bits < 63:
            return _sum({}, polynomial(expr.args[0]), 1 << expr.args[1].bits)
        if expr.code is Opcode.MUL:
            left, right = map(polynomial, expr.args)
            if len(left) * len(right) <= _MAX_TERMS:
                return _product(left, right)
    return {frozenset({(expr, 1)}): 1}


def _sum(left: Polynomial, right: Polynomial, factor: int) -> Polynomial:
    total = dict(left)
    for monomial, coefficient in right.items():
        total[monomial] = (total.get(monomial, 0) + factor * coefficient + _SIGN) % (2 * _SIGN) - _SIGN
        if not total[monomial]:
            del total[monomial]
    return total


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    if (factor := as_number(right)) is not None:
        return _sum({}, left, factor)
    total: Polynomial = {}
    for monomial, coefficient in left.items():
        powers = Counter(dict(monomial))
        row = {frozenset((powers + Counter(dict(other))).items()): value for other, value in right.items()}
        total = _sum(total, row, coefficient)
    return total


def as_number(value: Polynomial | None) -> int | None:
    return value.get(_ONE, 0) if value is not None and value.keys() <= {_ONE} else None


def difference(first: Expr, second: Expr) -> Polynomial:
    """`second - first`."""
    return _sum(polynomial(second), polynomial(first), -1)


@cache
def distance(first: Expr, second: Expr) -> int | None:
    """`second - first`, if that is one number for all values of the variables."""
    return as_number(difference(first, second))


def mentions(expr: Expr, among: Collection[Var]) -> bool:
    for var in _distinct_variables(expr):  # noqa: SIM110 - every pass asks this, and a generator doubles its time
        if var in among:
            return True
    return False


@cache
def _distinct_variables(expr: Expr) -> frozenset[Var]:
    return frozenset(variables(expr))


def stride(expr: Expr, counters: Collection[Var], unsteady: Collection[Var]) -> Polynomial | None:
    """What `expr` gains when each of `counters` gains one, or None if that is not always the same.

    The variables of `unsteady` that are not counters change in unknown ways meanwhile.
    """
    total: Polynomial = {}
    for monomial, coefficient in polynomial(expr).items():
        moving = [(atom, power) for atom, power in monomial if mentions(atom, counters) or mentions(atom, unsteady)]
        if not moving:
            continue
        atom, power = moving[0]
        if len(moving) > 1 or power > 1 or not isinstance(atom, Var) or atom not in counters:
            return None
        total = _sum(total, {monomial - {(atom, 1)}: coefficient}, 1)
    return total


def is_far(step: Polynomial | None) -> bool:
    """Whether a stride is likely to be that of a long row, which the CPU's own prefetcher does not follow."""
    return step is not None and ((known := as_number(step)) is None or abs(known) >= _LONG_ROW)


Factors = Mapping[Var, int]  # for some variables, a power of two that divides every value


def known_factors(body: Body) -> Factors:
    """For the variables that `body` assigns once, with a sum or a product."""
    assignments = Counter(var for stmt in statements(body) for var in targets(stmt))
    factors: dict[Var, int] = {}
    for stmt in statements(body):
        if isinstance(stmt, Assign) and assignments[stmt.target] == 1:
            factors[stmt.target] = factor_of(stmt.value, factors)
    return factors


def factor_of(expr: Expr, factors: Factors) -> int:
    """A power of two that divides `expr`."""
    if isinstance(expr, Const):
        return min(expr.bits & -expr.bits or _LARGEST_FACTOR, _LARGEST_FACTOR)
    if not isinstance(expr, Op):
        return factors.get(expr, 1) if isinstance(expr, Var) else 1
    known = [factor_of(arg, factors) for arg in expr.args]
    if expr.code in (Opcode.MUL, Opcode.CHECKED_MUL):
        return min(known[0] * known[1], _LARGEST_FACTOR)
    if expr.code is Opcode.SHL and isinstance(count := expr.args[1], Const) and count.bits < expr.type.bits:
        return min(known[0] << count.bits, _LARGEST_FACTOR)
    return min(known) if expr.code in _KEEP_FACTORS else 1


@cache
def split(address: Expr) -> tuple[Expr, Expr]:
    """The pointer that `address` starts from, and the bytes added to it."""
    if isinstance(address, Op) and address.code is Opcode.PTRADD:
        root, offset = split(address.args[0])
        return root, op(Opcode.ADD, offset, address.args[1])
    return address, i64(0)
