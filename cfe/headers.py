"""Drops the functions of the headers of intrinsics that a file never names.

immintrin.h alone defines thousands, and clang takes half a second over them each time that it reads the text, though
it makes no code for them. Any mention of a name is a use, even in a string or a pragma, and only a definition of the
plainest form is dropped. Every other line keeps its number and its columns. Other system headers are left whole:
they gain little, and may hold anything.
"""

from __future__ import annotations

import re
from collections import defaultdict

from xcc.cfe.tokens import stretches

_INTRINSICS = r"\b(?:\w*intrin|arm_\w+)\.h\b"
_FEWEST = 100  # inline functions, to repay the search
_MOST_DEPTH = 4  # of braces

_WITHIN_BODY = r"""[^{}"'#]++|"(?:[^"\\\n]|\\.)*+"|(?<!\w)'(?:[^'\\\n]|\\.)*+'"""  # the quote of 1'000 opens nothing
_BODY = rf"\{{(?:{_WITHIN_BODY}|" * _MOST_DEPTH + "(?!)" + r")*+\}" * _MOST_DEPTH
_DEFINITION = rf"\nstatic\b([^;{{}}=#]*+){_BODY}(?=\n)"
# With these a definition may have an effect though it is never called, or declare more than itself.
_TELLING_WORDS = ("used", "retain", "struct", "union", "enum")  # and so `constructor` and `destructor`
_TELLING_PRAGMA = rf"#pragma clang attribute.*(?:{'|'.join(_TELLING_WORDS)})".encode()
# A function that a body declares keeps its type, its attributes and its label for the rest of the file.
_PROTOTYPE = r"[;{}]\s*+(?:(?:__attribute|\[\[)[^;]*?(?:\)\)|\]\])\s*+)?(?!return\b)\w++[\s*]++\w[\w\s*]*+\("
_ONLY_NAMES = bytes(byte if bytes([byte]).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))


def without_unused_header_functions(preprocessed: bytes) -> bytes:
    if preprocessed.count(b"\nstatic __inline") + preprocessed.count(b"\nstatic inline") < _FEWEST:
        return preprocessed
    if re.search(_TELLING_PRAGMA, preprocessed):
        return preprocessed
    pieces: list[bytes] = []  # every other one is a definition
    unused: dict[bytes, list[int]] = defaultdict(list)  # those of each name
    done = 0
    for name, start, end in _definitions(preprocessed.decode("latin-1")):
        unused[name.encode()].append(len(pieces) + 1)
        pieces += (preprocessed[done:start], preprocessed[start:end])
        done = end
    pieces.append(preprocessed[done:])
    kept = pieces[::2]
    while used := unused.keys() & _mentions(b" ".join(kept)):
        kept = [pieces[at] for name in used for at in unused.pop(name)]
    for places in unused.values():
        for at in places:
            pieces[at] = b"\n" * pieces[at].count(b"\n")
    return b"".join(pieces)


def names_in(text: bytes) -> list[bytes]:
    """Each run of letters, digits and underscores, even in a string."""
    return text.translate(_ONLY_NAMES).split()


def _mentions(text: bytes) -> set[bytes]:
    """`alias("a" "b")` names `ab`, and `__builtin_strlen` calls the file's own `strlen`."""
    names = set(names_in(re.sub(rb'"\s*"', b"", text)))
    return names | {name.removeprefix(b"__builtin_") for name in names}


def _definitions(text: str) -> list[tuple[str, int, int]]:
    """The name, the start and the end of each function that could be dropped."""
    definition, prototype = re.compile(_DEFINITION), re.compile(_PROTOTYPE)
    found = []
    last = ";"  # the last character so far, but for spaces and line markers
    for stretch in stretches(text):
        done = stretch.start
        is_searched = stretch.system and re.search(_INTRINSICS, stretch.quoted_file)
        for match in definition.finditer(text, max(done - 1, 0), stretch.end) if is_searched else ():
            last = text[done : match.start()].rstrip()[-1:] or last
            name = _name_in(match[1])
            if (
                name
                and not name.startswith("__")  # clang calls some of these by itself, such as `__muldc3`
                and last in ";}"
                and not any(map(match[1].__contains__, _TELLING_WORDS))
                and "extern" not in match[0]
                and not prototype.search(match[0])
            ):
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
