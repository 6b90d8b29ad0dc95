"""Hands a value to the next step of a loop in a variable, where the program stores it and loads it back.

In a recurrence such as `p[j] = f(p[j - 1])`, lanes would otherwise scatter the value and gather it again.
"""

from __future__ import annotations

from itertools import chain

from xcc.codegen.addresses import as_number, distance, mentions, stride
from xcc.codegen.aliasing import Aliasing, writes
from xcc.codegen.tidy import may_fault
from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Assign, Body, For, If, Load, Opcode, Stmt, Store
from xcc.ir.records import replace
from xcc.ir.walk import assigned_in, breaks_out, rewrite, substitute


def forward_recurrences(body: Body, aliasing: Aliasing, names: Names) -> Body:
    """Expects a tidy body."""

    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, For) or stmt.independent or stmt.disjoint or breaks_out(stmt.body):
            return (stmt,)
        return _forwarded(stmt, aliasing, names)

    return rewrite(body, visit)


def _forwarded(loop: For, aliasing: Aliasing, names: Names) -> Body:
    changing = set(assigned_in(loop.body))
    firsts: list[Stmt] = []
    ends: list[Stmt] = []
    body: list[Body] = [(stmt,) for stmt in loop.body]
    for at, store in enumerate(loop.body):
        if not isinstance(store, Store) or mentions(store.address, changing) or may_fault(store.address):
            continue
        step, kind = as_number(stride(store.address, (loop.index,), ())), store.value.type
        if not step or abs(step) < kind.size:
            continue
        gaps = {
            place: distance(load.address, store.address)
            for place, load in enumerate(loop.body)
            if isinstance(load, Load) and load.target.type is kind
        }
        wanted = [place for place, gap in gaps.items() if gap == step or (gap == 0 and place > at)]
        if not wanted or not aliasing.apart(store, [other for other in writes(loop.body) if other is not store]):
            continue
        latest, before = names.var("", kind), names.var("", kind)
        body[at] = (Assign(latest, store.value), replace(store, value=latest))
        for place in wanted:
            load = loop.body[place]
            assert isinstance(load, Load)
            body[place] = (Assign(load.target, before if gaps[place] else latest),)
            if gaps[place] and before not in assigned_in(firsts):
                firsts.append(Load(before, substitute(load.address, {loop.index: i64(0)}), load.site))
                ends.append(Assign(before, latest))
    loop = replace(loop, body=(*chain(*body), *ends))
    return (If(op(Opcode.SGT, loop.count, i64(0)), (*firsts, loop)),) if firsts else (loop,)
