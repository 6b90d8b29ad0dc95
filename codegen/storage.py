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
        end = op(Opcode.CHECKED_ADD, self.size, padded)
        self.setup.append(Require(op(Opcode.SGE, size, i64(0))))
        if isinstance(end, Const):
            self.size = end
        else:
            self.size = self._names.var("offset", Type.I64)
            self.setup.append(Assign(self.size, end))

    def pointers(self, wanted: Iterable[Var]) -> Body:
        """Assigns those of `wanted` that were reserved here."""
        return tuple(Assign(var, self._addresses[var]) for var in wanted if var in self._addresses)


def place_allocations(body: Body, scratch: Area, names: Names) -> Body:
    """Leaves the small `Alloc`s, which the printer puts on the stack, and moves the rest to `scratch`."""
    on_stack = 0

    def visit(stmt: Stmt) -> Body:
        nonlocal on_stack
        if not isinstance(stmt, Alloc):
            return (stmt,)
        if isinstance(stmt.size, Const) and stmt.size.bits <= min(_LARGEST_ON_STACK, _STACK_BUDGET - on_stack):
            on_stack += stmt.size.bits
            return (stmt,)
        pointer = names.var(stmt.target.name, Type.PTR)
        scratch.reserve(pointer, stmt.size)
        return (Assign(stmt.target, pointer),)

    return rewrite(body, visit)
