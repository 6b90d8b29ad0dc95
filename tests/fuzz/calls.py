"""Helper functions and their calls: values, pointers and structs, function pointers, error exits."""

from __future__ import annotations

from . import expressions, loops, places, stores
from .builder import Builder, Place, Scope
from .model import below
from .tree import I32, RECORDS, Stmt, Type, group, line


def _define(b: Builder, name: str, result: str, parameters: str, *body: str | Stmt) -> None:
    linkage = b.rng.choice(("static ", "static inline ", "static __attribute__((noinline)) ", ""))
    b.helpers.append(group(f"{linkage}{result} {name}({parameters}) {{\n", *body, "}\n", owner=name))


def _helper_scope(*readable: Place) -> Scope:
    return Scope(readable=readable, in_helper=True)


def define_function(b: Builder, type: Type, effect: str = "") -> str:
    """A function of two values, pure but for `effect`."""
    name, scope = "@" + b.name("f"), _helper_scope(Place("x", type), Place("y", type))
    body = [line("return ", expressions.value(b, scope, type), ";", needed=True)]
    if b.chance(0.4):
        body.insert(0, line("if ", expressions.condition(b, scope), " return ", expressions.value(b, scope, type), ";"))
    _define(b, name, type.name, f"{type} x, {type} y", effect, *body)
    return name


def indirect(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """A call through a pointer that the driver sets. One of its targets keeps state."""
    type = b.element_type()
    state = b.global_variable("state", type, "0").text
    stateful = f"{type} old = {state};\n{state} = x;\nx = old;\ny = old;\n"
    first, second, third = (define_function(b, type, effect) for effect in ("", "", stateful))
    pointer, result = "@" + b.name("op"), Place(b.name("t"), type)
    b.helpers.append(line(f"{type} (*{pointer})({type}, {type});", owner=pointer))
    b.input("target", "int")
    choice = f"arg[{list(b.inputs).index('target')}].integer"
    b.enter.append(line(f"{pointer} = {choice} == 0 ? {first} : {choice} == 1 ? {second} : {third};", owner=pointer))
    if b.chance(0.5):
        local = b.name("op")
        b.prologue.append(line(f"{type} (*{local})({type}, {type}) = {pointer};", owner=local))
        pointer = local
    x, y = (expressions.value(b, scope, type, 1) for _ in range(2))
    use, after = stores.store(b, scope, result)
    return group(f"{type} {result.text} = {pointer}(", x, ", ", y, ");\n", use), after


def row_function(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """A helper with a loop over a row, which it gets as pointers or in a struct."""
    b.loops_left -= 1
    type, name, size = b.element_type(), "@" + b.name("row"), loops.free_size(b, scope)
    length, target, source = b.number(size), b.output(type), b.source(type)
    at = loops.counted(b, scope, length).scope.counters
    row = places.row_start(b, scope, b.number(f"stride_{size}") if b.chance(0.4) else length)
    start, wider = places.any_index(b, scope), b.slip()
    target.reach(scope.counters, row + below("", length + int(wider)))
    source.reach(scope.counters if wider else at, start + below("", length + int(wider)))
    members, arguments = (
        f"{type} *to, const {type} *from, int length",
        f"{target} + {row}, {source} + {start}, {length}",
    )
    via = b.rng.choice(("", "", "view.", "view->"))
    if via:
        b.helpers.append(line(f"struct {name}_view {{ {members.replace(',', ';')}; }};", owner=name))
        pointed = via == "view->"
        members = f"struct {name}_view {'*' * pointed}view"
        arguments = f"{'&' * pointed}(struct {name}_view){{{arguments}}}"
    inner = _helper_scope(Place(f"{via}from[k]", type), Place("x", type))
    step = stores.assign(b, Place(f"{via}to[k]", type), expressions.value(b, inner, type), b.chance(0.5))
    head = f"for (int k = 0; k {'<=' if wider else '<'} {via}length; k++) {{\n"
    _define(b, name, "void", f"{members}, {type} x", head, step, "}\n")
    return line(f"{name}({arguments}, ", expressions.value(b, scope, type, 1), ");"), scope


def record_function(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """A helper that takes a record by value, and returns it or stores it through a pointer."""
    type, name = b.rng.choice(RECORDS), "@" + b.name("change")
    member, member_type = b.rng.choice(type.fields)
    inner = _helper_scope(*(Place(f"item.{n}", t) for n, t in type.fields if t.is_float == member_type.is_float))
    value = expressions.value(b, inner, member_type)
    target = b.output(type).at(scope.counters, places.distinct_index(b, scope))
    source = b.source(type).at(scope.counters, places.any_index(b, scope))
    if b.chance(0.5):
        change = stores.assign(b, Place(f"item.{member}", member_type), value)
        _define(b, name, type.name, f"{type} item", change, "return item;\n")
        return line(f"{target} = {name}({source});"), scope
    change = stores.assign(b, Place(f"to->{member}", member_type), value, True)
    _define(b, name, "void", f"{type} *to, {type} item", change)
    return line(f"{name}(&{target}, {source});"), scope


def error_exit(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Fires only in calls where `trap` is not negative."""
    trap = b.input("trap", "int")
    if b.chance(0.5):
        watched = expressions.masked(expressions.integer(b, scope, 1), 5)
    else:
        watched = f"(int){b.rng.choice(scope.counters).index}"
    if b.chance(0.5):
        return line("assert(", watched, f" != {trap});"), scope
    return line("if (", watched, f" == {trap}) fuzz_fail(2 + (int){scope.counters[0].index});"), scope


def bounds_check(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """An error exit is all that keeps a wild index from being used."""
    type, limit = b.element_type(), b.number("entries")
    index = below(b.name("index"), limit)
    loaded = b.array("pick", I32, "unchecked", limit=limit).at(scope.counters, places.any_index(b, scope))
    check = b.rng.choice((f"assert({index} < {limit});", f"if ({index} >= {limit}) fuzz_fail({index});"))
    use, _ = stores.store(b, scope, Place(b.source(type).at(scope.counters, index), type))
    return group(f"int {index} = {loaded};\n{check}\n", use), scope
