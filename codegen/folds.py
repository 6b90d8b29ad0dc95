"""Reductions and selections, as IR for a tile and for the merging of tiles.

A tile folds its iterations into a state of its own, and `merge` then offers that state to
the loop's results just as an iteration would. So one rule, `_combine`, serves both.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from xcc.ir.build import Names, any_of, cast, const, identity, negate, offset, op
from xcc.ir.nodes import FALSE, TRUE, Assign, Body, Expr, If, Load, Opcode, Stmt, Store, Type, Var
from xcc.ir.plan import Fold, Reduction, fold_results

_SLOT_BYTES = 8


@dataclass(frozen=True, slots=True)
class Carried:
    """What a tile's folds carry from one iteration to the next."""

    sums: Mapping[Var, Opcode]  # may be kept by lane, and combined at the end
    selections: Collection[Var]  # must see the iterations in order


@dataclass(frozen=True, slots=True)
class Folding:
    """The statements that a plan's folds add to a tile."""

    start: Body  # before its first iteration
    step: Body  # after each iteration; the selections come last
    end: Body  # stores the tile's partial result
    merge: Body  # loads one, and folds it into the results
    partial_bytes: int
    carried: Carried


def lower_folds(folds: tuple[Fold, ...], partial: Var, names: Names) -> Folding:
    """`partial` is the variable that points at a tile's partial result."""
    start: list[Assign] = []
    step: list[Stmt] = []
    in_order: list[Stmt] = []
    merge: list[Stmt] = []
    sums: dict[Var, Opcode] = {}
    selections: list[Var] = []
    for fold in folds:
        state = tuple(names.var(var.name, var.type) for var in fold_results((fold,)))
        if isinstance(fold, Reduction):
            start.append(Assign(state[0], identity(fold.code, state[0].type)))
            step += _combine(replace(fold, result=state[0]), FALSE)
            merge += _combine(replace(fold, value=state[0]), FALSE)
            sums[state[0]] = fold.code
            continue
        offered, forced = names.var("offered", Type.I1), names.var("forced", Type.I1)
        start += (Assign(var, const(var.type, 0)) for var in (*state, offered, forced))
        # The first offer and every forced one win, so only a winner has to be noted.
        notes = (Assign(offered, TRUE), Assign(forced, op(Opcode.OR, forced, fold.forced)))
        in_order += _combine(replace(fold, results=state), negate(offered), notes)
        selections += (*state, offered, forced)
        merge += _combine(replace(fold, values=state, offered=offered, forced=forced), FALSE)

    stores: list[Stmt] = []
    loads: list[Stmt] = []
    for slot, var in enumerate(stmt.target for stmt in start):
        address = offset(partial, slot * _SLOT_BYTES)
        if var.type is Type.I1:
            byte = names.var("", Type.I8)
            stores.append(Store(address, cast(Opcode.ZEXT, Type.I8, var)))
            loads += (Load(byte, address), Assign(var, cast(Opcode.TRUNC, Type.I1, byte)))
        else:
            stores.append(Store(address, var))
            loads.append(Load(var, address))
    carried = Carried(sums, selections)
    return Folding(tuple(start), (*step, *in_order), tuple(stores), (*loads, *merge), len(start) * _SLOT_BYTES, carried)


def _combine(fold: Fold, is_first: Expr, on_winning: Body = ()) -> Body:
    """Offers the fold's values to its results. The first offer to a selection wins outright."""
    if isinstance(fold, Reduction):
        return (Assign(fold.result, op(fold.code, fold.result, fold.value)),)
    wins: Expr = TRUE
    if fold.compare is not None:
        better = op(fold.compare, fold.values[0], fold.results[0])
        wins = any_of((is_first, fold.forced, negate(better) if fold.negated else better))
    return (If(op(Opcode.AND, fold.offered, wins), (*map(Assign, fold.results, fold.values), *on_winning)),)
