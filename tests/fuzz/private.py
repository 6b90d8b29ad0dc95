"""Storage that each iteration uses for itself: scalars, scratch arrays, and inner searches."""

from __future__ import annotations

from dataclasses import replace

from . import expressions, loops, places, stores
from .builder import Builder, Place, Scope
from .model import Index, below, constant
from .tree import I32, U32, Stmt, Type, group, line


def scalar(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type = b.element_type()
    value = expressions.value(b, scope, type)
    if b.chance(0.6):
        place = Place(b.name("t"), type)
        return line(f"{type} {place.text} = ", value, ";", owner=place.text), scope.owning(place)
    place = b.outer_variable("t", type, "0", live=b.chance(0.6))
    guard = ("if ", expressions.condition(b, scope), " ") if b.slip() else ()  # else the last iteration's stays
    use, inner = stores.store(b, scope, place)
    return group(line(*guard, f"{place.text} = ", value, ";"), use), inner.owning(place)


def delayed(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """A variable that is read and then set: a first-time flag, or the previous iteration's value."""
    type = b.element_type()
    place = b.outer_variable("before", type, "1", live=b.chance(0.6))
    use, after = stores.store(b, scope, place) if b.chance(0.5) else ("", scope)
    value = "0" if b.chance(0.6) else expressions.value(b, scope, type)
    return group(use, line(f"{place.text} = ", value, ";")), after


def row_sum(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type = b.element_type()
    if b.slip(0.2):  # never reset
        total, start = b.outer_variable("sum", type, "0"), ""
    else:
        total = Place(b.name("sum"), type)
        start = f"{type} {total.text} = 0;\n"
    inner = loops.loop(b, scope)
    term = expressions.value(b, inner.scope, type)
    step = line(f"{total.text} += ", term, ";") if type.is_float else stores.assign(b, total, term, True)
    use, after = stores.store(b, scope, total)
    return group(start, inner.around(step), use), after


def _allocate(b: Builder, scope: Scope, type: Type, length: Index) -> tuple[str, str, str, bool]:
    """The scratch's name, the text before and after its use, and whether it outlives an iteration."""
    name = b.name("scratch")
    room = length if length.text.isdigit() else f"{length} + 1"
    home = b.pick({"stack": 3, "malloc": 1.5, "outer": 2, "heap": 1.5, "arena": 3})
    if home == "stack":
        return name, f"{type} {name}[{room}];\n", "", False
    if home == "malloc":
        check = f"if (!{name}) fuzz_fail(1);\n" if b.chance(0.5) else ""
        return name, f"{type} *{name} = malloc(({room}) * sizeof({type}));\n{check}", f"free({name});\n", False
    if home == "arena":
        array = b.output(type)
        array.reach(scope.counters, below("", length))
        return str(array), "", "", True
    if home == "outer":
        b.prologue.append(line(f"{type} {name}[{room}];\nmemset({name}, 0, sizeof {name});", owner=name))
    else:
        b.prologue.append(line(f"{type} *{name} = calloc({room}, sizeof({type}));", owner=name))
        b.cleanup.append(line(f"free({name});", owner=name))
    if b.chance(0.6):
        b.epilogue.append(b.result(Place(f"{name}[{length} / 2]", type)))
    return name, "", "", True


def scratch(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Fills an array and then reads it. Only one that starts initialised is ever filled in part."""
    type = b.element_type()
    length = constant(b.rng.randint(2, 9)) if b.chance(0.4) else b.number(loops.free_size(b, scope))
    name, before, after, lasting = _allocate(b, scope, type, length)
    b.loops_left -= 2
    fill, use = loops.counted(b, scope, length), loops.counted(b, scope, length)
    k, j = fill.scope.counters[-1].index, use.scope.counters[-1].index
    flaw = b.pick({"short": 2, "late": 1, "some": 2, "adds": 1, "order": 1}) if lasting and b.slip(0.6) else ""
    guard = {"short": (f"if ({k} + 1 < {length}) ",), "late": (f"if ({k} > 0) ",)}.get(flaw, ())
    if flaw == "some":
        guard = ("if ", expressions.condition(b, fill.scope), " ")
    value = expressions.value(b, fill.scope, type)
    if flaw == "adds":
        value = expressions.combined(b, scope, Place(f"{name}[{k}]", type), value)
    filling = fill.around(line(*guard, f"{name}[{k}] = ", value, ";", needed=True), needed=not lasting)
    if not flaw and b.chance(0.25):
        adding = fill.around(stores.assign(b, Place(f"{name}[{k}]", type), value, True))
        filling = group(f"memset({name}, 0, {length} * sizeof({type}));\n", adding, needed=not lasting)
    element = Place(f"{name}[{b.rng.choice((j, f'{length} - 1 - {j}', f'({j} + 1) % {length}'))}]", type)
    using = use.around(stores.store(b, use.scope, element)[0])
    steps = (using, filling) if flaw == "order" else (filling, using)
    return group("{\n", before, *steps, after, "}\n"), scope


def _escape(b: Builder, scope: Scope, found: str) -> Stmt:
    type = b.element_type()
    state = Place(b.name("z"), type)
    inner = replace(scope, readable=(state,), counters=(), in_helper=True)
    return group(
        line(f"{type} {state.text} = ", expressions.value(b, scope, type, 1), ";", needed=True),
        b.rng.choice((f"while ({found} < 9) {{\n", f"for (;;) {{\nif ({found} >= 9) break;\n")),
        stores.assign(b, state, expressions.value(b, inner, type), True),
        line("if ", expressions.condition(b, inner), " break;"),
        f"{found}++;\n}}\n",
    )


def _bisect(b: Builder, scope: Scope, found: str) -> Stmt:
    type, entries, high, middle = b.element_type(), b.number("entries"), b.name("high"), b.name("middle")
    element = b.source(type).at(scope.counters, below(middle, entries))
    return group(
        f"int {high} = {entries};\nwhile ({found} < {high}) {{\nint {middle} = ({found} + {high}) / 2;\n",
        f"if ({element} < ",
        expressions.value(b, scope, type, 0),
        f") {found} = {middle} + 1;\nelse {high} = {middle};\n}}\n",
    )


def _chase(b: Builder, scope: Scope, found: str) -> Stmt:
    node = below(b.name("node"), b.number("entries"))
    links, first = b.array("next", I32, "chain"), places.gathered(b, scope)
    links.reach(scope.counters, first)
    return line(
        f"for (int {node} = {links}[{first}]; {node} >= 0; {node} = {links.at(scope.counters, node)}) {{\n"
        f"{found} += {node} + 1;\n}}"
    )


def search(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """An inner loop whose length depends on the data."""
    b.loops_left -= 1
    found = Place(b.name("found"), b.rng.choice((I32, U32)))
    finding = b.pick({_escape: 2, _bisect: 1, _chase: 1})(b, scope, found.text)
    use, after = stores.store(b, scope, found)
    return group(f"{found.type} {found.text} = 0;\n", finding, use), after
