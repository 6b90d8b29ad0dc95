"""Lays out one call's arrays in the arena, and writes that as a script for harness.c.

Offsets are negative: the arena ends at 0, where an unreadable page starts. At most one pair of
arrays overlaps in a call, so that a single missing guard decides the result.
"""

from __future__ import annotations

import random
from dataclasses import dataclass
from math import prod

from . import inputs
from .model import TAME_LIMIT, Array, Call, Program, Span, Values
from .tree import I32

SMALL, MIXED, WILD, POSITIVE = range(4)  # enum style in harness.c
CONTROL = ("gather", "scatter", "bound")
POINTER_SIZE = 8
WILD_INDEX = 1 << 22  # far past the end of any array


@dataclass(eq=False)
class Slice:
    """The elements of an array, from subscript `first` on."""

    array: Array
    spans: list[Span]
    start: int = 0

    @property
    def first(self) -> int:
        return self.spans[0][0] if len(self.spans) == 1 else 0

    @property
    def count(self) -> int:
        return prod(high + 1 for _, high in self.spans) - self.first

    @property
    def unit(self) -> int:
        return self.array.type.size

    @property
    def size(self) -> int:
        return self.count * self.unit

    @property
    def alignment(self) -> int:
        return max((type.size for _, type in self.array.type.fields), default=self.unit)


def _tolerates(array: Array, other: Array, values: Values) -> bool:
    """Whether `array` still holds only what its role allows, if `other` overlaps it."""
    if other in array.apart:
        return False
    if array.role in CONTROL:
        return array.type == I32 and other.role == "tame" and array.limit.top(values) >= TAME_LIMIT
    if array.role == "counts":
        return not other.written or (other.role, other.type) == ("counts", array.type)
    return array.role in ("data", "tame")


def _may_overlap(one: Array, other: Array, values: Values) -> bool:
    a, b = one.type, other.type
    # Characters may alias floats too, but would see the bits of a NaN.
    aliases = a == b or (a.is_integer and b.is_integer and (a.size == b.size or 1 in (a.size, b.size)))
    written = one.written or other.written
    return aliases and written and _tolerates(one, other, values) and _tolerates(other, one, values)


def _choose_pair(slices: list[Slice], twist: str, values: Values, rng: random.Random) -> list[Slice]:
    """Two slices to overlap, the one with wider elements first; or none."""
    if twist not in ("overlap", "control"):
        return []
    pairs = [[a, b] for k, a in enumerate(slices) for b in slices[:k] if _may_overlap(a.array, b.array, values)]
    if twist == "control":
        pairs = [pair for pair in pairs if any(each.array.role in CONTROL for each in pair)] or pairs
    return sorted(rng.choice(pairs), key=lambda each: -each.unit) if pairs else []


def _distance(a: Slice, b: Slice, rng: random.Random) -> int:
    """From the start of `a` to that of `b`."""
    same = b.first * b.unit - a.first * a.unit
    last_on_first, first_on_last = b.unit - b.size, a.size - b.unit
    anywhere = rng.randrange(last_on_first, first_on_last + 1, b.unit)
    touching = rng.choice((a.size, -b.size))
    return rng.choice(
        (same, same, same + b.unit, same - b.unit, anywhere, touching, *(last_on_first, first_on_last) * 3)
    )


def _place(slices: list[Slice], pair: list[Slice], rng: random.Random) -> int:
    """Sets each slice's start, and returns the lowest offset in use."""
    lowest, gaps = 0, rng.choice(((0,), (0, 8, 24, 100)))
    for each in rng.sample(slices, len(slices)):
        if each in pair[1:]:
            continue
        partner = pair[1] if each in pair else each
        distance = _distance(each, partner, rng) if each in pair else 0
        each.start = (lowest - max(each.size, distance + partner.size)) // each.alignment * each.alignment
        partner.start = each.start + distance
        lowest = min(each.start, partner.start) - rng.choice(gaps)
    return lowest


def _spoil(items: list[int], rng: random.Random, offset: int = 0) -> None:
    """Makes one item repeat another: a neighbour, the far end, or any."""
    if len(items) > 1:
        k = rng.randrange(len(items) - 1)
        one, other = rng.choice(((k, k + 1), (0, len(items) - 1), rng.sample(range(len(items)), 2)))
        items[other] = items[one] + offset


