"""The ways to write a loop. Each gives a counter with a known range, whatever its spelling."""

from __future__ import annotations

from dataclasses import dataclass, replace

from . import places
from .builder import Builder, Place, Scope
from .model import SIZES, Counter, Index, below, constant
from .tree import I16, I32, I64, U16, U32, U64, Stmt, Type, group


@dataclass(frozen=True)
class Loop:
    head: str
    tail: str
    scope: Scope  # of the body

    def around(self, *body: Stmt, needed: bool = False) -> Stmt:
        return group(self.head, *body, self.tail, needed=needed)


def _inside(b: Builder, scope: Scope, counter: Counter, can_continue: bool = True) -> Scope:
    counters = (*scope.counters, counter)
    b.nests.append(counters)
    return replace(scope, counters=counters, axes=(*scope.axes, counter), can_continue=can_continue)


def _over(b: Builder, name: str, size: str) -> Counter:
    """A counter that takes every value below the size."""
    extent = b.number(size)
    stride = b.number(f"stride_{size}") if b.chance(0.35) else extent
    return Counter(below(name, extent), extent, stride, extent.top, size, whole=True)


def _variable(b: Builder, types: dict[Type, int] | None = None) -> tuple[str, str]:
    """A counter's name, and the text that starts it: some are declared before the loops."""
    type = b.pick(types or {I32: 12, I64: 2, U64: 3, U32: 2, I16: 0.5, U16: 0.5})
    if b.chance(0.2):
        name = b.outer_variable("i", type, "0", live=b.chance(0.6)).text
        return name, name
    name = b.name("i")
    return name, f"{type} {name}"


def _upward(b: Builder, scope: Scope, size: str) -> Loop:
    i, start = _variable(b)
    counter = _over(b, i, size)
    n = counter.extent
    test = b.pick({f"{i} < {n}": 10, f"{i} != {n}": 1.5, f"{n} > {i}": 1, f"(long){i} <= {b.signed(n)} - 1": 1})
    if scope.axes and b.slip(0.25):  # a row one wider than its stride
        test = f"{i} <= {n}"
        counter = Counter(below(i, n + 1), n, n, (n + 1).top, size, within=False)
    step = b.rng.choice((f"{i}++", f"{i}++", f"++{i}", f"{i} += 1"))
    form = b.pick({"for": 10, "while": 1.5, "do": 1})
    inner = _inside(b, scope, counter, form == "for")
    if form == "while":
        return Loop(f"{start} = 0;\nwhile ({test}) {{\n", f"{step};\n}}\n", inner)
    if form == "do":
        return Loop(f"{start} = 0;\nif ({n} > 0) do {{\n", f"{step};\n}} while ({test});\n", inner)
    return Loop(f"for ({start} = 0; {test}; {step}) {{\n", "}\n", inner)


def _downward(b: Builder, scope: Scope, size: str) -> Loop:
    form = b.rng.choice(("signed", "signed", "for", "while"))
    i, start = _variable(b, {I32: 4, I64: 1, I16: 1} if form == "signed" else None)
    counter = _over(b, i, size)
    heads = {
        "signed": f"for ({start} = {b.signed(counter.extent)} - 1; {i} >= 0; {i}--) {{\n",
        "for": f"for ({start} = {counter.extent}; {i}-- > 0;) {{\n",
        "while": f"{start} = {counter.extent};\nwhile ({i}--) {{\n",
    }
    return Loop(heads[form], "}\n", _inside(b, scope, counter))


def _interior(b: Builder, scope: Scope, size: str) -> Loop:
    i, start = _variable(b, {I32: 4, I64: 1})
    counter, margin = _over(b, i, size), b.rng.choice((1, 1, 2))
    index = Index(i, lambda values: (margin, values[size] - 1 - margin))
    counter = replace(counter, index=index, trips=lambda v: max(0, v[size] - 2 * margin), margin=margin, whole=False)
    test = b.rng.choice((f"{i} < {b.signed(counter.extent)} - {margin}", f"{i} + {margin} < {counter.extent}"))
    return Loop(f"for ({start} = {margin}; {test}; {i}++) {{\n", "}\n", _inside(b, scope, counter))


