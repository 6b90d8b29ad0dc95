"""Makes a failing program small: fewer calls, statements and operands, and lesser sizes.

A build costs far more than a program in it, so edits are tried a batch at a time: first each
by itself, and then those that kept the failure, accumulated.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from . import emit
from .model import Program
from .tree import Expr, Node, Stmt, replacements, walk

Edit = Callable[[Program], Program]
Fails = Callable[[Sequence[Program]], list[bool]]
BATCH = 24


def _single_calls(program: Program) -> Iterator[Edit]:
    if len(program.calls) > 1:
        for call in program.calls:
            yield lambda old, call=call: replace(old, calls=(call,))


def _cuts(program: Program, kind: type[Node]) -> Iterator[Edit]:
    for root in (program.body, program.helpers):
        for node in walk(root, program.cuts):
            # A later cut of the same node wins, so the simplest comes last.
            for new in reversed(replacements(node)) if isinstance(node, kind) else ():
                yield lambda old, node=node, new=new: replace(old, cuts={**old.cuts, node: new})


def _statements(program: Program) -> Iterator[Edit]:
    return _cuts(program, Stmt)


def _expressions(program: Program) -> Iterator[Edit]:
    return _cuts(program, Expr)


def _resized(program: Program, position: int, size: int) -> Program:
    (call,) = program.calls
    sizes = (*call.sizes[:position], size, *call.sizes[position + 1 :])
    return replace(program, calls=(replace(call, sizes=sizes),))


def _sizes(program: Program) -> Iterator[Edit]:
    if len(program.calls) == 1:
        for position, size in enumerate(program.calls[0].sizes):
            for lesser in sorted({size // 2, size // 4, 5, 3, 2, 1}, reverse=True):
                if 0 < lesser < size:
                    yield lambda old, position=position, lesser=lesser: _resized(old, position, lesser)


def _weight(program: Program) -> tuple[int, int, int]:
    return len(program.calls), len(emit.unit([replace(program, calls=())]).source), sum(program.calls[0].sizes)


def _try(program: Program, edits: list[Edit], fails: Fails) -> Program:
    """The lightest failing program that these edits lead to, which may be the one given."""
    weight = _weight(program)
    lighter = [(edit, new) for edit in edits if _weight(new := edit(program)) < weight]
    verdicts = fails([new for _, new in lighter]) if lighter else []
    kept = [pair for pair, failed in zip(lighter, verdicts, strict=True) if failed]
    failing = [program, *(new for _, new in kept)]
    if len(kept) > 1:
        combined = list(accumulate((edit for edit, _ in kept), lambda old, edit: edit(old), initial=program))[2:]
        failing += [new for new, failed in zip(combined, fails(combined), strict=True) if failed]
    return min(failing, key=_weight)


def shrink(program: Program, fails: Fails, seconds: float = 120) -> Program:
    """`fails` says of each program whether it still shows the failure."""
    deadline, previous = time.monotonic() + seconds, None
    while program is not previous:
        previous = program
        for propose in (_single_calls, _statements, _expressions, _sizes):
            edits = list(propose(program))
            for start in range(0, len(edits), BATCH):
                if time.monotonic() > deadline:
                    return program
                program = _try(program, edits[start : start + BATCH], fails)
    return program
