"""Drops the static functions of system headers that a file never names.

immintrin.h alone defines thousands, and clang takes half a second over them each time that it reads the text, though
it makes no code for them. Any mention of a name is a use, even in a string or a pragma, and only a definition of the
plainest form is dropped. Every other line keeps its number and its columns.
"""

from __future__ import annotations

import re
from collections import defaultdict

from xcc.cfe.tokens import stretches

_FEWEST = 100  # static functions, to repay the search
_MOST_DEPTH = 4  # of braces

_WITHIN_BODY = r"""[^{}"'#]++|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_BODY = rf"\{{(?:{_WITHIN_BODY}|" * _MOST_DEPTH + "(?!)" + r")*+\}" * _MOST_DEPTH
_DEFINITION = rf"\nstatic\b([^;{{}}=#]*+){_BODY}(?=\n)"
# With these a definition may have an effect though it is never called, or declare more than itself.
_TELLING_HEAD = r"used|retain|struct|union|enum"  # and so `constructor` and `destructor`


def without_unused_header_functions(preprocessed: bytes) -> bytes:
    if preprocessed.count(b"\nstatic ") < _FEWEST:
        return preprocessed
    text = preprocessed.decode("latin-1")
    pieces: list[str] = []
    unused: dict[str, list[int]] = defaultdict(list)  # the pieces that define each name
    others: list[str] = []
    done = 0
    for name, start, end in _definitions(text):
        others.append(text[done:start])
        unused[name].append(len(pieces) + 1)
        pieces += (text[done:start], text[start:end])
        done = end
    pieces.append(text[done:])
    kept = " ".join([*others, pieces[-1]])
    while used := unused.keys() & re.findall(r"\w+", kept, re.ASCII):
        kept = " ".join(pieces[at] for name in used for at in unused.pop(name))
    for places in unused.values():
        for at in places:
            pieces[at] = "\n" * pieces[at].count("\n")
    return "".join(pieces).encode("latin-1")


def _definitions(text: str) -> list[tuple[str, int, int]]:
    """The name, the start and the end of each function that could be dropped."""
    definition, telling = re.compile(_DEFINITION), re.compile(_TELLING_HEAD)
    found = []
    last = ";"  # the last character so far, but for spaces and line markers
    for stretch in stretches(text):
        done = stretch.start
        for match in definition.finditer(text, max(done - 1, 0), stretch.end) if stretch.system else ():
            last = text[done : match.start()].rstrip()[-1:] or last
            name = _name_in(match[1])
            if name and last in ";}" and not telling.search(match[1]) and "extern" not in match[0]:
                found.append((name, *match.span()))
            done, last = match.end(), "}"
        last = text[done : stretch.end].rstrip()[-1:] or last
    return found


def _name_in(head: str) -> str:
    """Nothing, unless the head ends in a name and a list of parameters with no parentheses in it."""
    before, _, parameters = head.rstrip().rpartition("(")
    words = before.replace("*", " ").rsplit(None, 1)
    is_plain = bool(words) and parameters.find(")") == len(parameters) - 1
    return words[-1] if is_plain and words[-1].isascii() and words[-1].isidentifier() else ""
