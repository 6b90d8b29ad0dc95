"""Tells by tokens which functions are not in use, as most `static inline` functions of headers are not.

Any mention of a function's name counts as a use.
"""

from __future__ import annotations

from xcc.cfe.loops import function_bodies
from xcc.cfe.tokens import Source
from xcc.ir.verdict import Reason, Refusal

UNUSED = Refusal(Reason.UNUSED_CODE, "clang makes no code for it")
_KEEPS = frozenset(form for name in ("used", "constructor", "destructor") for form in (name, f"__{name}__"))


def unused_bodies(source: Source) -> set[tuple[int, int]]:
    optional: dict[str, list[tuple[int, int]]] = {}  # the bodies of the static functions
    named: set[str] = set()  # by the rest of the file; `alias("f")` names `f`
    done = 0
    for name, (first, last) in function_bodies(source):
        start = first
        while start > done and source.word(start - 1) != ";":
            start -= 1
        head = source.words[start:first]
        if "static" in head and "=" not in head and source.word(first - 1) == ")" and _KEEPS.isdisjoint(head):
            optional.setdefault(name, []).append((first, last))
            named.update(source.words[done:start])
            named.update(word for word in head if word != name)
        else:
            named.update(source.words[done:last])
        done = last + 1
    named.update(source.words[done:])
    named = {word.strip('"') for word in named}
    while used := named & optional.keys():
        for span in [span for name in used for span in optional.pop(name)]:
            named |= source.words_of_body(span)
    return {span for spans in optional.values() for span in spans}
