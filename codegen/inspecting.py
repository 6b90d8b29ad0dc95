"""Spares an inspector the checks that come out alike in every iteration, as of a table of rows that all read."""

from __future__ import annotations

from collections.abc import Collection

from xcc.codegen.addresses import mentions
from xcc.codegen.liveness import carried_by
from xcc.ir.build import i64, op
from xcc.ir.nodes import Assign, Body, Expr, For, If, Load, Opcode, Require, Stmt, Touch, Var
from xcc.ir.tidy import remove_dead
from xcc.ir.walk import assigned_in, bodies, map_bodies, operands, read_in, rewrite, statements, targets


def without_repeated_checks(inspector: Body, index: Var, first: Expr) -> Body:
    """Iteration `first` makes all checks, and must run before the others. An inspector changes no memory."""
    if not all(isinstance(stmt, Assign | Load | If | For | Require | Touch) for stmt in statements(inspector)):
        return inspector
    own = _depending_on(inspector, index)

    def pruned(body: Body) -> Body:
        return tuple(
            stmt if _reads(stmt, own) else map_bodies(stmt, pruned)
            for stmt in body
            if not isinstance(stmt, Require) or _reads(stmt, own)
        )

    rest = pruned(inspector)
    if rest == inspector:
        return inspector
    rest = rewrite(remove_dead(rest, matters=lambda stmt: isinstance(stmt, Require | Touch)), _once)
    return (If(op(Opcode.EQ, index, first), inspector, rest),)


def _reads(stmt: Stmt, among: Collection[Var]) -> bool:
    return any(mentions(expr, among) for expr in operands(stmt))


def _depending_on(body: Body, index: Var) -> set[Var]:
    """By data or by control."""
    found, size = {index}, 0
    while size < len(found):
        size = len(found)
        for stmt in statements(body):
            if _reads(stmt, found):
                found.update(assigned_in((stmt,)) if bodies(stmt) else targets(stmt))
    return found


def _once(stmt: Stmt) -> Body:
    if isinstance(stmt, For) and stmt.index not in read_in(stmt.body) and not carried_by(stmt):
        return (If(op(Opcode.SGT, stmt.count, i64(0)), stmt.body),)
    return (stmt,)
