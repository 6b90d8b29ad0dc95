"""Tells the little loops of a library whose launch would cost more than it could bring.

An `inline` function that steps a cursor through some bytes is mostly in the hottest code, and mostly runs a few
iterations. Each call site would get a copy of the test before the launch: those took 5% of the time of lz4's fuzzer.
"""

from __future__ import annotations

from xcc.cfe.loops import SourceLoop
from xcc.cfe.tokens import Source
from xcc.ir.plan import Plan
from xcc.ir.verdict import Reason, Refusal

NOT_WORTH_A_TEST = Refusal(
    Reason.BUDGET,
    "the file has no `main`, and such a loop of an inline function is mostly short; `-fxcc-budget=2` gives it a launch",
)
_INLINE = frozenset(("inline", "__inline", "__inline__", "always_inline", "__always_inline__"))


def is_little_cursor(source: Source, loop: SourceLoop, plan: Plan) -> bool:
    """Expects a loop with no loop inside."""
    first = source.token_at(loop.start) or 0
    has_no_index = source.word(first) in ("while", "do") or source.words[first : first + 3] == ["for", "(", ";"]
    if not has_no_index or not _is_inline(source, loop):
        return False
    from xcc.codegen.promise import only_moves_integers
    from xcc.codegen.tidy import tidy

    return plan.is_doubtful or bool(plan.inspector) or only_moves_integers(tidy(plan.body))


def _is_inline(source: Source, loop: SourceLoop) -> bool:
    start = loop.body_span[0]
    while start > 0 and source.word(start - 1) not in (";", "}"):
        start -= 1
    return not _INLINE.isdisjoint(source.words[start : loop.body_span[0]])
