"""Values that are the same in all iterations, so that the host can work them out for a tile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from xcc.codegen.tidy import is_risky_division
from xcc.ir.build import Names
from xcc.ir.nodes import Assign, Body, Expr, Op, Require, Stmt, Table, Var
from xcc.ir.walk import map_operands, rewrite, statements, targets


class HostValues:
    """Collects the statements of `describe`. They run whether or not the program would, so none may fault."""

    def __init__(self, shared: Iterable[Var], names: Names) -> None:
        self.known = set(shared)
        self.statements: list[Stmt] = []
        self.table_sizes: dict[Var, int] = {}
        self._names = names
        self._kept: dict[Expr, Var] = {}

    def is_uniform(self, expr: Expr) -> bool:
        """Float arithmetic never is: the flags that it raises count only where the program raises them."""
        if isinstance(expr, Op):
            return not (is_risky_division(expr) or expr.args[-1].type.is_float) and all(map(self.is_uniform, expr.args))
        return not isinstance(expr, Var) or expr in self.known

    def keep(self, value: Expr) -> Expr:
        """A uniform value as a variable or a constant, worked out once."""
        if not isinstance(value, Op | Table):
            return value
        if value not in self._kept:
            var = self._kept[value] = self._names.var("", value.type)
            self.statements.append(Assign(var, value))
            self.known.add(var)
            if isinstance(value, Table):
                self.table_sizes[var] = len(value.data)
        return self._kept[value]

    def require(self, condition: Expr) -> None:
        self.statements.append(Require(condition))

    def hoist(self, body: Body, others: Iterable[Var]) -> Body:
        """Takes over the body's uniform assignments, but for those of `others`, which other code assigns too.

        Its tables become host memory like any other.
        """
        assignments = Counter(var for stmt in statements(body) for var in targets(stmt))
        assignments.update(others)

        def without_tables(expr: Expr) -> Expr:
            if isinstance(expr, Op):
                return Op(expr.code, expr.type, tuple(map(without_tables, expr.args)), expr.nsw)
            return self.keep(expr)

        def visit(stmt: Stmt) -> Body:
            stmt = map_operands(stmt, without_tables)
            if isinstance(stmt, Assign) and assignments[stmt.target] == 1 and self.is_uniform(stmt.value):
                self.statements.append(stmt)
                self.known.add(stmt.target)
                return ()
            return (stmt,)

        return rewrite(body, visit)
