"""Statements that write memory: assignments, walking pointers, and the mem* functions."""

from __future__ import annotations

from math import prod

from . import expressions, loops, places
from .builder import Builder, Place, Scope
from .model import TAME_LIMIT, Index, below
from .tree import I32, I64, RECORDS, U32, U64, Expr, Stmt, group, line


def assign(b: Builder, place: Place, value: Expr, update: bool = False) -> Stmt:
    if place.tame:
        return line(f"{place.text} = ", value, f" & {TAME_LIMIT - 1};")
    if not update:
        return line(f"{place.text} = ", value, ";")
    operator = b.rng.choice("+++-*" if place.type.is_float else "+++-*^|")
    if place.type.is_integer and operator in "+-*":  # done in an unsigned type, so that it wraps
        value = expressions.cast(value, U64 if 8 in (place.type.size, value.type.size) else U32)
    return line(f"{place.text} {operator}= ", value, ";")


def store(b: Builder, scope: Scope, must_use: Place | None = None) -> tuple[Stmt, Scope]:
    """Stores to a new place, which the iteration then owns."""
    target, *related = places.write(b, scope, must_use.type if must_use else b.element_type())
    value = expressions.value(b, scope, target.type)
    for place in [*related, *filter(None, [must_use])]:
        value = expressions.combined(b, scope, place, value)
    return assign(b, target, value, b.chance(0.35)), scope.owning(target)


def update(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Changes a place that this iteration, or an enclosing one, owns."""
    if not scope.own:
        return store(b, scope)
    target = b.rng.choice(scope.own[-3:])
    return assign(b, target, expressions.value(b, scope, target.type), b.chance(0.75)), scope


def lookup(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Reads a table through indices that, in some layouts, the store itself changes."""
    limit = b.number("entries")
    index = below(b.array("pick", I32, "gather", limit=limit).at(scope.counters, places.any_index(b, scope)), limit)
    entry = Place(b.source(b.integer).at(scope.counters, index), b.integer)
    target = Place(b.output(I32, "tame").at(scope.counters, places.distinct_index(b, scope)), I32, tame=True)
    return assign(b, target, expressions.combined(b, scope, entry, expressions.integer(b, scope, 1))), scope


def walking(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """`*w++` or `a[k++]` through the whole nest. Under a condition it is a compaction."""
    if not all(counter.countable for counter in scope.counters):
        return store(b, scope)
    type, step, writes = b.element_type(), b.pick({1: 4, 2: 1, 3: 1}), b.chance(0.7)
    array = b.output(type) if writes else b.source(type)
    reach = Index("", lambda v: (0, (round(prod(counter.trips(v) for counter in scope.counters)) - 1) * step))
    array.reach(scope.counters, reach)
    if b.chance(0.5):
        cursor = b.outer_variable("at", b.pick({I32: 3, I64: 1, U32: 1, U64: 1}), "0").text
        element, bumped = f"{array}[{cursor}]", f"{array}[{cursor}++]"
    else:
        cursor = b.name("walk")
        b.prologue.append(line(f"{type} *{cursor} = {array};", owner=cursor))
        b.epilogue.append(b.result(Place(f"{cursor} - {array}", I64)))
        element, bumped = f"*{cursor}", f"*{cursor}++"
    element, advance = (bumped, "") if step == 1 else (element, f"{cursor} += {step};\n")
    if not writes:
        copy = Place(b.name("t"), type)
        use, _ = store(b, scope, copy)
        return group(f"{type} {copy.text} = {element};\n{advance}", use), scope
    statement = group(f"{element} = ", expressions.value(b, scope, type), f";\n{advance}")
    if b.slip():
        return group("if ", expressions.condition(b, scope), " {\n", statement, "}\n"), scope
    return statement, scope


def block_move(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type, size = b.element_type(), loops.free_size(b, scope)
    length, target = b.number(size), b.output(type)
    row = places.row_start(b, scope, b.number(f"stride_{size}") if b.chance(0.4) else length)
    if b.slip():
        length += 1
    target.reach(scope.counters, row + below("", length))
    amount, function = f"{length} * sizeof({type})", b.rng.choice(("memset", "memcpy", "memmove"))
    if function == "memset":
        # A float is left a run-time value: clang would fold arithmetic on a known one.
        fill = f"{b.input('salt', 'int')} & 63" if type.is_float or b.chance(0.5) else "0"
        return line(f"memset({target} + {row}, {fill}, {amount});"), scope
    if function == "memmove" and b.chance(0.4):
        shifted = f"memmove({target} + {row}, {target} + {row} + 1, ({length} - 1) * sizeof({type}));"
        return line(f"if ({length} > 0) {shifted}"), scope
    source, start = b.source(type), places.any_index(b, scope)
    source.reach(scope.counters, start + below("", length))
    if function == "memcpy":
        target.apart.append(source)
    return line(f"{function}({target} + {row}, {source} + {start}, {amount});"), scope


def record_copy(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type, copy = b.rng.choice(RECORDS), b.name("item")
    target = b.output(type).at(scope.counters, places.distinct_index(b, scope))
    source = b.source(type).at(scope.counters, places.any_index(b, scope))
    fields = [Place(f"{copy}.{name}", field_type) for name, field_type in type.fields]
    changed = b.rng.choice(fields)
    change = assign(b, changed, expressions.value(b, scope.reading(*fields), changed.type), b.chance(0.5))
    return group(f"{type} {copy} = {source};\n", change, f"{target} = {copy};\n"), scope


def swap(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Exchanges the elements of two arrays."""
    type, held = b.element_type(), b.name("held")
    left, right = (b.output(type).at(scope.counters, places.distinct_index(b, scope)) for _ in range(2))
    return line(f"{type} {held} = {left};\n{left} = {right};\n{right} = {held};"), scope
