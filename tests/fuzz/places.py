"""Memory to read and to write.

A read may have any subscript. A write's subscript differs in each iteration, unless a near
miss in the text or in the layout spoils that.
"""

from __future__ import annotations

from .builder import Builder, Place, Scope
from .model import TAME_LIMIT, Array, Counter, Index, below, constant
from .tree import I32, I64, RECORDS, U8, U16, U32, Type, line


def flatten(axes: list[Counter], indices: list[Index]) -> Index:
    """`(z * h + y) * w + x`."""
    if not axes:
        return constant(0)
    flat = indices[0]
    for axis, index in zip(axes[1:], indices[1:], strict=True):
        flat = flat * axis.stride + index
    return flat


def _mirrored(axis: Counter) -> Index:
    def span(values):
        low, high = axis.index.span(values)
        last = axis.extent.top(values) - 1
        return max(0, last - high), last - low

    return Index(f"({axis.extent} - 1 - {axis.index})", span)


def _ordered(b: Builder, axes: tuple[Counter, ...]) -> list[Counter]:
    return b.rng.sample(axes, len(axes)) if b.chance(0.15) else list(axes)


def distinct_index(b: Builder, scope: Scope) -> Index:
    axes = _ordered(b, scope.axes)
    return flatten(axes, [_mirrored(a) if a.within and b.chance(0.08) else a.index for a in axes])


def row_start(b: Builder, scope: Scope, length: Index) -> Index:
    """Where this iteration's row of `length` elements starts."""
    return distinct_index(b, scope) * length


