"""Values that all iterations contribute to: sums, flags, extremes, histograms and last values."""

from __future__ import annotations

from . import expressions, places, stores
from .builder import Builder, Place, Scope
from .model import constant
from .tree import I32, I64, INTEGERS, U8, U16, U32, U64, Stmt, Type, group, line


def _accumulator(b: Builder, scope: Scope, type: Type, start: str, small: bool = False) -> Place:
    """A local, a global or a cell of the arena. A `small` one does not start with an arbitrary value."""
    home = b.pick({"local": 6, "global": 1.5, "pointer": 2 * (not (small and type.is_float))})
    if home == "local":
        return b.outer_variable("s", type, start)
    if home == "global":
        return b.global_variable("total", type, start)
    return Place(b.output(type, "counts" if small else "data").at(scope.counters, constant(0)), type)


def _finish(b: Builder, scope: Scope, statement: Stmt, total: Place) -> tuple[Stmt, Scope]:
    """The near miss is to use a running value."""
    if b.slip():
        use, _ = stores.store(b, scope, total)
        return group(*b.rng.sample([statement, use], 2)), scope
    return statement, scope


def integer_fold(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type = b.pick({I32: 4, I64: 3, U32: 3, U64: 2} | dict.fromkeys(INTEGERS[:4], 0.5))
    operator, term = b.rng.choice("++++-*&|^"), expressions.integer(b, scope)
    # A signed sum of small terms cannot overflow within inputs.MOST_WORK iterations.
    small = operator in "+-" and type in (I32, I64)
    total = _accumulator(b, scope, type, {"*": "1", "&": "-1"}.get(operator, b.rng.choice(("0", "0", "5"))), small)
    if small:
        term = expressions.masked(term, 10) if type == I32 else expressions.cast(term, I32)
    elif operator in "+-*":
        term = expressions.cast(term, U64 if type.size == 8 else U32)
    operand = ("(", term, " | 1)") if operator == "*" else (term,)
    s = total.text
    spellings = [(f"{s} {operator}= ", *operand), (f"{s} = {s} {operator} ", *operand)]
    if operator != "-" or b.slip():
        spellings.append((f"{s} = ", *operand, f" {operator} {s}"))
    statement = line(*b.rng.choice(spellings), ";")
    if not small and b.slip(0.25):  # two operators do not make a reduction
        statement = group(statement, line(b.rng.choice((f"{s} ^= {s} >> 3;", f"{s} = {s} * 3ul;", f"{s} &= 1023;"))))
    return _finish(b, scope, statement, total)


def count(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    total, test = _accumulator(b, scope, b.rng.choice((I32, I64, U64)), "0", True), expressions.condition(b, scope)
    spellings = (("if ", test, f" {total.text}++;"), (f"{total.text} += ", test, ";"))
    return _finish(b, scope, line(*b.rng.choice(spellings)), total)


def flag(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    start = b.rng.randint(0, 1)
    total, test = _accumulator(b, scope, b.rng.choice((I32, I32, U8)), str(start)), expressions.condition(b, scope)
    s, join = total.text, "&" if start else "|"
    spellings = (("if ", test, f" {s} = {1 - start};"), (f"{s} {join}= ", test, ";"),
                 (f"{s} = {s} {join * 2} ", test, ";"))  # fmt: skip
    return _finish(b, scope, line(*b.rng.choice(spellings)), total)


def extreme(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """The spellings differ in which of equal values wins, and in what a NaN does."""
    type, x, relation = b.element_type(), b.name("x"), b.rng.choice(("<", ">", "<", ">", "<=", ">="))
    least = "<" in relation
    start = ("INFINITY" if least else "-INFINITY") if type.is_float else "100" if least else "0"
    form = b.pick({"if": 3, "position": 4, "select": 2, "keep": 1.5, "negated": 0.7, "libm": 1.5 * type.is_float})
    best = _accumulator(b, scope, type, start if b.chance(0.8) else "1", form == "libm")
    s, opposite = best.text, relation.translate(str.maketrans("<>", "><"))
    test = b.rng.choice((f"{x} {relation} {s}", f"{s} {opposite} {x}"))
    if form == "position":
        where = _accumulator(b, scope, b.rng.choice((I32, I64)), "-1").text
        noted = b.rng.sample([f"{s} = {x};", f"{where} = {places.distinct_index(b, scope)};"], 2)
        step = "\n".join([f"if ({test}) {{", *noted, "}"])
    else:
        step = {
            "if": f"if ({test}) {s} = {x};",
            "select": f"{s} = {test} ? {x} : {s};",
            "keep": f"{s} = {s} {relation} {x} ? {s} : {x};",
            "negated": f"if (!({x} {opposite} {s})) {s} = {x};",
            "libm": f"{s} = {expressions.libm('fmin' if least else 'fmax', type)}({s}, {x} + 0);",
        }[form]
    if type.is_integer and b.slip(0.2):  # what is kept is not what was compared
        step = f"if ({test}) {s} = {x} ^ 1;"
    return _finish(b, scope, line(f"{type} {x} = ", expressions.value(b, scope, type, 1), f";\n{step}"), best)


def histogram(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type = b.pick({I32: 4, U32: 2, I64: 1, U16: 1, U8: 0.5, b.real: 0.7})
    index = places.gathered(b, scope)
    bins = b.output(type, "counts" if type.kind == "signed" else "data")
    cell = Place(bins.at(scope.counters, index), type)
    if type.is_float:
        statement = line(f"{cell.text} += ", expressions.real(b, scope, type, 1), ";")
    elif b.chance(0.6):
        statement = line(f"{cell.text}++;")
    else:
        weight = expressions.masked(expressions.integer(b, scope, 1), 8)
        statement = line(f"{cell.text} {b.rng.choice('++-|^')}= ", weight, ";")
    return _finish(b, scope, statement, cell)


def float_sum(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Must keep its order, beside work that need not."""
    work, inner = stores.store(b, scope)
    total = _accumulator(b, scope, b.real, "0")
    statement = line(f"{total.text} {b.rng.choice('++++-')}= ", expressions.real(b, inner, b.real), ";")
    return _finish(b, scope, group(work, statement), total)


def last_value(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    type = b.element_type()
    last = _accumulator(b, scope, type, "0")
    guard = ("if ", expressions.condition(b, scope), " ") if b.chance(0.7) else ()
    return _finish(b, scope, line(*guard, f"{last.text} = ", expressions.value(b, scope, type, 1), ";"), last)


def recurrence(b: Builder, scope: Scope) -> tuple[Stmt, Scope]:
    """Truly sequential, beside work that fission can take out."""
    work, inner = stores.store(b, scope)
    type, index = b.element_type(), places.distinct_index(b, scope)
    array = b.output(type)
    before, after = (Place(array.at(scope.counters, each), type) for each in (index, index + 1))
    value = expressions.combined(b, scope, before, expressions.value(b, inner, type, 1))
    return group(work, stores.assign(b, after, value)), scope
