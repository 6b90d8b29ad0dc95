"""Unrolls loops: short ones wholly, and independent ones with their copies jammed together."""

from __future__ import annotations

from dataclasses import replace

from xcc.codegen.addresses import mentions
from xcc.codegen.liveness import Liveness, carried_by
from xcc.codegen.masking import mask_divergence
from xcc.codegen.tidy import renamed, size_of
from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Block, Body, Break, Const, Expr, For, Loop, Opcode, Stmt, Var
from xcc.ir.walk import (
    assigned_in,
    bodies,
    breaks_out,
    copied,
    map_bodies,
    operands,
    read_in,
    rewrite,
    statements,
    targets,
)

_LARGEST_UNROLLED = 400  # statements and operations


def unroll_short_loops(body: Body, longest: int, names: Names) -> Body:
    """Replaces each innermost `For` of at most `longest` iterations by copies of its body."""
    live = Liveness(body)

    def visit(stmt: Stmt) -> Body:
        if not (isinstance(stmt, For) and isinstance(stmt.count, Const) and 0 < stmt.count.signed <= longest):
            return (stmt,)
        kept = live.between_iterations[stmt.label].union(*(live.after_label[at] for at in breaks_out(stmt.body)))
        nested = any(isinstance(inner, For | Loop) for inner in statements(stmt.body))
        if nested or stmt.index in kept or size_of(stmt.body) * stmt.count.signed > _LARGEST_UNROLLED:
            return (stmt,)
        copies = (copied(stmt.body, names, kept, {stmt.index: i64(at)}) for at in range(stmt.count.signed))
        return (Block(stmt.label, tuple(inner for copy in copies for inner in copy)),)

    return rewrite(body, visit)


def unroll_and_jam(loop: For, factor: int, names: Names) -> Body | None:
    """Runs `factor` iterations of an independent loop in step, so that they share loops and loads.

    None if they may take different paths. Expects no `Alloc` in the loop, and a positive count.
    """
    gang = mask_divergence(loop.body, (loop.index,), names)
    if gang is None or gang.diverges or not gang.varying.isdisjoint(carried_by(loop)):
        return None
    group, rest = names.var("", loop.index.type), names.var("", loop.index.type)
    own = [var for var in assigned_in(loop.body) if var in gang.varying]
    copies: list[dict[Var, Expr]] = [
        {var: names.var(var.name, var.type) for var in own}
        | {loop.index: op(Opcode.ADD, op(Opcode.MUL, group, i64(factor)), i64(number))}
        for number in range(factor)
    ]

    def jam(body: Body) -> Body:
        result: list[Stmt] = []
        run: list[Stmt] = []  # one copy's statements stay together, which keeps few values alive at once

        def flush() -> None:
            result.extend(stmt for values in copies for stmt in renamed(tuple(run), values, {}))
            run.clear()

        for stmt in body:
            if any(mentions(expr, gang.varying) for expr in (*targets(stmt), *operands(stmt))):
                run.append(stmt)
                continue
            if bodies(stmt) or isinstance(stmt, Break) or not targets(stmt) or set(targets(stmt)) & set(read_in(run)):
                flush()
            result.append(map_bodies(stmt, jam))
        flush()
        return tuple(result)

    groups = op(Opcode.UDIV, loop.count, i64(factor))
    position = op(Opcode.ADD, op(Opcode.MUL, groups, i64(factor)), rest)
    remainder = copied(loop.body, names, carried_by(loop), {loop.index: position})
    return (
        replace(loop, index=group, count=groups, body=jam(loop.body)),
        For(names.label(), rest, op(Opcode.UREM, loop.count, i64(factor)), remainder, True, loop.loc),
    )
