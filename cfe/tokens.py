"""The tokens of preprocessed C, and the way from an offset back to the user's file.

Text is Latin-1 here, so an index is a byte offset. Only the user's own files are cut
into tokens: system headers are most of the text, and none of their loops get a launch.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator
from functools import cache, cached_property
from itertools import accumulate, compress, count, takewhile
from operator import add, eq, itemgetter
from pathlib import Path
from typing import NamedTuple

from xcc.ir.verdict import Loc

# A pattern that begins with a literal is searched for far more quickly than one that begins with `^`.
LINE_MARKER = re.compile(r'#(?<![^\n]#) *(?:line +)?(\d+) "((?:[^"\\\n]++|\\.)*)"([ \d]*)$', re.MULTILINE)
# What lies before a token, and the token. The first choice of each is the commonest, and is there only for speed.
_TOKEN = re.compile(
    r"""( \ ?+ (?=[^\s\#/])
        | (?: (?!^[ \t]*\#) [^\S\n]++ | \n++ | /\*[\s\S]*?(?:\*/|\Z) | //(?![*])[^\n]* )* )
        ( [(),;{}\[\]] | [A-Za-z_]\w*+(?![$"'\\\x80-\xff])
        | ^[ \t]*\#[^\n]*
        | (?:u8|[uUL])?R"([^\s()\\"]{0,16})\([\s\S]*?\)\3"
        | (?:u8|[uUL])?(?: "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' )
        | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
        | (?:[\w$\x80-\xff]|\\[uU])+
        | <% | %> | <: | :> | -> | \+\+ | -- | <<= | >>= | << | >> | && | \|\| | [-+*/%&|^<>=!]= | \S | \Z )""",
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
# The numbers that open an initialiser, or its rows of numbers. They may be millions, and say nothing about loops.
_NUMBERS = r"(?:\s*+-?\.?\d[\w.]*+\s*+(?:,|(?=\})))"
_TABLE = re.compile(rf"\{{(?:{_NUMBERS}|\s*+\{{{_NUMBERS}++\s*+\}}\s*+,){{16,}}+", re.ASCII)
ASM_KEYWORDS = ("asm", "__asm", "__asm__")
_DIGRAPHS = {"<%": "{", "%>": "}", "<:": "[", ":>": "]"}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ESCAPES = {"n": "\n", "t": "\t"}
_LONGEST_ALIGNED_LINE = 400  # tokens; matching two lines is quadratic at worst


class Token(NamedTuple):
    text: str  # a whole line, for a #pragma
    start: int
    end: int


class Stretch(NamedTuple):
    """The text between two line markers, which comes from one file and begins at `line`."""

    start: int
    end: int
    quoted_file: str
    line: int
    system: bool


def is_name(text: str) -> bool:
    return (text[0].isalpha() or text[0] in "_$" or text[0] >= "\x80") and text[-1] not in "\"'"


@cache
def _file_name(quoted: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code, 8)) if code[0].isdigit() else _ESCAPES.get(code, code)

    return os.fsdecode(re.sub(r"\\([0-3][0-7][0-7]|[^0-9])", unescape, quoted).encode("latin-1"))


def _cut(text: str, offset: int) -> tuple[list[str], list[int], list[int]]:
    """The words of a text that lies at `offset`, their starts and their ends. Python takes no step for each."""
    parts = _TOKEN.split(text)
    del parts[::4], parts[2::3]  # nothing lies between two matches, and the fence of a raw string is part of it
    while parts and not parts[-1]:
        del parts[-2:]
    words, bounds = parts[1::2], list(accumulate(map(len, parts), initial=offset))
    if "#" in text or any(digraph in text for digraph in _DIGRAPHS):
        words = [_DIGRAPHS.get(word) or word.strip(" \t\r") for word in words]
    return words, bounds[1::2], bounds[2::2]


def scan(text: str, start: int, end: int) -> list[Token]:
    return list(map(Token, *_cut(text[start:end], start)))


def line_starts(text: str) -> list[int]:
    return list(map(add, accumulate(map(len, text.split("\n")[:-1]), initial=0), count()))


def stretches(text: str) -> Iterator[Stretch]:
    start, file, line, flags = 0, "", "1", ""
    for marker in LINE_MARKER.finditer(text):
        yield Stretch(start, marker.start(), file, int(line), "3" in flags)
        start, (line, file, flags) = marker.end() + 1, marker.groups()
    yield Stretch(start, len(text), file, int(line), "3" in flags)


class Source:
    """One preprocessed translation unit. A token's number is its place in `words`, `starts` and `ends`."""

    def __init__(self, preprocessed: bytes) -> None:
        self.text = preprocessed.decode("latin-1")
        self.words: list[str] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self._stretches = list(stretches(self.text))
        self._originals: dict[str, list[bytes]] = {}
        self._columns: dict[int, dict[int, int]] = {}
        self._bodies: dict[tuple[int, int], set[str]] = {}
        for stretch in self._stretches:
            if not stretch.system and stretch.start < stretch.end:
                text = _TABLE.sub(lambda table: "{".ljust(len(table[0])), self.text[stretch.start : stretch.end])
                words, starts, ends = _cut(text, stretch.start)
                self.words += words
                self.starts += starts
                self.ends += ends

    @cached_property
    def tokens(self) -> list[Token]:
        """Slow to make for a large file."""
        return list(map(Token, self.words, self.starts, self.ends))

    def numbers_of(self, wanted: Container[str], first: int = 0, end: int | None = None) -> Iterator[int]:
        """The tokens that are among `wanted`."""
        return compress(count(first), map(wanted.__contains__, self.words[first:end]))

    @cached_property
    def partner(self) -> dict[int, int]:
        """For each bracket that has one, the number of the token that matches it."""
        partner: dict[int, int] = {}
        opened: list[int] = []
        words = self.words
        for number in self.numbers_of({*_CLOSERS, *_CLOSERS.values()}):
            if words[number] in _CLOSERS:
                opened.append(number)
            elif opened and words[number] == _CLOSERS[words[opened[-1]]]:
                partner[number] = opened[-1]
                partner[opened.pop()] = number
        return partner

    @cached_property
    def line_starts(self) -> list[int]:
        return line_starts(self.text)

    @property
    def user_files(self) -> list[str]:
        return list(dict.fromkeys(_file_name(it.quoted_file) for it in self._stretches if not it.system))

    def system_text_has(self, part: str) -> bool:
        return any(self.text.find(part, it.start, it.end) >= 0 for it in self._stretches if it.system)

    def word(self, number: int) -> str:
        """The text of a token, or nothing beyond either end."""
        return self.words[number] if 0 <= number < len(self.words) else ""

    def token_at(self, offset: int) -> int | None:
        number = bisect_right(self.starts, offset) - 1
        return number if number >= 0 and offset < self.ends[number] else None

    def words_between(self, start: int, end: int) -> set[str]:
        """The tokens between two offsets."""
        return set(self.words[bisect_left(self.starts, start) : bisect_left(self.starts, end)])

    def words_of_body(self, span: tuple[int, int]) -> set[str]:
        """The tokens between two token numbers. The answer is kept: each loop of a function asks."""
        if span not in self._bodies:
            self._bodies[span] = set(self.words[span[0] : span[1]])
        return self._bodies[span]

    def position(self, offset: int) -> tuple[str, int]:
        """The user's file and line for an offset."""
        stretch = self._stretches[bisect_right(self._stretches, offset, key=itemgetter(0)) - 1]
        lines = bisect_right(self.line_starts, offset) - bisect_right(self.line_starts, stretch.start)
        return _file_name(stretch.quoted_file), stretch.line + lines

    def line_marker(self, offset: int) -> str:
        """A directive that says that the next line is the one at `offset`."""
        return f"# {self.position(offset)[1]}"

    def register_keywords(self, bodies: Iterable[tuple[int, int]]) -> list[tuple[int, str]]:
        """The offset of each `register` in these functions or their parameters, and what can stand for it."""
        found = {}
        for first, last in bodies:
            start = first - 1
            while start > 0 and self.word(start) not in (
                "}",
                *ASM_KEYWORDS,
            ):  # an `asm` may bind a global to a register
                is_label = self.word(self.partner.get(start, 0) - 1) in ASM_KEYWORDS
                start = self.partner.get(start, start) - 1 if self.word(start) == ")" and not is_label else start - 1
            for number in self.numbers_of({"register"}, max(start, 0), last):
                opens = self.word(number - 1) in ("{", "}", ";", "(", ")", ",")
                has_no_type = self.word(number + 1) == "*" or self.word(number + 2) in (";", ",", "=", "[", ")")
                found[self.starts[number]] = ("int" if opens and has_no_type else "").ljust(len("register"))
        return sorted(found.items())

    def locate(self, offset: int) -> Loc:
        file, line = self.position(offset)
        line_start = self.line_starts[bisect_right(self.line_starts, offset) - 1]
        if line_start not in self._columns:
            self._columns[line_start] = self._align(line_start, self._original_line(file, line))
        return Loc(file, line, self._columns[line_start].get(offset, offset - line_start + 1))

    def _original_line(self, file: str, line: int) -> str:
        if file not in self._originals:
            try:
                data = Path(file).read_bytes() if Path(file).is_file() else b""
            except (OSError, ValueError):  # a #line directive may name anything
                data = b""
            self._originals[file] = data.splitlines()
        lines = self._originals[file]
        return lines[line - 1].decode("latin-1") if 0 < line <= len(lines) else ""

    def _align(self, line_start: int, original: str) -> dict[int, int]:
        """The original column of each token of a line, by its offset.

        The preprocessor drops comments and spaces. Tokens that came from a macro get the
        column of its name.
        """
        line_end = self.text.find("\n", line_start)
        line = self.text[line_start : line_end if line_end >= 0 else None]
        if original.replace("\t", " ").startswith(line):
            return {}
        is_pragma = line.lstrip().startswith("#")
        skip = line.index("#") + 1 if is_pragma else 0
        their_skip = original.find("#") + 1 if is_pragma else 3 * original.startswith("\xef\xbb\xbf")
        mine, offsets, _ = _cut(line[skip:], line_start + skip)
        theirs, columns, _ = _cut(original[their_skip:], their_skip + 1)
        if not theirs or len(mine) > _LONGEST_ALIGNED_LINE:
            return {}
        return {offset: columns[at] for offset, at in zip(offsets, _counterparts(mine, theirs), strict=True)}


def _counterparts(mine: list[str], theirs: list[str]) -> list[int]:
    """For each of my words, the place of the same word among theirs, or else of the first that it replaces."""
    head = len(list(takewhile(bool, map(eq, mine, theirs))))
    tail = len(list(takewhile(bool, map(eq, mine[head:][::-1], theirs[head:][::-1]))))
    changed, original = mine[head : len(mine) - tail], theirs[head : len(theirs) - tail]
    places = [min(head, len(theirs) - 1)] * len(changed)
    if not set(original).isdisjoint(changed):
        from difflib import SequenceMatcher  # slow to import

        for kind, first, last, other, _ in SequenceMatcher(None, changed, original, autojunk=False).get_opcodes():
            for at in range(first, last):
                places[at] = min(head + other + (at - first) * (kind == "equal"), len(theirs) - 1)
    return [*range(head), *places, *range(len(theirs) - tail, len(theirs))]
