"""What a program is made of besides its text: inputs, arrays, and the ranges of subscripts.

Every subscript knows its least and greatest value for given sizes. Arrays are then cut to
exactly what the subscripts can reach, which keeps accesses in bounds and lets a layout make
two arrays overlap by a single element.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from .tree import Cuts, Stmt, Type

Values = dict[str, int]  # the integer inputs of one call, by name
Span = tuple[int, int]  # inclusive; empty if the first is greater

SIZES = ("n", "m", "h", "w")
TAME_LIMIT = 4  # a tame array is given only values below this, so it may overlap indices and bounds


@dataclass(frozen=True)
class Index:
    """An integer that is never negative, so that it means the same in every C type."""

    text: str
    span: Callable[[Values], Span]

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: Index | int) -> Index:
        right = constant(other) if isinstance(other, int) else other

        def span(values: Values) -> Span:
            (a, b), (c, d) = self.span(values), right.span(values)
            return a + c, b + d

        return Index(f"({self} + {right})", span)

    def __mul__(self, other: Index | int) -> Index:
        right = constant(other) if isinstance(other, int) else other

        def span(values: Values) -> Span:
            (a, b), (c, d) = self.span(values), right.span(values)
            return a * c, b * d

        return Index(f"({self} * {right})", span)

    def mapped(self, text: str, function: Callable[[int], int]) -> Index:
        """`function` must not decrease."""

        def span(values: Values) -> Span:
            low, high = self.span(values)
            return function(low), function(high)

        return Index(text, span)

    def top(self, values: Values) -> int:
        return self.span(values)[1]


def constant(value: int) -> Index:
    return Index(str(value), lambda _: (value, value))


def below(text: str, limit: Index) -> Index:
    return Index(text, lambda values: (0, limit.top(values) - 1))


@dataclass(frozen=True)
class Counter:
    """A loop's position, which differs in each iteration."""

    index: Index
    extent: Index  # the size that the loop runs over
    stride: Index  # the length of a row that holds it; too short in a near miss
    trips: Callable[[Values], float]  # at most; the mean, in a triangle
    size: str = ""  # the input that `extent` is, if any
    margin: int = 0  # the index is at least this
    within: bool = True  # the index is below `extent`
    whole: bool = False  # it takes every value below `extent`
    countable: bool = True  # `trips` is a bound, not an estimate


@dataclass(frozen=True)
class Input:
    """A value that the driver passes. It lives in a "parameter", a struct's "field" or a "global"."""

    name: str
    type: str
    home: str

    def __str__(self) -> str:
        return {"parameter": "", "field": "job->", "global": "@"}[self.home] + self.name


@dataclass(eq=False)
class Array:
    """A slice of the arena. With several `levels` it is reached through tables of pointers.

    The role says what it may hold, and so what it may overlap:
    data: anything. tame: see TAME_LIMIT. counts: small numbers, so `++` cannot overflow.
    gather, scatter: indices below `limit`; a scatter's are distinct but for a near miss.
    unchecked: like gather, but in some calls one index is wild.
    offsets: row starts up to `limit`. chain: a lower index or -1. bound: the value of `limit`.
    """

    input: Input
    type: Type
    role: str = "data"
    levels: int = 1
    limit: Index | None = None
    written: bool = False
    uses: list[tuple[tuple[Index, ...], tuple[Counter, ...]]] = field(default_factory=list)
    apart: list[Array] = field(default_factory=list)  # the sources of a memcpy to it

    def __str__(self) -> str:
        return str(self.input)

    def reach(self, counters: tuple[Counter, ...], *indices: Index) -> None:
        self.uses.append((indices, counters))

    def at(self, counters: tuple[Counter, ...], *indices: Index) -> str:
        self.reach(counters, *indices)
        return str(self) + "".join(f"[{bare(index)}]" for index in indices)


def bare(index: Index) -> str:
    """The text without parentheses that enclose all of it."""
    depth = 0
    for position, letter in enumerate(index.text):
        depth += (letter == "(") - (letter == ")")
        if depth == 0:
            return index.text[1:-1] if 0 < position == len(index.text) - 1 else index.text
    raise ValueError(f"unbalanced parentheses in {index.text}")


@dataclass(frozen=True)
class Call:
    """One run of a kernel. `twist` names its near miss, and `seed` decides the rest."""

    sizes: tuple[int, ...]
    twist: str
    seed: int


@dataclass(frozen=True)
class Program:
    seed: int
    inputs: tuple[Input, ...]
    arrays: tuple[Array, ...]
    nests: tuple[tuple[Counter, ...], ...]
    helpers: Stmt  # at file scope
    body: Stmt  # of the kernel
    enter: Stmt  # resets the globals
    leave: Stmt  # copies them to the results, even after an error exit
    calls: tuple[Call, ...] = ()
    cuts: Cuts = field(default_factory=dict)
