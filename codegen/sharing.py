"""Computes each value of a guard once.

The proof spells out every bound by itself, so about half of a guard repeats the other half. clang would take long to
find that out, and does not look at all where the guard is not optimised. A checked operation is shared like any
other: an overflow at its first evaluation stays noted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from xcc.codegen.tidy import may_fault
from xcc.ir.build import Names
from xcc.ir.nodes import Assign, Body, Expr, Op, Opcode, Stmt, Var
from xcc.ir.walk import map_bodies, map_operands, operands, read_in, rewrite, statements, targets, variables

_CHECKED = (Opcode.CHECKED_ADD, Opcode.CHECKED_MUL)


def with_shared_values(body: Body, wanted: Collection[Var], names: Names) -> Body:
    """`wanted` are the variables that are read outside `body`."""
    shared = _Sharing(body, names).body(body, {})
    read = {*wanted, *read_in(shared)}

    def unless_idle_copy(stmt: Stmt) -> Body:
        is_idle = isinstance(stmt, Assign) and not isinstance(stmt.value, Op) and stmt.target not in read
        return () if is_idle else (stmt,)

    return rewrite(shared, unless_idle_copy)


class _Sharing:
    """`known` maps a copy to its source, and an operation to its variable, for the rest of one statement list.

    It speaks only of *settled* variables: those whose only assignment has been passed.
    """

    def __init__(self, body: Body, names: Names) -> None:
        self._names = names
        self._assignments = Counter(var for stmt in statements(body) for var in targets(stmt))
        self._unsettled = set(self._assignments)
        self._uses: Counter[Expr] = Counter()
        pending = [expr for stmt in statements(body) for expr in operands(stmt)]
        while pending:
            if isinstance(expr := pending.pop(), Op):
                self._uses[expr] += 1
                pending += expr.args if self._uses[expr] == 1 else ()

    def body(self, body: Body, outer: dict[Expr, Expr]) -> Body:
        known, result = dict(outer), list[Stmt]()
        for original in body:
            if isinstance(original, Assign) and self._assignments[original.target] == 1:
                value = self._looked_up(original.value, known, result)
                if self._is_settled(value):
                    known.update({value: original.target} if isinstance(value, Op) else {original.target: value})
                stmt: Stmt = Assign(original.target, value)
            else:
                stmt = map_operands(original, lambda expr: self._shared(expr, known, result))
            self._unsettled -= {var for var in targets(stmt) if self._assignments[var] == 1}
            result.append(map_bodies(stmt, lambda inner: self.body(inner, known)))
        return tuple(result)

    def _is_settled(self, expr: Expr) -> bool:
        return self._unsettled.isdisjoint(variables(expr))

    def _looked_up(self, expr: Expr, known: dict[Expr, Expr], before: list[Stmt]) -> Expr:
        if isinstance(expr, Op):
            expr = Op(expr.code, expr.type, tuple([self._shared(arg, known, before) for arg in expr.args]), expr.nsw)
        return known.get(expr, expr)

    def _shared(self, expr: Expr, known: dict[Expr, Expr], before: list[Stmt]) -> Expr:
        """Gives an operation that may come again a variable, which is assigned at the end of `before`."""
        value = self._looked_up(expr, known, before)
        if not isinstance(value, Op) or (value.code not in _CHECKED and self._uses[expr] < 2):
            return value
        if not self._is_settled(value) or may_fault(value):
            return value
        held = known[value] = self._names.var("", value.type)
        before.append(Assign(held, value))
        return held
