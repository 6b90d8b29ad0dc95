"""The calls of the C library that a device may stand in for."""

from __future__ import annotations

from xcc.codegen.gpu.checks import give_up_if
from xcc.codegen.gpu.kernel import Unsuited
from xcc.ir.build import Names, const, op
from xcc.ir.nodes import Assign, Body, Call, Opcode, Stmt
from xcc.ir.walk import rewrite


def without_library_calls(body: Body, item: int, names: Names, *, exact: bool) -> Body:
    """A square root becomes the instruction. Other calls stay only where they need not be exact."""

    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, Call):
            return (stmt,)
        if stmt.name in ("sqrt", "sqrtf"):
            (value,) = stmt.args
            # Exact code gives up on the NaN anyway.
            sets_errno = give_up_if(op(Opcode.FLT, value, const(value.type, 0)), item) * (stmt.sets_errno and not exact)
            return (*sets_errno, Assign(stmt.targets[0], op(Opcode.SQRT, value)))
        if exact:
            raise Unsuited(f"it calls `{stmt.name}`, whose bits depend on the C library; -fxcc-math=fast allows that")
        return (stmt,)

    return rewrite(body, visit)
