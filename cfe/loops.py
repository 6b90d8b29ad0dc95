"""Finds the loops of a file by their tokens alone.

Where a statement ends follows from keywords and brackets, with no need to know which
names are types. What a loop means is never taken from here, only where it is.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from xcc.cfe.tokens import Source, is_name
from xcc.ir.par import Par
from xcc.ir.records import dataclass
from xcc.ir.verdict import Loc, Reason, Refusal

# Few files have a pragma, so these are compiled on first use.
_OPENMP = r"#\s*pragma\s+(omp|acc)\b"
_STANDS_ALONE = r"#\s*pragma\s+omp\s+(barrier|flush|taskwait|taskyield|cancel|threadprivate|declare|end)"
_LOOP_PRAGMA = r"#\s*pragma\s+(clang\s+loop|(GCC\s+)?(no)?unroll|omp|acc)"
_KEYWORDS = frozenset({"for", "while", "do"})
_COMPARISONS = frozenset({"<", "<=", ">", ">=", "!="})
_ATTRIBUTES = ("__attribute__", "__attribute")


@dataclass(frozen=True, slots=True)
class SourceLoop:
    """A loop statement. Its text is [start, end), with the pragmas and attributes bound to it."""

    number: int
    loc: Loc
    function: str
    parent: int | None
    depth: int
    start: int
    end: int
    body_span: tuple[int, int]  # the tokens of the enclosing function's body
    refusal: Refusal | None  # what rules it out before any analysis
    counts: bool = False  # it looks as if it does
    par: Par | None = None  # set by `directives`

    @property
    def is_legible(self) -> bool:
        """Whether it may be read, timed and enclosed. A loop that only a directive keeps from being launched may."""
        return not self.refusal or self.refusal.reason in (Reason.PRAGMA_SERIAL, Reason.HOLDS_PAR_BLOCK)


class _MalformedError(Exception):
    """The tokens are no statement that we know."""


def find_loops(source: Source, *, openmp: bool) -> list[SourceLoop]:
    """The loops in the user's own files, in order. `do ... while (0)` is no loop."""
    finder = _Finder(source, openmp)
    for name, (first, last) in function_bodies(source):
        finder.search(name, first, last)
    return finder.loops


def statement_span(source: Source, number: int) -> tuple[int, int]:
    """The tokens of the statement at `number`, less its labels, attributes and pragmas. It ends at 0 if malformed."""
    return _Finder(source, openmp=False).span(number)


def ancestors(loop: SourceLoop, loops: Sequence[SourceLoop]) -> Iterator[SourceLoop]:
    """From the inside out."""
    while loop.parent is not None:
        loop = loops[loop.parent]
        yield loop


@lru_cache(maxsize=1)
def function_bodies(source: Source) -> Sequence[tuple[str, tuple[int, int]]]:
    """The tokens of each pair of braces at file scope, with a guess at its function's name."""
    bodies, done = [], -1
    for number in source.numbers_of({"{"}):
        if number > done and number in source.partner:
            done = source.partner[number]
            bodies.append((_function_name(source, number), (number, done)))
    return bodies


def _function_name(source: Source, brace: int) -> str:
    """The nearest name before `brace` that has a parameter list."""
    number = brace - 1
    while number > 0 and source.word(number) != "}":
        if source.word(number) in (")", "]"):
            number = source.partner.get(number, number)
            name = source.word(number - 1)
            if name and source.word(number) == "(" and is_name(name) and name not in _ATTRIBUTES:
                return name
        number -= 1
    return ""


def _is_construct(word: str) -> bool:
    """Whether it is a pragma of OpenMP that takes the next statement."""
    return word[0] == "#" and bool(re.match(_OPENMP, word)) and not re.match(_STANDS_ALONE, word)