def _neighbour(b: Builder, axis: Counter) -> Index:
    """An index near the axis's own, or derived from it."""
    i, k = axis.index, b.rng.randint(1, 3)
    kind = b.pick({"same": 12, "after": 3, "before": 4 * axis.margin, "half": 1, "rest": 1, "clamp": 2, "ring": 1})
    if kind == "after":
        return i + k
    if kind == "before":
        return i.mapped(f"({i} - {axis.margin})", lambda x: x - axis.margin)
    if kind == "half":
        return i.mapped(b.rng.choice((f"({i} / 2)", f"({i} >> 1)")), lambda x: x // 2)
    if kind == "rest":
        return Index(f"({i} % {k + 1})", lambda values: (0, min(k, i.top(values))))
    if kind == "clamp" and b.chance(0.5):
        return i.mapped(f"({i} < {k} ? 0 : {i} - {k})", lambda x: max(0, x - k))
    if kind == "clamp" and axis.within:
        return below(f"({i} + {k} < {axis.extent} ? {i} + {k} : {axis.extent} - 1)", axis.extent)
    if kind == "ring" and axis.within:
        return below(f"(({i} + {k}) % {axis.extent})", axis.extent)
    return i


def any_index(b: Builder, scope: Scope) -> Index:
    axes = [axis for axis in _ordered(b, scope.axes) if b.chance(0.8)]
    return flatten(axes, [_neighbour(b, axis) for axis in axes])


def gathered(b: Builder, scope: Scope) -> Index:
    """An index that is loaded. The table is shorter than the index's type could reach."""
    limit = b.number("entries")
    if b.chance(0.35):
        key = b.source(b.integer).at(scope.counters, any_index(b, scope))
        if b.chance(0.5):
            return below(f"({key} & 15)", constant(16))
        return below(f"((unsigned){key} % {limit})", limit)
    indices = b.array("pick", b.pick({I32: 4, U8: 2, U16: 1, I64: 1}), "gather", limit=limit)
    return below(indices.at(scope.counters, any_index(b, scope)), limit)


def _field(b: Builder, array: Array, element: str) -> Place:
    name, type = b.rng.choice(array.type.fields)
    return Place(f"{element}.{name}", type)


def read(b: Builder, scope: Scope, type: Type) -> Place:
    """A load of about that type."""
    at = scope.counters
    kind = b.pick({"plain": 20, "gather": 2.5, "border": 2, "record": 1, "rows": 0.7, "table": 0.7})
    if kind == "gather":
        index = gathered(b, scope)
        return Place(b.source(type).at(at, index), type)
    if kind == "border" and scope.axes:
        axis = scope.axes[-1]
        i, others = axis.index, [a.index for a in scope.axes[:-1]]
        if b.chance(0.5):
            test, near = f"{i} > 0", i.mapped(f"({i} - 1)", lambda x: max(0, x - 1))
        else:
            test, near = f"{i} + 1 < {axis.extent}", below(f"({i} + 1)", axis.extent)
        element = b.source(type).at(at, flatten(list(scope.axes), [*others, near]))
        return Place(f"({test} ? {element} : 0)", type)
    if kind == "record":
        array = b.source(b.rng.choice(RECORDS))
        return _field(b, array, array.at(at, any_index(b, scope)))
    if kind == "rows" and len(scope.axes) >= 2:
        return Place(b.array("rows", type, levels=2).at(at, *(_neighbour(b, a) for a in scope.axes[-2:])), type)
    if kind == "table" and type.is_integer:
        name, entries = "@" + b.name("table"), ", ".join(str(b.rng.randrange(100)) for _ in range(8))
        b.helpers.append(line(f"static const {type} {name}[8] = {{{entries}}};", owner=name))
        return Place(f"{name}[{b.source(type).at(at, any_index(b, scope))} & 7]", type)
    return Place(b.source(type).at(at, any_index(b, scope)), type)


def _spoiled(b: Builder, scope: Scope, index: Index) -> Index:
    """A subscript that some iterations share."""
    kind = b.pick({"half": 1, "rest": 1, "narrow": 3, "sum": 2 * (len(scope.axes) > 1), "outer": len(scope.axes) > 1})
    if kind == "half":
        return index.mapped(f"({index} / 2)", lambda x: x // 2)
    if kind == "rest":
        return below(f"({index} % {b.number('entries')})", b.number("entries"))
    if kind == "narrow":
        return below(f"(unsigned char){index + b.number('start')}", constant(256))
    if kind == "sum":
        return scope.axes[0].index + scope.axes[1].index
    return flatten(list(scope.axes[1:]), [axis.index for axis in scope.axes[1:]])


def _flat(b: Builder, scope: Scope, type: Type) -> list[Place]:
    index = distinct_index(b, scope)
    tame = type == I32 and any(a.role in ("gather", "scatter", "bound") for a in b.arrays) and b.chance(0.6)
    array = b.output(type, "tame" if tame else "data")
    kind = b.pick({"plain": 10, "offset": 1, "shift": 1, "step": 1})
    if kind == "offset":
        index += b.rng.randint(1, 3)
    elif kind == "step":
        index *= b.number("step")
    if kind == "shift":  # independent only if the shift is zero or passes the whole range
        indices = b.rng.sample([index, index + b.number("shift")], 2)
    elif b.slip():
        distance = b.pick({1: 6, 2: 1, 4: 1, 8: 1, 17: 1, scope.axes[-1].stride: 3})
        indices = b.rng.sample([index, index + distance], 2) if b.chance(0.7) else [index, any_index(b, scope)]
    else:
        indices = [_spoiled(b, scope, index) if b.slip(0.3) else index]
    return [Place(array.at(scope.counters, each), type, tame) for each in indices]


def _interleaved(b: Builder, scope: Scope, type: Type) -> list[Place]:
    array, lanes = b.output(type), b.rng.randint(2, 4)
    base = distinct_index(b, scope) * lanes
    offsets = [0, lanes] if b.slip() else b.rng.sample(range(lanes), 2)
    return [Place(array.at(scope.counters, base + offset), type) for offset in offsets]


def _record(b: Builder, scope: Scope, _: Type) -> list[Place]:
    """Writes a field, and reads another of a neighbour: or, in a near miss, the same."""
    array, index = b.output(b.rng.choice(RECORDS)), distinct_index(b, scope)
    first, second = b.rng.sample(array.type.fields, 2)
    if b.slip():
        second = first
    mine, other = array.at(scope.counters, index), array.at(scope.counters, index + b.rng.randint(0, 1))
    return [Place(f"{mine}.{first[0]}", first[1]), Place(f"{other}.{second[0]}", second[1])]


def _rows(b: Builder, scope: Scope, type: Type) -> list[Place]:
    indices = [axis.index for axis in scope.axes]
    if len(indices) == 1:
        indices.append(constant(b.rng.randint(0, 2)))
    if len(indices) == 4 or (len(indices) == 3 and b.chance(0.4)):
        indices = [indices[0], flatten(list(scope.axes[1:]), indices[1:])]
    return [Place(b.output(type, levels=len(indices)).at(scope.counters, *indices), type)]


def _scatter(b: Builder, scope: Scope, type: Type) -> list[Place]:
    outer, inner = scope.axes[0], scope.axes[1:]
    limit = Index("", lambda values: (0, max(TAME_LIMIT, outer.index.top(values) + 1)))
    targets = b.array("to", b.pick({I32: 4, U32: 1, I64: 1}), "scatter", limit=limit)
    row = below(targets.at(scope.counters, outer.index), limit)
    index = flatten(list(scope.axes), [row, *(axis.index for axis in inner)])
    return [Place(b.output(type).at(scope.counters, index), type)]


def _variable_length(b: Builder, scope: Scope, type: Type) -> list[Place]:
    """A view with rows of run-time length, which C wants positive and not overrun."""
    axes = scope.axes
    if len(axes) < 2 or not all(axis.size and axis.within for axis in axes[1:]):
        return _flat(b, scope, type)
    array, view = b.output(type), b.name("grid")
    lengths = [b.number(f"room_{axis.size}") for axis in axes[1:]]
    shape = "".join(f"[{length}]" for length in lengths)
    b.prologue.append(line(f"{type} (*{view}){shape} = ({type} (*){shape}){array};", owner=view))
    index = axes[0].index
    for axis, length in zip(axes[1:], lengths, strict=True):
        index = index * length + axis.index
    array.reach(scope.counters, index)
    return [Place(view + "".join(f"[{axis.index}]" for axis in axes), type)]


def write(b: Builder, scope: Scope, type: Type) -> list[Place]:
    """A place to store to, and perhaps a second of the same array for the value to depend on."""
    deep = len(scope.axes) > 1
    forms = {_flat: 14, _interleaved: 2, _record: 2, _rows: 1 + 2 * deep, _scatter: 1.5, _variable_length: 2 * deep}
    return b.pick(forms)(b, scope, type)
