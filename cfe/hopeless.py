"""Tells by tokens that no loop of a file could be parallel. Such a file needs no second compile.

A loop has no hope if it is not in use, if it follows a linked list, or if every pass calls a function of another file.
Each test errs towards hope.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xcc.cfe.loops import SourceLoop, function_bodies, statement_span
from xcc.cfe.tokens import Source, is_name
from xcc.cfe.unused import UNUSED, unused_bodies
from xcc.ir.verdict import Reason, Refusal

_INPUT_AND_OUTPUT = frozenset("printf fprintf puts fputs fputc fgets fgetc fread fwrite fscanf read write".split())
# What follows one of these in a statement may not be evaluated.
_UNSURE = frozenset(
    "&& || ? { if else switch for while do return break sizeof typeof typeof_unqual alignof static_assert".split()
)
_LIST = Refusal(Reason.UNKNOWN_TRIP_COUNT, "the number of its iterations is not known when it starts")


def refusals_by_tokens(source: Source, loops: Sequence[SourceLoop], *, only_unused: bool) -> list[Refusal] | None:
    """One for each loop, unless any has hope."""
    unused = unused_bodies(source) if loops else set()
    refusals = []
    for loop in loops:
        if loop.body_span in unused:
            refusals.append(UNUSED)
        elif not only_unused and not loop.par and (refusal := loop.refusal or _refusal(source, loop)):
            refusals.append(refusal)
        else:
            return None
    return refusals


def _refusal(source: Source, loop: SourceLoop) -> Refusal | None:
    keyword, end = statement_span(source, source.token_at(loop.start) or 0)
    step: list[str] = []
    if source.word(keyword) == "do":
        test, body = source.partner.get(end - 2, end) + 1, keyword + 1
    else:
        test, body = keyword + 2, source.partner[keyword + 1] + 1
        parts = list(source.numbers_of({";"}, test, body))
        if len(parts) != (2 if source.word(keyword) == "for" else 0):
            return None
        if parts:
            test, step = parts[0] + 1, source.words[parts[1] + 1 : body - 1]
    test_end = body if source.word(keyword) == "while" else next(source.numbers_of({";"}, test, end), test)
    for first, last in ((test, test_end), *_sure_statements(source, body)):
        for at in _sure_calls(source, first, last):
            if _is_foreign(source, source.word(at)):
                why = f"it calls `{source.word(at)}`, whose effects are unknown"
                return Refusal(Reason.UNKNOWN_CALL, why, source.locate(source.starts[at]))
    name = source.word(test)
    follows_link = step[:-1] == [name, "=", name, "->"] and source.word(test + 1) in (";", "!=")
    return _LIST if follows_link else None


def _sure_statements(source: Source, body: int) -> Iterator[tuple[int, int]]:
    """Those that a pass must begin, if it is to be followed by another."""
    first, end = statement_span(source, body)
    if not {"continue", "goto"}.isdisjoint(source.words[first:end]):
        return
    if source.word(first) == "{":
        first, end = first + 1, end - 1
    while first < end and (span := statement_span(source, first))[1]:
        start, first = span
        yield (start + 1, source.partner[start + 1]) if source.word(start) in ("if", "switch") else span


def _sure_calls(source: Source, first: int, end: int) -> Iterator[int]:
    """The names that are called before any part of the expression may be skipped. `T f(int);` calls none."""
    for at in range(first, end):
        word, before = source.word(at), source.word(at - 1)
        if word in _UNSURE or (word.startswith("_") and word[1:2] in "_ABCDEFGHIJKLMNOPQRSTUVWXYZ"):
            return
        if source.word(at + 1) == "(" and is_name(word) and before not in (".", "->", "*") and not is_name(before):
            yield at


def _is_foreign(source: Source, name: str) -> bool:
    """Whether the user's files only call or declare it, and clang cannot take it for `fabs` or the like.

    The functions that clang knows have names of small letters and digits alone, or are in the system's headers.
    """
    bodies = function_bodies(source)
    if any(name == defined for defined, _ in bodies):
        return False
    if name not in _INPUT_AND_OUTPUT and ((name.isalnum() and name.islower()) or source.system_text_has(name)):
        return False
    is_declared = name in _INPUT_AND_OUTPUT
    for at in source.numbers_of({name}):
        if source.word(at + 1) != "(":
            return False  # a pointer may have the same name
        if not any(first < at < last for _, (first, last) in bodies):
            is_declared = True
            if source.word(source.partner.get(at + 1, at) + 1) != ";":
                return False
    return is_declared
