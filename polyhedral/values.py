"""Integer and pointer variables as polynomials, worked out on demand.

Machine arithmetic wraps, so there are two questions. `ring` gives a polynomial that equals
a value modulo 2**bits, which is always possible. `exact` gives one that equals it as a
signed or unsigned integer. That follows from `nsw`, or from bounds, or else is assumed:
the answer then carries a `Fit`, which the guard must check if the answer is used.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from xcc.ir.build import to_i64
from xcc.ir.nodes import Assign, Const, Expr, Op, Opcode, Type, Var
from xcc.ir.records import dataclass
from xcc.ir.verdict import Reason, Refuse
from xcc.ir.walk import variables
from xcc.polyhedral.bounds import Bounds
from xcc.polyhedral.derived import Derived
from xcc.polyhedral.flow import Flow, Place
from xcc.polyhedral.poly import INT64, Atom, Poly

if TYPE_CHECKING:
    from xcc.polyhedral.induction import Induction
    from xcc.polyhedral.relations import Relations

C = Opcode
T = TypeVar("T")
MOST_STEPS = 15_000  # of this analysis and of the bounds, for one loop
_MOST_TERMS = 48


@dataclass(frozen=True, slots=True)
class Fit:
    """The assumption that `poly` is within `limits` whenever `place` is reached."""

    poly: Poly
    limits: tuple[int, int]
    place: Place


@dataclass(frozen=True, slots=True)
class Term:
    """A polynomial that is right provided that `needs` hold."""

    poly: Poly
    needs: tuple[Fit, ...] = ()

    def joined(self, poly: Poly, *others: Term) -> Term:
        """`poly`, with the needs of this term and the others."""
        needs = self.needs
        for other in others:
            needs += other.needs
        return Term(poly, tuple(dict.fromkeys(needs)) if len(needs) > 1 else needs)


def limits_of(kind: Type, *, signed: bool) -> tuple[int, int]:
    """For 64 bits and unsigned, only the half that a guard can compute with."""
    half = 1 << (kind.bits - 1)
    return (-half, half - 1) if signed else (0, min(2 * half - 1, INT64[1]))


class Values:
    """The three parts of the analysis call one another: whoever makes this sets the other two."""

    induction: Induction
    relations: Relations

    def __init__(self, flow: Flow, name_of: Callable[[Expr], str]) -> None:
        self.flow = flow
        self.derived = Derived()
        self.bounds = Bounds(self.derived)
        self.assumed: dict[Fit, None] = {}
        self._name_of = name_of
        self._atoms: dict[tuple[Expr, bool], Atom] = {}
        self._memory: dict[Hashable, Any] = {}
        self._steps = 0
        self._settled = False

    # Remembering, and trying things out

    def remember(self, key: Hashable, work_out: Callable[[], T]) -> T:
        if key not in self._memory:
            self._steps += 1
            if self._steps + self.bounds.steps > MOST_STEPS:
                raise Refuse(Reason.BUDGET, "its subscripts and bounds take too long to analyse")
            self._memory[key] = work_out()
        known: T = self._memory[key]
        return known

    def suppose(self, key: Hashable, value: object) -> None:
        """The answer to give for `key` from now on, as while it is being worked out."""
        self._memory[key] = value

    def recalls(self, key: Hashable) -> bool:
        return key in self._memory

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Forgets afterwards all that was worked out within."""
        before = len(self._memory)
        yield
        while len(self._memory) > before:
            self._memory.popitem()
        self.bounds.forget()

    def assume(self, term: Term) -> Poly:
        """Uses the term: the guard will check its needs."""
        assert not self._settled, "the guard would not check this"
        self.assumed.update(dict.fromkeys(term.needs))
        return term.poly

    def settle(self) -> list[Fit]:
        """All that has been assumed. Nothing more may be."""
        self._settled = True
        return list(self.assumed)

    def known(self, expr: Expr, *, signed: bool) -> Poly | None:
        """The exact value, at no further cost to the guard."""
        term = self.exact(expr, signed=signed)
        if term is not None and all(fit in self.assumed for fit in term.needs):
            return term.poly
        return self._opaque(expr, signed)

    # Atoms

    def atom(self, expr: Expr, *, signed: bool = True) -> Atom:
        """`expr` as a quantity of its own."""
        if (expr, signed) not in self._atoms:
            homes = [self.flow.home(var) for var in variables(expr)]
            atom = self._atoms[expr, signed] = Atom(
                name=self._name_of(expr),
                recipe=lambda _: to_i64(expr, signed=signed),
                position=max((position for _, position in homes), default=-1),
                loops=frozenset().union(*(place.labels for place, _ in homes)),
                limits=limits_of(expr.type, signed=signed),
                is_cursor=expr in self.flow.heads and expr not in self.flow.launch.carried,
                pointer=expr if expr.type is Type.PTR else None,
                source=expr if signed else None,
            )
            self.relations.describe(atom, expr, signed=signed)
        return self._atoms[expr, signed]

    def _opaque(self, expr: Expr, signed: bool) -> Poly | None:
        """None for an unsigned 64-bit value that may be too large for an atom."""
        if signed:
            return Poly.of(self.atom(expr))
        if self.atom(expr).limits[0] >= 0:
            return Poly.of(self.atom(expr))
        return Poly.of(self.atom(expr, signed=False)) if expr.type.bits < 64 else None

    def place_of(self, expr: Expr) -> Place:
        homes = [self.flow.home(var) for var in variables(expr)]
        return max(homes, key=lambda home: home[1])[0] if homes else self.flow.top

    # Modulo 2**bits

    def ring(self, expr: Expr, bits: int = 64) -> Term:
        bits = min(bits, expr.type.bits)
        if isinstance(expr, Const):
            return Term(Poly.of(expr.signed).wrapped(bits))
        return self.remember(("ring", expr, bits), lambda: self._ring(expr, bits))

    def _ring(self, expr: Expr, bits: int) -> Term:
        value = self.flow.value_of(expr)
        term = None
        if isinstance(value, Op) and not value.type.is_float:
            term = self._ring_of_operation(value, bits)
        elif isinstance(expr, Var):
            term = self._through_copies(expr, bits)
        return Term(term.poly.wrapped(bits), term.needs) if term else Term(Poly.of(self.atom(expr)))

    def _ring_of_operation(self, value: Op, bits: int) -> Term | None:
        source = value.args[0]
        if value.code in (C.TRUNC, C.PTRTOINT) or (value.code in (C.ZEXT, C.SEXT) and bits <= source.type.bits):
            return self.ring(source, bits)
        if value.code in (C.ZEXT, C.SEXT):
            return self.exact(source, signed=value.code is C.SEXT)
        return _arithmetic(value, lambda operand: self.ring(operand, bits))

    def _through_copies(self, var: Var, bits: int | None) -> Term | None:
        """For a loop's head, or a variable with the same value on all its edges. No `bits` means signed."""
        if var in self.flow.heads:
            return self.induction.at_head(var, bits)
        if not self.flow.is_join(var):
            return None
        loops = self.flow.home(var)[0].labels
        terms: list[Term] = []
        for here in self.flow.definitions[var]:
            term = self.induction.on_edge(here, bits) if isinstance(here.stmt, Assign) else None
            if term is None or not term.poly.loops() <= loops or (terms and term.poly != terms[0].poly):
                return None
            terms.append(term)
        return terms[0].joined(terms[0].poly, *terms)

    def in_mode(self, expr: Expr, bits: int | None) -> Term | None:
        return self.exact(expr, signed=True) if bits is None else self.ring(expr, bits)

    # As integers

    def exact(self, expr: Expr, *, signed: bool) -> Term | None:
        """None only for an unsigned 64-bit value that may not fit a signed one."""
        if isinstance(expr, Const):
            number = expr.signed if signed else expr.bits
            return Term(Poly.of(number)) if number <= INT64[1] else None
        if expr.type is Type.PTR and signed:  # addresses do not wrap around
            return self.ring(expr)
        return self.remember(("exact", expr, signed), lambda: self._exact(expr, signed))

    def _exact(self, expr: Expr, signed: bool) -> Term | None:
        value = self.flow.value_of(expr)
        term = None
        if isinstance(value, Op):
            if value.code is C.ZEXT or (signed and value.code in (C.SEXT, C.PTRTOINT)):
                term = self.exact(value.args[0], signed=value.code is C.SEXT)
            elif signed and value.nsw:
                term = _arithmetic(value, lambda operand: self.exact(operand, signed=True))
        elif isinstance(expr, Var) and signed:
            term = self._through_copies(expr, None)
        term = term or self._unwrapped(expr, signed)
        if term is not None:
            return term
        opaque = self._opaque(expr, signed)
        return None if opaque is None else Term(opaque)

    def _unwrapped(self, expr: Expr, signed: bool) -> Term | None:
        """The ring's polynomial, if it does not wrap or if the guard can check that."""
        term = self.ring(expr)
        fit = self.fit(term.poly, limits_of(expr.type, signed=signed), self.place_of(expr))
        if self.holds(fit):
            return term
        # Narrow values are mostly cut short on purpose, but a narrow counter is not meant to wrap.
        meant_to_fit = expr.type.bits >= 32 or self.induction.is_counter(expr)
        return term.joined(term.poly, Term(term.poly, (fit,))) if meant_to_fit and self.can_check(fit) else None

    def fit(self, poly: Poly, limits: tuple[int, int], place: Place) -> Fit:
        return Fit(poly, limits, place if poly.loops() else self.flow.top)

    def holds(self, fit: Fit) -> bool:
        low, high = fit.poly.limits()
        if fit.limits[0] <= low and high <= fit.limits[1]:
            return True
        return not self.induction.is_open(fit.poly) and self.bounds.within(
            fit.poly, fit.limits, self.relations.facts(fit.place)
        )

    def can_check(self, fit: Fit) -> bool:
        if self.induction.is_open(fit.poly):
            return True  # decided when the loop's count is known
        # With so large a factor it is a hash, which wraps by design.
        if (
            any(abs(factor) >= 1 << 24 and monomial for monomial, factor in fit.poly.terms.items())
            and fit.limits[1] < INT64[1]
        ):
            return False
        return self.bounds.interval(fit.poly, self.relations.facts(fit.place)) is not None


def _arithmetic(value: Op, term_of: Callable[[Expr], Term | None]) -> Term | None:
    code, (first, *rest) = value.code, value.args
    if code is C.SHL and isinstance(rest[0], Const) and rest[0].bits < value.type.bits:
        left = term_of(first)
        return left and left.joined(left.poly * (1 << rest[0].bits))
    if code not in (C.ADD, C.PTRADD, C.SUB, C.MUL) or not (left := term_of(first)) or not (right := term_of(rest[0])):
        return None
    if code is not C.MUL:
        poly = left.poly - right.poly if code is C.SUB else left.poly + right.poly
    elif left.poly.loops() and right.poly.loops():
        return None
    else:
        poly = left.poly * right.poly
    small = len(poly.terms) <= _MOST_TERMS and all(len(monomial) <= 6 for monomial in poly.terms)
    return left.joined(poly, right) if small else None
