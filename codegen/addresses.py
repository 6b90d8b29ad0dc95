"""Reads addresses as polynomials, to tell how they move from one iteration to the next.

Only 64-bit sums and products are opened, since those obey the ring laws whether or not they
wrap. Any other expression is an atom.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from xcc.ir.build import i64, op
from xcc.ir.nodes import Const, Expr, Op, Opcode, Var
from xcc.ir.walk import variables

Monomial = frozenset[tuple[Expr, int]]  # atoms, with their powers
Polynomial = dict[Monomial, int]  # no coefficient is zero

_ONE: Monomial = frozenset()
_MAX_TERMS = 64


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
        total[monomial] = i64(total.get(monomial, 0) + factor * coefficient).signed
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for monomial, coefficient in left.items():
        powers = Counter(dict(monomial))
        row = {frozenset((powers + Counter(dict(other))).items()): value for other, value in right.items()}
        total = _sum(total, row, coefficient)
    return total


def as_number(value: Polynomial | None) -> int | None:
    return value.get(_ONE, 0) if value is not None and value.keys() <= {_ONE} else None


def distance(first: Expr, second: Expr) -> int | None:
    """`second - first`, if that is one number for all values of the variables."""
    return as_number(_sum(polynomial(second), polynomial(first), -1))


def mentions(expr: Expr, among: Collection[Var]) -> bool:
    return any(var in among for var in variables(expr))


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


def is_multiple(expr: Expr, size: int) -> bool:
    """`size` is a power of two."""
    return all(coefficient % size == 0 for coefficient in polynomial(expr).values())


def split(address: Expr) -> tuple[Expr, Expr]:
    """The pointer that `address` starts from, and the bytes added to it."""
    if isinstance(address, Op) and address.code is Opcode.PTRADD:
        root, offset = split(address.args[0])
        return root, op(Opcode.ADD, offset, address.args[1])
    return address, i64(0)
