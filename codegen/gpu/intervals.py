"""Bounds on the integers of an iteration, as code that the host runs for each tile.

A variable lies within the union of all that is assigned to it, and within what the tests on
its path allow. So a clamped row number is bounded by the tile's rows, not by the image's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from xcc.codegen.gpu.host_values import HostValues
from xcc.codegen.gpu.paths import Paths, facts_of
from xcc.ir.build import SWAPPED, all_of, i64, op, to_i64
from xcc.ir.nodes import Assign, Const, Expr, For, Op, Opcode, Stmt, Type, Var

C = Opcode
Facts = tuple[Op, ...]

_DEEPEST = 40  # definitions followed from one value
_WIDEST_USEFUL = 1 << 20  # a mask or a shift that leaves more values than this bounds no subscript usefully
_FAR = 1 << 40  # stands in for the bounds of a value that is not assigned in this tile
_ZERO = i64(0)


class Interval(NamedTuple):
    """Inclusive bounds on the signed value, as i64. None is no bound but the type's."""

    low: Expr | None = None
    high: Expr | None = None

    @property
    def ends(self) -> tuple[Expr, Expr] | None:
        return (self.low, self.high) if self.low and self.high else None


def _limits(kind: Type) -> tuple[Const, Const]:
    return i64(-1 << (kind.bits - 1)), i64((1 << (kind.bits - 1)) - 1)


def _of_type(kind: Type) -> Interval:
    return Interval(*_limits(kind)) if kind.bits <= 16 else Interval()


