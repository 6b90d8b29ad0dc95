"""Tells which memory each access of an iteration is to: the program's, its own, or a histogram's bins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from enum import Enum

from xcc.codegen.gpu.kernel import Unsuited
from xcc.ir.nodes import Alloc, Assign, Body, Const, Expr, Load, Op, Opcode, Type, Var
from xcc.ir.walk import statements, variables


class Memory(Enum):
    SHARED = "shared"
    PRIVATE = "private"
    BINS = "bins"


class Pointers:
    def __init__(self, body: Body, bins: Collection[Expr]) -> None:
        self._own = set(bins) | {stmt.target for stmt in statements(body) if isinstance(stmt, Alloc)}
        self._bins = set(bins)
        self._loaded = {stmt.target for stmt in statements(body) if isinstance(stmt, Load)}
        self._values: dict[Var, list[Expr]] = defaultdict(list)
        for stmt in statements(body):
            if isinstance(stmt, Assign):
                self._values[stmt.target].append(stmt.value)

    def roots(self, pointer: Expr) -> set[Expr]:
        """The pointers that it may derive from, null aside."""
        found: set[Expr] = set()
        seen: set[Var] = set()
        pending = [pointer]
        while pending:
            expr = pending.pop()
            if isinstance(expr, Op) and expr.code in (Opcode.PTRADD, Opcode.SELECT):
                pending += (arg for arg in expr.args if arg.type is Type.PTR)
            elif isinstance(expr, Var) and expr in self._values:
                pending += () if expr in seen else self._values[expr]
                seen.add(expr)
                found |= self._loaded & {expr}
            elif not (isinstance(expr, Const) and expr.bits == 0):
                found.add(expr)
        return found

    def memory_of(self, pointer: Expr) -> Memory:
        kinds = set(map(self._memory_of_root, self.roots(pointer))) or {Memory.SHARED}
        if len(kinds) > 1:
            raise Unsuited("one pointer may be to a local array or to a constant table")
        return kinds.pop()

    def _memory_of_root(self, root: Expr) -> Memory:
        if root in self._own:
            return Memory.BINS if root in self._bins else Memory.PRIVATE
        if isinstance(root, Op) and self._depends_on_own(root):
            raise Unsuited("it makes a pointer to a local array out of an integer")
        return Memory.SHARED

    def _depends_on_own(self, expr: Expr) -> bool:
        seen: set[Var] = set()
        pending = variables(expr)
        while pending:
            if (var := pending.pop()) not in seen:
                seen.add(var)
                pending += variables(*self._values.get(var, ()))
        return not seen.isdisjoint(self._own)
