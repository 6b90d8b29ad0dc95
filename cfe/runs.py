"""Finds runs of statements, such as the stages of an image filter, that may pass data from loop to loop.

A run is two or more statements in a row, each a loop or a plain call of a function of the file
that leads to one. As with loops, tokens say only where they are.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from xcc.cfe.loops import SourceLoop, function_bodies
from xcc.cfe.tokens import Source
from xcc.ir.records import replace

Run = tuple[SourceLoop, ...]  # a call is described as a loop is, with a number after those of the loops


def functions_leading_to(source: Source, loops: Collection[SourceLoop]) -> set[str]:
    """The names of the functions that hold one of the loops, or name a function that leads to one."""
    found = {loop.function for loop in loops}
    waiting = [(name, source.words_of_body(span)) for name, span in function_bodies(source) if name not in found]
    while more := {name for name, words in waiting if name not in found and not found.isdisjoint(words)}:
        found |= more
    return found


def find_runs(source: Source, loops: Sequence[SourceLoop]) -> list[Run]:
    callees = functions_leading_to(source, [loop for loop in loops if not loop.refusal])
    by_start = {loop.start: loop for loop in loops}
    runs: list[Run] = []
    number = len(loops)
    for name, (first, last) in function_bodies(source):
        calls = {source.starts[at]: at for at in source.numbers_of(callees, first, last)}
        starts = {*calls, *(loop.start for loop in loops if loop.body_span == (first, last))}
        taken: set[int] = set()
        for start in sorted(starts):
            run: list[SourceLoop] = []
            if source.word((source.token_at(start) or 0) - 1) not in (";", "{", "}"):
                continue  # under an `if` or a label, or part of an expression
            while start in starts and start not in taken:
                taken.add(start)
                item = by_start.get(start) or _call(source, calls[start], name, (first, last))
                if item is None or not item.is_legible:
                    break
                run.append(item)
                start = source.starts[(source.token_at(item.end - 1) or 0) + 1]
            if len(run) > 1 and _is_in_block(source, run[0].start, first):
                runs.append(tuple(_numbered(run, number)))
                number += len(run)
    return runs


def _numbered(run: Sequence[SourceLoop], first: int) -> Iterator[SourceLoop]:
    return (replace(item, number=first + at) if item.number < 0 else item for at, item in enumerate(run))


def _is_in_block(source: Source, start: int, function: int) -> bool:
    at = source.token_at(start) or 0
    while at > function and source.word(at - 1) not in ("{", "(", "["):
        at = source.partner.get(at - 1, at - 1) if source.word(at - 1) in ("}", ")", "]") else at - 1
    # The last statement of `({ ... })` is its value.
    return source.word(at - 1) == "{" and source.word(at - 2) != "("


def _call(source: Source, name: int, function: str, body_span: tuple[int, int]) -> SourceLoop | None:
    """Braces around a call would end the life of a compound literal in it, so there must be none."""
    closing = source.partner.get(name + 1, 0) if source.word(name + 1) == "(" else 0
    if not closing or source.word(closing + 1) != ";" or any(source.word(at) == "{" for at in range(name, closing)):
        return None
    start, end = source.starts[name], source.ends[closing + 1]
    return SourceLoop(-1, source.locate(start), function, None, 0, start, end, body_span, None)
