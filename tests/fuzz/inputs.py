"""The calls of a kernel: their sizes, their other numbers, and the one near miss of each."""

from __future__ import annotations

import random
from math import prod

from .model import SIZES, TAME_LIMIT, Array, Call, Program, Span, Values

MOST_WORK = 20_000  # iterations of one statement
MOST_ELEMENTS = 40_000  # of one array
LONG = (15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 100, 127, 129, 255, 256, 257, 300)
SHORT = (2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 33)
TWISTED_CALLS = 8


def _sizes(rng: random.Random) -> list[int]:
    sizes = [rng.choice(SHORT) for _ in SIZES]
    if rng.random() < 0.7:
        sizes[rng.choice((0, 0, 0, 1))] = rng.choice(LONG)
    return sizes


def _twists(program: Program) -> list[str]:
    """Those that could matter to this program, some repeated to weigh more."""
    names = {input.name.partition("_")[0] for input in program.inputs}
    twists = ["overlap"] * 5 + [name for name in ("stride", "step", "shift", "trap", "target") if name in names] * 2
    if any(array.role in ("scatter", "offsets") or array.levels > 1 for array in program.arrays):
        twists += ["duplicate"] * 3
    if any(array.role == "unchecked" for array in program.arrays):
        twists += ["wild"] * 2
    if any(array.role == "tame" for array in program.arrays):
        twists += ["control"] * 3
    return twists


def choose_calls(program: Program, rng: random.Random) -> tuple[Call, ...]:
    twists = ["none", "none", *rng.choices(_twists(program), k=TWISTED_CALLS)]
    calls = [Call(tuple(_sizes(rng)), twist, rng.getrandbits(30)) for twist in twists]
    for trips in (0, 1):
        sizes = _sizes(rng)
        sizes[rng.choice((0, 1, 1, 2) if len(max(program.nests, key=len)) > 1 else (0,))] = trips
        calls.append(Call(tuple(sizes), "none", rng.getrandbits(30)))
    return tuple(calls)


def extents(array: Array, values: Values) -> list[Span] | None:
    """The subscripts that may be used, for each level; None if the array is never touched."""
    reached = []
    for indices, counters in array.uses:
        if all(counter.trips(values) > 0 for counter in counters):
            spans = [index.span(values) for index in indices]
            if all(low <= high for low, high in spans):
                reached.append(spans)
    if not reached:
        return None
    levels = zip(*reached, strict=True)
    return [(max(0, min(low for low, _ in level)), max(high for _, high in level)) for level in levels]


def _values(program: Program, call: Call, sizes: list[int]) -> Values:
    rng = random.Random(call.seed)
    values = dict(zip(SIZES, sizes, strict=True))
    for name, size in zip(SIZES, sizes, strict=True):
        padding = rng.choice((0, 0, 0, 1, 3))
        values[f"stride_{name}"] = max(0, size - 1) if call.twist == "stride" else size + padding
        values[f"room_{name}"] = max(1, size + padding)
    values["entries"] = rng.choice((TAME_LIMIT, 5, 16, 17, 100, 256))
    values["start"] = rng.choice((0, 0, 3, 20, 200, 250))
    values["hop"] = rng.choice((1, 2, 3, 4, 16))
    values["salt"] = rng.randrange(256)
    values["step"] = 0 if call.twist == "step" else rng.choice((1, 1, 2, 3))
    values["target"] = 2 if call.twist == "target" else rng.randint(0, 1)
    values["trap"] = rng.choice((0, 1, 3, 7, max(0, sizes[0] - 1), sizes[0] // 2)) if call.twist == "trap" else -1
    whole = prod(counter.extent.top(values) for counter in rng.choice(program.nests))
    values["shift"] = rng.choice((1, max(0, whole - 1)) if call.twist == "shift" else (0, whole))
    return values


def _fits(program: Program, values: Values, reach: dict[Array, list[Span]]) -> bool:
    work = max(prod(max(1, counter.trips(values)) for counter in nest) for nest in program.nests)
    elements = max((prod(high + 1 for _, high in spans) for spans in reach.values()), default=0)
    return work <= MOST_WORK and elements <= MOST_ELEMENTS


def fit(program: Program, call: Call) -> tuple[Values, dict[Array, list[Span]]]:
    """The call's numbers and the extents of the arrays it touches, at sizes reduced until they are cheap."""
    sizes = list(call.sizes)
    while True:
        values = _values(program, call, sizes)
        reach = {array: spans for array in program.arrays if (spans := extents(array, values))}
        if _fits(program, values, reach) or max(sizes) <= 1:
            return values, reach
        sizes[sizes.index(max(sizes))] //= 2
