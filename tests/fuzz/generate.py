"""Builds a program from a seed, by composing loops, control flow and statements at random."""

from __future__ import annotations

import random
from dataclasses import replace

from . import calls, expressions, inputs, loops, private, reductions, stores
from .builder import Builder, Scope
from .model import Program
from .tree import Stmt, group, line

DEEPEST = 4
SLIP_SHARE = 0.35  # of nests, which may hold a near miss in their text

SIMPLE = {
    stores.store: 14,
    stores.update: 4,
    stores.walking: 2.5,
    stores.lookup: 1.5,
    stores.block_move: 1.5,
    stores.record_copy: 0.5,
    stores.swap: 0.5,
    private.scalar: 4,
    private.delayed: 0.7,
    reductions.integer_fold: 3,
    reductions.count: 0.8,
    reductions.flag: 0.8,
    reductions.extreme: 3,
    reductions.histogram: 1.5,
    reductions.float_sum: 1,
    reductions.last_value: 1.5,
    reductions.recurrence: 0.5,
    calls.indirect: 1,
    calls.record_function: 0.5,
    calls.error_exit: 1.5,
    calls.bounds_check: 0.8,
}
WITH_A_LOOP = {private.row_sum: 4, private.scratch: 3.5, private.search: 2, calls.row_function: 1.5}


def _branch(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    test, taken = expressions.condition(b, scope), _block(b, scope, 1)
    form = b.pick({"if": 4, "else": 3, "goto": 1})
    if form == "goto":
        label = b.name("skip")
        return Stmt(("if ", test, f" goto {label};\n{{\n", taken, f"}}\n{label}:;\n"), inner=taken), scope
    other = group("} else {\n", _block(b, scope, 1)) if form == "else" else ""
    return Stmt(("if ", test, " {\n", taken, other, "}\n"), inner=taken), scope


def _switch(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    first, scope = stores.store(b, scope)
    cases = [
        group(f"{label}: {{\n", stores.update(b, scope)[0], "}\n", "break;\n" * b.chance(0.75))
        for label in b.rng.sample(["case 0", "case 1", "case 2", "case 3: case 5", "default"], 3)
    ]
    return group(first, "switch (", expressions.integer(b, scope, 1), " & 7) {\n", *cases, "}\n"), scope


def _jump(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Leaving the outermost loop early is a near miss."""
    may_break = b.chance(0.3) if len(scope.counters) > 1 else b.slip()
    if not may_break and not scope.can_continue:
        return stores.store(b, scope)
    return line("if ", expressions.condition(b, scope), " break;" if may_break else " continue;"), scope


def _statement(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    kinds = SIMPLE | {_branch: 4, _switch: 0.8, _jump: 1.5}
    if b.loops_left > 0 and len(scope.counters) < DEEPEST:
        kinds |= WITH_A_LOOP
    return b.pick(kinds)(b, scope)


def _block(b: Builder, scope: Scope, length: int) -> Stmt:
    statements = []
    for _ in range(length):
        statement, scope = _statement(b, scope)
        statements.append(statement)
    return group(*statements, needed=True)


def _nest(b: Builder, scope: Scope, depth: int) -> Stmt:
    loop = loops.loop(b, scope)
    inner, body = loop.scope, []
    if len(inner.own) > len(scope.own):  # the loop came with a place to write
        body.append(stores.assign(b, inner.own[-1], expressions.value(b, inner, inner.own[-1].type), b.chance(0.5)))
    if depth == 1:
        return loop.around(*body, _block(b, inner, b.pick({1: 5, 2: 4, 3: 1.5})))
    if b.chance(0.3):
        before, inner = _statement(b, inner)
        body.append(before)
    body.append(_nest(b, inner, depth - 1))
    if b.chance(0.2):
        body.append(_block(b, inner, 1))
    return loop.around(*body)


def generate(seed: int) -> Program:
    """The same seed always gives the same program."""
    b = Builder(random.Random(seed))
    for _ in range(b.pick({0: 3, 1: 2, 2: 1})):
        type = b.element_type()
        b.functions.append((calls.define_function(b, type), type))
    nests = []
    for _ in range(b.pick({1: 4, 2: 1})):
        b.outputs, b.sources = [], []
        b.slips_left, b.loops_left = int(b.chance(SLIP_SHARE)), 3
        nests.append(_nest(b, Scope(), b.pick({1: 11, 2: 7, 3: 1.5, 4: 0.5})))
    program = Program(
        seed,
        tuple(b.inputs.values()),
        tuple(b.arrays),
        tuple(b.nests),
        helpers=group(*b.helpers, needed=True),
        body=group(*b.prologue, *nests, *b.epilogue, *b.cleanup, needed=True),
        enter=group(*b.enter, needed=True),
        leave=group(*b.leave, needed=True),
    )
    return replace(program, calls=inputs.choose_calls(program, b.rng))
