"""Finds the integer reductions of an inner loop, of which each lane can keep a part."""

from __future__ import annotations

from xcc.codegen.addresses import mentions
from xcc.codegen.liveness import carried_by
from xcc.ir.nodes import Assign, Expr, For, Op, Opcode, Var
from xcc.ir.walk import operands, statements, targets

C = Opcode

_ASSOCIATIVE = (C.ADD, C.AND, C.OR, C.XOR, C.SMIN, C.SMAX, C.UMIN, C.UMAX)


def sums_of(loop: For) -> dict[Var, Opcode]:
    """The carried variables that the loop does nothing with but combine values into, by one operation."""
    carried = sorted((var for var in carried_by(loop) if var.type.is_int), key=lambda var: var.name)
    found = {var: _operation(loop, var, carried) for var in carried}
    return {var: code for var, code in found.items() if code}


def _operation(loop: For, var: Var, carried: list[Var]) -> Opcode | None:
    listed = list(statements(loop.body))
    partial, size = {var}, 0  # the variables that hold the sum so far
    while size < len(partial):
        size = len(partial)
        partial.update(s.target for s in listed if isinstance(s, Assign) and mentions(s.value, partial))
    if len(partial.intersection(carried)) > 1:
        return None
    involved = [stmt for stmt in listed if any(mentions(e, partial) for e in (*operands(stmt), *targets(stmt)))]

    def extends(value: Expr, code: Opcode) -> bool:
        """Whether `value` is the sum so far, perhaps combined with something else."""
        if not isinstance(value, Op):
            return value in partial
        if value.code is C.SELECT:
            return not mentions(value.args[0], partial) and all(extends(arm, code) for arm in value.args[1:])
        if value.code is not code and (value.code, code) != (C.SUB, C.ADD):
            return False
        orders = (value.args,) if value.code is C.SUB else (value.args, value.args[::-1])
        return any(extends(total, code) and not mentions(term, partial) for total, term in orders)

    def is_sum(code: Opcode) -> bool:
        return all(isinstance(stmt, Assign) and extends(stmt.value, code) for stmt in involved)

    return next(filter(is_sum, _ASSOCIATIVE), None)
