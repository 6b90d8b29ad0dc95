"""Lays out a thread's scratch and the shared buffer.

Sizes are known only at the launch, so a layout is IR: statements at the end of `setup`
compute the offsets, and statements at the start of a piece add them to the area's address.
"""

from __future__ import annotations

from collections.abc import Iterable

from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Alloc, Assign, Body, Const, Expr, Opcode, Require, Stmt, Type, Var
from xcc.ir.walk import rewrite

ALIGNMENT = 64

# Kernels also run on the calling thread, whose stack may be small.
_LARGEST_ON_STACK = 4096
_STACK_BUDGET = 16384


class Area:
    """Memory at `base`, handed out in aligned parts."""

    def __init__(self, base: Var, names: Names) -> None:
        self.base = base
        self.size: Expr = i64(0)
        self.setup: list[Stmt] = []
        self._names = names
        self._addresses: dict[Var, Expr] = {}

    def reserve(self, pointer: Var, size: Expr) -> None:
        """`size` reads only variables of `setup`. One that is negative or too large fails the guard."""
        self._addresses[pointer] = op(Opcode.PTRADD, self.base, self.size)
        padded = op(Opcode.AND, op(Opcode.CHECKED_ADD, size, i64(ALIGNMENT - 1)), i64(-ALIGNMENT))
        self.setup.append(Require(op(Opcode.SGE, size, i64(0))))
        self.size = self._kept(op(Opcode.CHECKED_ADD, self.size, padded))

    def place_each(self, alternatives: Iterable[Body]) -> list[Body]:
        """Places the allocations of pieces that never run at once, in the same bytes."""
        start = largest = self.size
        placed = []
        for body in alternatives:
            self.size = start
            placed.append(self._place(body))
            if self.size not in (start, largest):
                largest = self._kept(op(Opcode.SMAX, largest, self.size))
        self.size = largest
        return placed

    def _place(self, body: Body) -> Body:
        """Leaves the small `Alloc`s, which the printer puts on the stack, and moves the rest here."""
        on_stack = 0

        def visit(stmt: Stmt) -> Body:
            nonlocal on_stack
            if not isinstance(stmt, Alloc):
                return (stmt,)
            if isinstance(stmt.size, Const) and stmt.size.bits <= min(_LARGEST_ON_STACK, _STACK_BUDGET - on_stack):
                on_stack += stmt.size.bits
                return (stmt,)
            pointer = self._names.var(stmt.target.name, Type.PTR)
            self.reserve(pointer, stmt.size)
            return (Assign(stmt.target, pointer),)

        return rewrite(body, visit)

    def _kept(self, value: Expr) -> Expr:
        if isinstance(value, Const):
            return value
        var = self._names.var("offset", Type.I64)
        self.setup.append(Assign(var, value))
        return var

    def pointers(self, wanted: Iterable[Var]) -> Body:
        """Assigns those of `wanted` that were reserved here."""
        return tuple(Assign(var, self._addresses[var]) for var in wanted if var in self._addresses)
