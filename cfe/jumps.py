"""Tells by tokens whether a loop can be given a variable with a cleanup, past which no jump may lead."""

from __future__ import annotations

from xcc.cfe.loops import SourceLoop
from xcc.cfe.tokens import Source


def has_plain_entry(source: Source, loop: SourceLoop) -> bool:
    """Errs towards no. A jump out of it is fine, unless it is computed."""
    word = source.word
    first, last = source.token_at(loop.start) or 0, source.token_at(loop.end - 1) or 0
    at = first
    while at <= last:
        if word(at) == "case" or (word(at) == "default" and word(at - 1) != ","):  # `_Generic` has a default too
            return False
        body = source.partner.get(at + 1, at) + 1
        at = source.partner.get(body, at) + 1 if word(at) == "switch" and word(body) == "{" else at + 1
    if "goto" not in source.words_of_body(loop.body_span):
        return True
    labels = {word(at) for at in range(first, last) if word(at + 1) == ":"}
    jumps = (at for at in range(*loop.body_span) if word(at) == "goto")
    return not any(word(at + 2) != ";" or (word(at + 1) in labels and not first <= at <= last) for at in jumps)