class Intervals:
    """`indices` are the variables that the iteration reads but does not assign."""

    def __init__(self, paths: Paths, indices: Mapping[Var, Interval], host: HostValues) -> None:
        self._paths, self._host = paths, host
        self._known = dict(indices)
        self._tests: Mapping[Var, Expr] = {}
        self._depth = 0

    def of(self, expr: Expr, facts: Facts = ()) -> Interval:
        if self._host.is_uniform(expr):
            value = self._host.keep(to_i64(expr))
            return Interval(value, value)
        if isinstance(expr, Op) and expr.type.is_int and expr.type is not Type.I1:
            found = self._operation(expr, facts)
        else:
            found = self._variable(expr) if isinstance(expr, Var) and expr.type.is_int else Interval()
        for code, other in _facts_about(expr, facts):
            found = self._narrowed(found, code, self.of(other), expr.type)
        whole = _of_type(expr.type)
        return Interval(found.low or whole.low, found.high or whole.high)

    def may_hold(self, facts: Facts) -> Expr:
        """False only if no iteration of the tile meets all the facts."""
        conditions = []
        for fact in facts[-2:]:  # the latest are the likeliest to tell, and each costs code
            for code, (left, right) in ((fact.code, fact.args), (SWAPPED[fact.code], fact.args[::-1])):
                if code in (C.SLT, C.SLE, C.EQ) and (low := self.of(left).low) and (high := self.of(right).high):
                    conditions.append(op(C.SLT if code is C.SLT else C.SLE, low, high))
        return self._host.keep(all_of(conditions))

    def _op(self, code: Opcode, *args: Expr) -> Expr:
        return self._host.keep(op(code, *args))

    def _both(self, code: Opcode, first: Expr | None, second: Expr | None) -> Expr | None:
        return (
            first
            if first == second and code in (C.SMIN, C.SMAX)
            else first and second and self._op(code, first, second)
        )

    def _either(self, code: Opcode, first: Expr | None, second: Expr | None) -> Expr | None:
        return self._both(code, first, second) or first or second

    def _plus(self, bound: Expr | None, amount: int) -> Expr | None:
        return bound and self._op(C.CHECKED_ADD, bound, i64(amount))

    def _negated(self, value: Interval) -> Interval:
        return Interval(*(self._both(C.CHECKED_MUL, end, i64(-1)) for end in value[::-1]))

    def _only_if(self, condition: Expr, value: tuple[Expr, Expr], otherwise: tuple[Expr, Expr]) -> Interval:
        kept = self._host.keep(condition)
        return Interval(*(self._op(C.SELECT, kept, end, other) for end, other in zip(value, otherwise, strict=True)))

    def _narrowed(self, value: Interval, code: Opcode, other: Interval, kind: Type) -> Interval:
        """`value`, given that it compares so with something in `other`."""
        low = high = None
        if code in (C.SLT, C.SLE, C.EQ):
            high = self._plus(other.high, -(code is C.SLT))
        if code in (C.SGT, C.SGE, C.EQ):
            low = self._plus(other.low, code is C.SGT)
        if code in (C.ULT, C.ULE) and (ends := other.ends) and not value.ends:
            most = self._op(C.CHECKED_ADD, ends[1], i64(-(code is C.ULT)))
            low, high = self._only_if(op(C.SGE, ends[0], _ZERO), (_ZERO, most), _limits(kind))
        return Interval(self._either(C.SMAX, value.low, low), self._either(C.SMIN, value.high, high))

    def _variable(self, var: Var) -> Interval:
        if var not in self._known and self._depth < _DEEPEST:
            self._known[var] = Interval()  # what a cycle of definitions sees
            outer = self._tests
            self._depth += 1
            arms = [(self._assigned(stmt, path.facts), path.facts) for stmt, path in self._paths.definitions[var]]
            self._depth -= 1
            self._tests = outer
            self._known[var] = self._union(arms)
        return self._known.get(var, Interval())

    def _assigned(self, stmt: Stmt, facts: Facts) -> Interval:
        self._tests = self._paths.tests_at.get(id(stmt), {})
        if isinstance(stmt, For):
            return Interval(_ZERO, self._plus(self.of(stmt.count, facts).high, -1))
        return self.of(stmt.value, facts) if isinstance(stmt, Assign) else Interval()

    def _union(self, arms: Sequence[tuple[Interval, Facts]]) -> Interval:
        if len(arms) < 2:
            return arms[0][0] if arms else Interval()

        def extreme(side: int, code: Opcode, neutral: int) -> Expr | None:
            ends = [(end, facts) for value, facts in arms if (end := value[side])]
            if len(ends) < len(arms):
                return None
            taken = (self._op(C.SELECT, self.may_hold(facts), end, i64(neutral)) for end, facts in ends)
            return self._extreme(code, taken)

        return Interval(extreme(0, C.SMIN, _FAR), extreme(1, C.SMAX, -_FAR))

    def _wrapped(self, exact: Interval, kind: Type) -> Interval:
        """The bounds of a value whose true result may not fit its type."""
        if not (ends := exact.ends):
            return Interval()
        if kind.bits == 64:  # the arithmetic of the bounds is checked
            return exact
        least, most = _limits(kind)
        return self._only_if(op(C.AND, op(C.SGE, ends[0], least), op(C.SLE, ends[1], most)), ends, (least, most))

    def _unsigned(self, value: Interval, kind: Type) -> Interval:
        if not (ends := value.ends):
            return Interval(_ZERO)
        return self._only_if(op(C.SGE, ends[0], _ZERO), ends, (_ZERO, i64((1 << kind.bits) - 1)))

    def _extreme(self, code: Opcode, values: Iterable[Expr]) -> Expr:
        return reduce(lambda first, second: self._op(code, first, second), values)

    def _corners(self, first: Interval, second: Interval, combine: Callable[[Expr, Expr], Expr]) -> Interval:
        """For an operation that is monotonic in each operand."""
        if not first.ends or not second.ends:
            return Interval()
        values = [combine(a, b) for a in dict.fromkeys(first.ends) for b in dict.fromkeys(second.ends)]
        return Interval(self._extreme(C.SMIN, values), self._extreme(C.SMAX, values))

    def _operation(self, node: Op, facts: Facts) -> Interval:
        code, kind, args = node.code, node.type, node.args

        def operand(number: int) -> Interval:
            return self.of(args[number], facts)

        if code in (C.ZEXT, C.SEXT) and args[0].type is Type.I1:
            return Interval(_ZERO, i64(1)) if code is C.ZEXT else Interval(i64(-1), _ZERO)
        match code:
            case C.SEXT:
                return operand(0)
            case C.ZEXT:
                return self._unsigned(operand(0), args[0].type)
            case C.TRUNC:
                return self._wrapped(operand(0), kind)
            case C.ADD | C.SUB | C.MUL | C.SHL:
                exact = self._arithmetic(node, operand(0), operand(1))
                return exact if node.nsw else self._wrapped(exact, kind)
            case C.SMIN | C.SMAX:
                first, second = operand(0), operand(1)
                low, high = (self._both, self._either) if code is C.SMIN else (self._either, self._both)
                return Interval(low(code, first.low, second.low), high(code, first.high, second.high))
            case C.SELECT:
                arms = [(*facts, *facts_of(args[0], self._tests, holds=holds)) for holds in (True, False)]
                return self._union([(self.of(arm, known), known) for arm, known in zip(args[1:], arms, strict=True)])
            case C.ABS if ends := operand(0).ends:
                lowest = self._op(C.CHECKED_MUL, ends[0], i64(-1))
                return self._wrapped(Interval(_ZERO, self._op(C.SMAX, ends[1], lowest)), kind)
            case C.CTPOP | C.CTLZ | C.CTTZ:
                return Interval(_ZERO, i64(kind.bits))
            case C.AND | C.UMIN | C.UREM | C.SREM:
                return self._limited(node, operand(0), operand(1))
            case C.OR | C.XOR if (first := operand(0)).ends and (second := operand(1)).ends:
                total = self._arithmetic(Op(C.ADD, kind, args), first, second)
                return self._if_natural((first, second), Interval(_ZERO, total.high), kind)
            case C.LSHR | C.ASHR | C.SDIV | C.UDIV:
                return self._quotient(node, operand(0), operand(1))
        return Interval()

    def _arithmetic(self, node: Op, first: Interval, second: Interval) -> Interval:
        if node.code in (C.ADD, C.SUB):
            second = self._negated(second) if node.code is C.SUB else second
            return Interval(*(self._both(C.CHECKED_ADD, a, b) for a, b in zip(first, second, strict=True)))
        if node.code is C.SHL:
            if not isinstance(count := node.args[1], Const) or count.bits > 31:
                return Interval()
            second = Interval(i64(1 << count.bits), i64(1 << count.bits))
        if any(isinstance(arg, Const) and abs(arg.signed) > _WIDEST_USEFUL for arg in node.args) and not node.nsw:
            return Interval()  # a hash
        return self._corners(first, second, lambda a, b: self._op(C.CHECKED_MUL, a, b))

    def _if_natural(self, operands: Sequence[Interval], result: Interval, kind: Type) -> Interval:
        """`result`, which holds if no operand is negative."""
        lows = [value.low for value in operands if value.low]
        if len(lows) < len(operands) or not (ends := result.ends):
            return Interval()
        fits = op(C.SLE, ends[1], _limits(kind)[1])
        return self._only_if(all_of((fits, *(op(C.SGE, low, _ZERO) for low in lows))), ends, _limits(kind))

    def _limited(self, node: Op, first: Interval, second: Interval) -> Interval:
        """For an operation whose result is no larger than its second operand."""
        if node.code in (C.AND, C.UMIN) and not self._host.is_uniform(node.args[1]) and first.ends:
            first, second = second, first
        if isinstance(second.high, Const) and not 0 <= second.high.signed <= _WIDEST_USEFUL and node.code is C.AND:
            return Interval()
        high = self._plus(second.high, -(node.code in (C.UREM, C.SREM)))
        low: Expr | None = _ZERO
        if node.code is C.SREM:
            low = self._negated(Interval(None, high)).low
            low = low and self._either(C.SMAX, low, self._both(C.SMIN, first.low, _ZERO))
        return self._if_natural((second,), Interval(low, high), node.type)

    def _quotient(self, node: Op, first: Interval, second: Interval) -> Interval:
        code, kind = node.code, node.type
        if code in (C.LSHR, C.ASHR):
            if not isinstance(count := node.args[1], Const) or not 0 < count.bits < kind.bits:
                return Interval()
            shift, most = i64(count.bits), (1 << (kind.bits - count.bits)) - 1
            if not (ends := first.ends):
                return Interval(_ZERO, i64(most)) if code is C.LSHR and most < _WIDEST_USEFUL else Interval()
            shifted = self._op(C.ASHR, ends[0], shift), self._op(C.ASHR, ends[1], shift)
            if code is C.ASHR:
                return Interval(*shifted)
            return self._only_if(op(C.SGE, ends[0], _ZERO), shifted, (_ZERO, i64(most)))
        if not second.low:
            return Interval()
        result = self._corners(first, second, lambda a, b: self._op(C.SDIV, a, self._op(C.SMAX, b, i64(1))))
        return self._if_natural((first, second) if code is C.UDIV else (second,), result, kind)


def _facts_about(expr: Expr, facts: Facts) -> Iterator[tuple[Opcode, Expr]]:
    for fact in facts:
        if fact.args[0] == expr:
            yield fact.code, fact.args[1]
        elif fact.args[1] == expr:
            yield SWAPPED[fact.code], fact.args[0]
