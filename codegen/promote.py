"""Keeps in a variable what a loop would fetch from, or update at, one address again and again.

The address must surely be accessed by the first iteration, and surely written if it is written
at all, so that the loads before the loop and the stores after it touch nothing new.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from xcc.codegen.addresses import distance, mentions
from xcc.codegen.aliasing import Access, Aliasing, accesses, type_of
from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Assign, Block, Body, Break, For, If, Load, Loop, Opcode, Stmt, Store
from xcc.ir.walk import assigned_in, breaks_out, rewrite


def promote_invariants(body: Body, aliasing: Aliasing, names: Names) -> Body:
    """Expects a tidy body."""

    def visit(stmt: Stmt) -> Body:
        return _promote(stmt, aliasing, names) if isinstance(stmt, For | Loop) else (stmt,)

    return rewrite(body, visit)


def _sure_accesses(body: Body) -> Iterator[Load | Store]:
    for stmt in body:
        if isinstance(stmt, Block):
            yield from _sure_accesses(stmt.body)
        if breaks_out((stmt,)):
            return
        if isinstance(stmt, Load | Store):
            yield stmt


def _is_beside(access: Load | Store, other: Access) -> bool:
    """Whether `other` is at a fixed distance that keeps it clear of `access`, whose address is invariant."""
    if not isinstance(other, Load | Store) or (gap := distance(access.address, other.address)) is None:
        return False
    return gap >= type_of(access).size or -gap >= type_of(other).size


def _is_same(access: Load | Store, other: Access) -> bool:
    if not isinstance(other, Load | Store) or type_of(other) is not type_of(access):
        return False
    return distance(access.address, other.address) == 0


def _promote(loop: For | Loop, aliasing: Aliasing, names: Names) -> Body:
    assigned = set(assigned_in((loop,)))
    everything = accesses(loop.body)
    sure = list(_sure_accesses(loop.body))
    replacements: dict[Stmt, Stmt] = {}
    loads: list[Stmt] = []
    stores: list[Stmt] = []
    for access in sure:
        if access in replacements or mentions(access.address, assigned):
            continue
        same = [other for other in everything if _is_same(access, other)]
        written = any(isinstance(other, Store) for other in same)
        if written and not any(isinstance(other, Store) and other in sure for other in same):
            continue
        if written and isinstance(loop, For) and loop.independent:  # it would carry a variable
            continue
        rivals = [other for other in everything if other not in same and (written or not isinstance(other, Load))]
        if not aliasing.apart(access, [other for other in rivals if not _is_beside(access, other)]):
            continue
        held = names.var(access.target.name if isinstance(access, Load) else "", type_of(access))
        loads.append(Load(held, access.address, access.site))
        if written:
            stores.append(Store(access.address, held, access.site))
        for other in same:
            assert isinstance(other, Load | Store)
            replacements[other] = Assign(other.target, held) if isinstance(other, Load) else Assign(held, other.value)
    if not loads:
        return (loop,)

    outer = breaks_out((loop,))

    def visit(stmt: Stmt) -> Body:
        if isinstance(stmt, Break) and stmt.label in outer:
            return (*stores, stmt)
        return (replacements.get(stmt, stmt) if isinstance(stmt, Load | Store) else stmt,)

    result = (*loads, replace(loop, body=rewrite(loop.body, visit)), *stores)
    return (If(op(Opcode.SGT, loop.count, i64(0)), result),) if isinstance(loop, For) else result
