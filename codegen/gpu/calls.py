"""The calls of the C library that a device may stand in for."""

from __future__ import annotations

from xcc.codegen.gpu.checks import give_up_if
from xcc.codegen.gpu.kernel import Unsuited
from xcc.ir.build import const, op
from xcc.ir.nodes import Assign, Body, Call, Opcode, Stmt
from xcc.ir.walk import rewrite, statements

_SQUARE_ROOTS = ("sqrt", "sqrtf")


def check_calls_are_exact(body: Body) -> None:
    for stmt in statements(body):
        if isinstance(stmt, Call) and stmt.name not in _SQUARE_ROOTS:
            raise Unsuited(f"it calls `{stmt.name}`, whose bits depend on the C library; -fxcc-math=fast allows that")


def with_square_roots(body: Body, item: int) -> Body:
    """Makes them the instruction, and leaves setting errno to the CPU."""

    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, Call) or stmt.name not in _SQUARE_ROOTS:
            return (stmt,)
        (value,) = stmt.args
        domain_error = give_up_if(op(Opcode.FLT, value, const(value.type, 0)), item) if stmt.sets_errno else ()
        return (*domain_error, Assign(stmt.targets[0], op(Opcode.SQRT, value)))

    return rewrite(body, visit)