def _indices(each: Slice, values: Values, twist: str, rng: random.Random) -> list[int]:
    role, count, duplicate = each.array.role, each.count, twist == "duplicate"
    if role == "chain":
        return [rng.randint(-1, (k - 1) // 2) for k in range(each.first, each.first + count)]
    limit = each.array.limit.top(values)
    if role == "bound":
        return [limit]
    if role in ("gather", "unchecked"):
        items = rng.choices(range(limit), k=count)
        if (role, twist) == ("unchecked", "wild"):
            items[rng.randrange(count)] = WILD_INDEX
        return items
    if role == "scatter":
        items = rng.sample(range(limit), count)
        if duplicate:
            _spoil(items, rng)
        return items
    items = [0, *sorted(rng.choices(range(limit + 1), k=count - 2)), limit]
    if duplicate and count > 3:  # a row that ends before it starts, so that its neighbours share an element
        k = rng.randrange(1, count - 2)
        items[k + 1] = max(0, items[k] - 1)
    return items


def _words(letter: str, *numbers: int) -> str:
    return " ".join([letter, *map(str, numbers)])


def _fill(each: Slice, values: Values, twist: str, style: int, rng: random.Random) -> list[str]:
    array = each.array
    if array.role not in ("data", "tame", "counts"):
        return [_words("W", each.start, each.unit, each.count, *_indices(each, values, twist, rng))]
    style = SMALL if array.role == "counts" else style
    steps, offset = [], each.start
    for _, type in array.type.fields or (("", array.type),):
        steps.append(
            _words("F", offset, type.size, int(type.is_float), each.count, each.unit, style, rng.getrandbits(20))
        )
        offset += type.size
    return steps


def _tables(each: Slice, lowest: int, duplicate: bool, rng: random.Random) -> tuple[list[str], int]:
    """Builds the pointers to the rows below `lowest`. The outermost table is at the offset returned."""
    *counts, length = (high + 1 for _, high in each.spans)
    targets = list(range(each.start, each.start + each.size, length * each.unit))
    if rng.random() < 0.5:
        rng.shuffle(targets)
    if duplicate:
        _spoil(targets, rng, rng.choice((0, (length - 1) * each.unit)))
        targets = [min(target, each.start + each.size - length * each.unit) for target in targets]
    steps = []
    for count in reversed(counts):
        lowest = (lowest // POINTER_SIZE - len(targets)) * POINTER_SIZE
        steps.append(_words("R", lowest, len(targets), *targets))
        targets = list(range(lowest, lowest + len(targets) * POINTER_SIZE, count * POINTER_SIZE))
    return steps, lowest


def script(program: Program, call: Call, used: set[str]) -> list[str]:
    """Arrays that are not `used` keep their room, so that shrinking does not move the others."""
    values, reach = inputs.fit(program, call)
    rng = random.Random(call.seed + 1)
    slices = [Slice(array, spans) for array, spans in reach.items()]
    lowest = _place(slices, _choose_pair(slices, call.twist, values, rng), rng)
    style = rng.choice((SMALL, SMALL, MIXED, MIXED, MIXED, WILD, POSITIVE))
    steps, pointers = [], {}
    # Where two overlap, the one whose contents are restricted is filled last.
    for each in sorted(slices, key=lambda each: each.array.role not in ("data", "tame")):
        name, filling = each.array.input.name, _fill(each, values, call.twist, style, rng)
        pointers[name] = each.start - each.first * each.unit
        if each.array.levels > 1:
            tables, lowest = _tables(each, lowest, call.twist == "duplicate", rng)
            filling, pointers[name] = filling + tables, lowest
        steps += filling if name in used else []
    arguments = []
    for input in program.inputs:
        if input.type.endswith("*"):
            arguments.append(_words("P", pointers.get(input.name, 0)))  # an empty array is unreadable
        elif input.name == "alpha":
            arguments.append(_words("D", rng.randint(-20, 20)))
        else:
            arguments.append(_words("I", values[input.name]))
    return [_words("C", -lowest), *steps, " ".join([*arguments, "X"])]
