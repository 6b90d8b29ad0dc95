"""Polynomials as expressions for the generated code, and values as words for the audit."""

from __future__ import annotations

from functools import reduce

from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Assign, Const, Expr, Load, Op, Opcode, Site, Stmt, Type, Var
from xcc.ir.records import memoised
from xcc.polyhedral.flow import Flow
from xcc.polyhedral.poly import INT64, Atom, Poly, limits_of_term, varying

C = Opcode
_SIGNS = {C.ADD: "+", C.SUB: "-", C.MUL: "*", C.SDIV: "/", C.UDIV: "/", C.SREM: "%", C.UREM: "%", C.SHL: "<<"}
_SIGNS |= {C.LSHR: ">>", C.ASHR: ">>", C.AND: "&"}


def user_name(var: Var) -> str:
    return var.name.partition(".")[0].replace("\N{ONE DOT LEADER}", ".") or "a temporary"


def quoted(site: Site) -> str:
    return f"`{site.text}`" if site.text else "an access in a system header"


def array_name(site: Site) -> str:
    """`a` for `a[i + 1]` or `*a++`."""
    text = site.text.lstrip("*(+-").partition("[")[0].rstrip("+-)")
    return f"`{text}`" if text and "(" not in text else quoted(site)


def describe(flow: Flow, expr: Expr, depth: int = 3) -> str:
    """Roughly how the user would write a value."""
    if isinstance(expr, Const):
        return str(expr.signed)
    value = flow.value_of(expr)
    if isinstance(value, Var):
        made = flow.definitions.get(value)
        return made[0].stmt.site.text if made and isinstance(made[0].stmt, Load) else user_name(value)
    if isinstance(value, Op) and len(value.args) == 1:
        return describe(flow, value.args[0], depth)
    if isinstance(value, Op) and value.code in _SIGNS and depth:
        # The divisor of a hoisted division is wrapped in a choice that avoids a trap.
        left, right = (arg.args[2] if isinstance(arg, Op) and arg.code is C.SELECT else arg for arg in value.args)
        return f"({describe(flow, left, depth - 1)} {_SIGNS[value.code]} {describe(flow, right, depth - 1)})"
    return "..."


class Speller:
    """Spells polynomials as i64 expressions, and computes their invariant parts once, in `out`.

    With `checked` the result is the polynomial's true value, or else the guard fails.
    Without, it is right modulo 2**64, which is enough wherever the true value is known to fit.
    """

    def __init__(self, names: Names, out: list[Stmt], *, checked: bool) -> None:
        self._names = names
        self._out = out
        self._checked = checked
        self._add, self._mul = (C.CHECKED_ADD, C.CHECKED_MUL) if checked else (C.ADD, C.MUL)
        self._named: dict[Expr, Var] = {}
        self._atoms: dict[Atom, Expr] = {}
        self._spelled: dict[Poly, Expr] = {}

    def name(self, value: Expr, like: str = "") -> Expr:
        """A variable that holds `value`, which must be invariant."""
        if not isinstance(value, Op):
            return value
        if value not in self._named:
            self._named[value] = self._names.var(like, value.type)
            self._out.append(Assign(self._named[value], value))
        return self._named[value]

    def __call__(self, poly: Poly) -> Expr:
        if (number := poly.constant) is not None:
            return self.name(self._number(number))
        if (spelled := self._spelled.get(poly)) is None:
            spelled = self._spelled[poly] = self._spell(poly)
        return spelled

    def _spell(self, poly: Poly) -> Expr:
        moving = varying(poly)
        fixed = poly.without(moving)
        if not moving:
            return self.name(self._invariant(fixed))
        number = fixed.terms.get((), 0)
        parts = [op(self._mul, atom.recipe(self), self(poly.coefficient(atom))) for atom in moving]
        parts = [self(fixed - number), *parts, self._number(number)]
        return reduce(lambda a, b: op(self._add, a, b), parts)

    def _invariant(self, poly: Poly) -> Expr:
        # Where the atoms' limits rule out an overflow, there is none to check for.
        small = not self._checked or sum(max(map(abs, limits_of_term(*it))) for it in poly.terms.items()) <= INT64[1]
        add, mul = (C.ADD, C.MUL) if small else (self._add, self._mul)
        total: Expr = i64(0)
        for monomial, factor in reversed(poly.items()):
            term = reduce(lambda a, b: op(mul, a, b), [*map(self._atom, monomial), self._number(factor)])
            total = op(add, total, term)
        return total

    def _atom(self, atom: Atom) -> Expr:
        if atom not in self._atoms:
            self._atoms[atom] = self.name(atom.recipe(self), atom.name if atom.name.isidentifier() else "")
        return self._atoms[atom]

    def _number(self, value: int) -> Expr:
        if self._checked and not INT64[0] <= value <= INT64[1]:
            return Op(C.CHECKED_ADD, Type.I64, (i64(INT64[1]), i64(1)))
        return i64(value)


@memoised
def without_nsw(expr: Expr) -> Expr:
    return Op(expr.code, expr.type, tuple(map(without_nsw, expr.args))) if isinstance(expr, Op) else expr