class _Finder:
    def __init__(self, source: Source, openmp: bool) -> None:
        self._source = source
        self._word = source.word
        self._openmp = openmp
        self._tails: set[int] = set()  # the `while` of each `do`
        self._ends: dict[int, int] = {}
        self.loops: list[SourceLoop] = []

    def search(self, function: str, first: int, last: int) -> None:
        words, starts = self._source.words, self._source.starts
        enclosing: list[SourceLoop] = []
        openmp_until = 0
        constructs = {it for it in words[first:last] if _is_construct(it)} if self._openmp else set()
        for number in self._source.numbers_of(_KEYWORDS | constructs, first, last):
            word = words[number]
            if word in constructs:
                openmp_until = max(openmp_until, self._end_or(number, last))
            if word in constructs or number in self._tails:
                continue
            end = self._end_or(number, 0)
            if word == "do" and words[end - 4 : end] == ["(", "0", ")", ";"]:
                continue
            loc = self._source.locate(starts[number])
            refusal = None
            if not end:
                refusal = Refusal(Reason.UNSUPPORTED, "the end of this statement was not found", loc)
            elif self._is_named(number, end):
                refusal = Refusal(Reason.UNSUPPORTED, "a `break` or a `continue` uses its name", loc)
            elif number < openmp_until:
                refusal = Refusal(Reason.OPENMP, "it is part of an OpenMP construct", loc)
            while enclosing and enclosing[-1].end <= starts[number]:
                enclosing.pop()
            loop = SourceLoop(
                number=len(self.loops),
                loc=loc,
                function=function,
                parent=enclosing[-1].number if enclosing else None,
                depth=len(enclosing),
                start=starts[self._prefix(number)],
                end=self._source.ends[max(end - 1, number)],
                body_span=(first, last),
                refusal=refusal,
                counts=self._counts(number, end),
            )
            self.loops.append(loop)
            enclosing.append(loop)

    def span(self, number: int) -> tuple[int, int]:
        try:
            return self._past_prefixes(number), self._statement_end(number)
        except _MalformedError:
            return number, 0

    def _counts(self, keyword: int, end: int) -> bool:
        """A `for` with a comparison and a step does. So does a test of a variable that changes by one step alone."""
        all_words, partner = self._source.words, self._source.partner
        opener = partner.get(end - 2, 0) if self._word(keyword) == "do" else keyword + 1
        header = all_words[opener + 1 : partner.get(opener, 0)]
        if self._word(keyword) == "for" and ";" in header:
            if header[-1] != ";" and not _COMPARISONS.isdisjoint(header):
                return True
            opener += header.index(";") + 1
            header = header[header.index(";") + 1 :]
        if header[:1] in (["*"], [";"]):
            return False
        words = all_words[opener if self._word(keyword) == "for" else keyword : end]
        changes = Counter[str]()
        tested = set(filter(is_name, header[:4]))
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            if word in tested:
                changes[word] += (before in ("++", "--") or after in ("++", "--", "+=", "-=")) + 2 * (after == "=")
        return 1 in changes.values()

    def _is_named(self, keyword: int, end: int) -> bool:
        """In C2y's `rows: for (...) ... continue rows;` nothing may come between the label and the loop."""
        jumps = (at for at in range(keyword, end) if self._word(at) in ("break", "continue"))
        return self._word(self._prefix(keyword) - 1) == ":" and any(self._word(at + 1) != ";" for at in jumps)

    def _end_or(self, number: int, otherwise: int) -> int:
        try:
            return self._statement_end(number)
        except _MalformedError:
            return otherwise

    def _prefix(self, keyword: int) -> int:
        """The first of the pragmas and attributes that must stay directly before the loop."""
        first = number = keyword
        while True:
            before = self._word(number - 1)
            opener = self._source.partner.get(number - 1, 0)
            if before.startswith("#"):
                number -= 1
                first = number if re.match(_LOOP_PRAGMA, before) else first
            elif before == "]" and self._word(opener + 1) == "[":
                first = number = opener
            elif before == ")" and self._word(opener - 1) in _ATTRIBUTES and self._word(opener - 2) != ":":
                first = number = opener - 1
            else:
                return first

    def _past_group(self, number: int, bracket: str) -> int:
        if self._word(number) != bracket or number not in self._source.partner:
            raise _MalformedError
        return self._source.partner[number] + 1

    def _statement_end(self, number: int) -> int:
        """The token after the statement that starts at `number`."""
        if number not in self._ends:
            self._ends[number] = self._parse(self._past_prefixes(number))
        return self._ends[number]

    def _past_prefixes(self, number: int) -> int:
        while True:
            word = self._word(number)
            if word.startswith("#"):
                number += 1
            elif word == "[" and self._word(number + 1) == "[":
                number = self._past_group(number, "[")
            elif word in _ATTRIBUTES:
                number = self._past_group(number + 1, "(")
            elif word == "case":
                number = self._past_colon(number + 1)
            elif word and is_name(word) and self._word(number + 1) == ":":
                number += 2
            else:
                return number

    def _parse(self, number: int) -> int:
        word = self._word(number)
        if word == "{":
            return self._past_group(number, "{")
        if word in ("for", "while", "switch", "if"):
            end = self._statement_end(self._past_group(number + 1, "("))
            follower = self._past_directives(end)
            return self._statement_end(follower + 1) if word == "if" and self._word(follower) == "else" else end
        if word == "do":
            number = self._past_directives(self._statement_end(number + 1))
            if self._word(number) != "while":
                raise _MalformedError
            self._tails.add(number)
        while self._word(number) != ";":
            number = self._step(number)
        return number + 1

    def _past_directives(self, number: int) -> int:
        while self._word(number).startswith("#"):
            number += 1
        return number

    def _past_colon(self, number: int) -> int:
        questions = 0
        while self._word(number) != ":" or questions:
            questions += {"?": 1, ":": -1}.get(self._word(number), 0)
            number = self._step(number)
        return number + 1

    def _step(self, number: int) -> int:
        word = self._word(number)
        if word in ("", "}"):
            raise _MalformedError
        return self._past_group(number, word) if word in ("(", "[", "{") else number + 1