def _strided(b: Builder, scope: Scope, size: str) -> Loop:
    i, start = _variable(b)
    step = b.number("hop") if b.chance(0.3) else constant(b.rng.randint(2, 5))

    def trips(values):
        return -(-values[size] // step.top(values))

    index = Index(i, lambda values: (0, (trips(values) - 1) * step.top(values)))
    counter = replace(_over(b, i, size), index=index, trips=trips, whole=False)
    return Loop(f"for ({start} = 0; {i} < {counter.extent}; {i} += {step}) {{\n", "}\n", _inside(b, scope, counter))


def _tiled(b: Builder, scope: Scope, size: str) -> Loop:
    i, tile = b.name("i"), b.name("tile")
    counter = _over(b, i, size)
    n, length = counter.extent, b.number("hop") if b.chance(0.3) else b.rng.choice((2, 4, 8, 16))
    end = f"{tile} + {length}"
    if b.slip(0.3):  # neighbouring tiles share an element
        end += " + 1"
        counter = replace(counter, whole=False, countable=False)
    test = b.rng.choice((f"{i} < ({end} < {n} ? {end} : {n})", f"{i} < {end} && {i} < {n}"))
    head = f"for (int {tile} = 0; {tile} < {n}; {tile} += {length}) {{\nfor (int {i} = {tile}; {test}; {i}++) {{\n"
    return Loop(head, "}\n}\n", _inside(b, scope, counter))


def _wrapping(b: Builder, scope: Scope, size: str) -> Loop:
    """A counter that passes its type's greatest value in some calls."""
    i, n, first = b.name("i"), b.number(size), b.number("start")
    if b.chance(0.5):
        head = f"for (unsigned char {i} = {first}; {i} != (unsigned char)({first} + {n}); {i}++) {{\n"
        counter = Counter(below(i, constant(256)), constant(256), constant(256), lambda values: values[size] % 256)
    else:
        type = b.rng.choice((U16, U32, U64))
        origin = f"({type})-({type}){first}"
        head = f"for ({type} {i} = {origin}; {i} != ({type})({origin} + {n}); {i}++) {{\n"
        counter = _over(b, f"({type})({i} + {first})", size)
    return Loop(head, "}\n", _inside(b, scope, counter))


def _bumping(b: Builder, scope: Scope, size: str) -> Loop:
    """A pointer is the counter, and a second walks beside it."""
    type, p, q, first = b.element_type(), b.name("p"), b.name("q"), b.name("first")
    counter = _over(b, f"({p} - {first})", size)
    inner = _inside(b, scope, counter)
    target, source, n = b.output(type), b.source(type), counter.extent
    row = places.row_start(b, scope, counter.stride)
    target.reach(inner.counters, row + counter.index)
    source.reach(inner.counters, counter.index)
    head = (
        f"{type} *{first} = {target} + {row};\nconst {type} *{q} = {source};\n"
        f"for ({type} *{p} = {first}; {p} {b.rng.choice(('<', '!='))} {first} + {n}; {p}++, {q}++) {{\n"
    )
    return Loop(head, "}\n", inner.reading(Place(f"(*{q})", type)).owning(Place(f"(*{p})", type)))


def _secondary(b: Builder, scope: Scope, size: str) -> Loop:
    """The index is a second variable, while the first counts down."""
    left, i = b.name("left"), b.outer_variable("i", I32, "0").text
    counter = _over(b, i, size)
    head = f"{i} = 0;\nfor (long {left} = {counter.extent}; {left} > 0; {left}--, {i}++) {{\n"
    return Loop(head, "}\n", _inside(b, scope, counter))


def _reloaded(b: Builder, scope: Scope, size: str) -> Loop:
    """The bound is in the arena, where a store to a tame array may lower it."""
    i = b.name("i")
    counter = _over(b, i, size)
    bound = b.array("bound", I32, "bound", limit=counter.extent).at((), constant(0))
    inner = _inside(b, scope, counter)
    target = Place(b.output(I32, "tame").at(inner.counters, counter.index), I32, tame=True)
    return Loop(f"for (int {i} = 0; {i} < {bound}; {i}++) {{\n", "}\n", inner.owning(target))


def _triangular(b: Builder, scope: Scope, _: str) -> Loop:
    outer, (j, start) = scope.counters[-1], _variable(b, {I32: 4, I64: 1})
    i, n = outer.index, outer.extent
    first, test, diagonal = b.rng.choice(
        (("0", f"{j} <= {i}", 1), ("0", f"{j} < {i}", -1), (i, f"{j} < {n}", 1), (f"{i} + 1", f"{j} < {n}", -1))
    )
    counter = Counter(below(j, n), n, n, lambda values: max(0, n.top(values) + diagonal) / 2, outer.size)
    inner = _inside(b, scope, counter)
    if first == "0" and b.chance(0.5):  # packed; in the near miss, each row ends on the next one's start
        sign = -diagonal if diagonal == 1 and b.slip() else diagonal
        packed = Index(
            f"((int){i} * ((int){i} {'+' if sign > 0 else '-'} 1) / 2 + {j})",
            lambda values: (0, (last := n.top(values) - 1) * (last + sign) // 2 + last - (diagonal < 0)),
        )
        inner = _merged(inner, packed, n * n)
    return Loop(f"for ({start} = {first}; {test}; {j}++) {{\n", "}\n", inner)


def _merged(scope: Scope, index: Index, extent: Index) -> Scope:
    """One axis stands for the last two."""
    return replace(scope, axes=(*scope.axes[:-2], replace(scope.axes[-1], index=index, extent=extent, stride=extent,
                                                          size="", whole=False)))  # fmt: skip


def _sparse(b: Builder, scope: Scope, _: str) -> Loop:
    """A row of a CSR matrix."""
    outer, k = scope.counters[-1], b.name("k")
    total = outer.extent * 3
    starts = b.array("starts", I32, "offsets", limit=total)
    first, end = (starts.at(scope.counters, index) for index in (outer.index, outer.index + 1))
    counter = Counter(below(k, total), total, total, lambda _: 4, countable=False)
    inner = _merged(_inside(b, scope, counter), counter.index, total)
    return Loop(f"for (int {k} = {first}; {k} < {end}; {k}++) {{\n", "}\n", inner)


def _short(b: Builder, scope: Scope, _: str) -> Loop:
    return counted(b, scope, constant(b.rng.randint(2, 5)))


def counted(b: Builder, scope: Scope, length: Index) -> Loop:
    """The plainest loop, which surely visits every index below `length`."""
    k = b.name("k")
    counter = Counter(below(k, length), length, length, length.top, whole=True)
    return Loop(f"for (int {k} = 0; {k} < {length}; {k}++) {{\n", "}\n", _inside(b, scope, counter))


def free_size(b: Builder, scope: Scope) -> str:
    taken = {counter.size for counter in scope.counters}
    free = [size for size in SIZES if size not in taken] or list(SIZES)
    return free[0] if b.chance(0.85) else b.rng.choice(free)


def loop(b: Builder, scope: Scope) -> Loop:
    """Its head may declare names, so it belongs in a block of statements."""
    b.loops_left -= 1
    forms = {_upward: 16, _downward: 3, _interior: 3, _strided: 2, _tiled: 1.2, _bumping: 2, _secondary: 1}
    if not scope.counters:
        forms |= {_wrapping: 1.5, _reloaded: 2}
    else:
        forms[_short] = 2
        if scope.counters[-1].whole and scope.axes[-1:] == scope.counters[-1:]:
            forms |= {_triangular: 4, _sparse: 2.5}
    return b.pick(forms)(b, scope, free_size(b, scope))
