"""Gives each value a variable of its own, and reuses copies, constants and repeated work.

The result is ordinary IR, in which a variable is one of three kinds:

    single    assigned once, before all its uses
    joined    assigned once on each way out of an `If`, a `Block` or a `Loop`
    carried   assigned before a `Loop` and at the end of its body, and read only by the
              copy `head = carried` that starts the body

A value leaves a loop only through a joined variable, and no input is assigned.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from xcc.ir.build import Names, offset, simplified
from xcc.ir.nodes import (
    Assign,
    Block,
    Body,
    Break,
    Const,
    Expr,
    If,
    Leave,
    Load,
    Loop,
    Op,
    Opcode,
    Stmt,
    Table,
    Type,
    Var,
)
from xcc.ir.records import dataclass, field
from xcc.ir.walk import (
    WRITES,
    assigned_in,
    bodies,
    map_operands,
    map_targets,
    read_by,
    targets,
    variables,
    writes_memory,
)

Values = dict[Var, Expr]


@dataclass(slots=True)
class _Edge:
    """A way out of a statement. Its copies are known only when all the others are."""

    values: Values
    copies: list[Assign] = field(default_factory=list)


@dataclass(slots=True)
class _Draft:
    """A compound statement whose edges may still gain copies."""

    shell: If | Block | Loop
    parts: tuple[list[Stmt | _Draft | _Edge], ...]


Item = Stmt | _Draft | _Edge


def to_ssa(body: Body, inputs: Iterable[Var], outputs: Iterable[Var], names: Names) -> Body:
    """Expects no `For`. Each of `outputs` is assigned once, at the top level, and keeps its name."""
    items: list[Item] = []
    _Renamer(body, names, frozenset(outputs)).run(body, {var: var for var in inputs}, items)
    return _freeze(items)


def split_constant(address: Expr) -> tuple[Expr, int]:
    """An address as a base and a constant number of bytes."""
    if isinstance(address, Op) and address.code is Opcode.PTRADD and isinstance(address.args[1], Const):
        return address.args[0], address.args[1].signed
    return address, 0


def _freeze(items: list[Item]) -> Body:
    result: list[Stmt] = []
    for item in items:
        if isinstance(item, _Edge):
            result += item.copies
        elif not isinstance(item, _Draft):
            result.append(item)
        elif isinstance(item.shell, If):
            result.append(If(item.shell.condition, *map(_freeze, item.parts)))
        elif isinstance(item.shell, Block):
            result.append(Block(item.shell.label, _freeze(item.parts[0])))
        else:
            result.append(Loop(item.shell.label, _freeze(item.parts[0]), item.shell.loc))
    return tuple(result)


def _confined(body: Body) -> set[Var]:
    """The variables that are assigned once, and not read outside the loop that assigns them."""
    home: dict[Var, int] = {}
    strays: set[Var] = set()

    def visit(inner: Body, loops: tuple[int, ...]) -> None:
        for stmt in inner:
            for var in read_by(stmt):
                if home.get(var) not in loops:
                    strays.add(var)
            for var in targets(stmt):
                if var in home:
                    strays.add(var)
                home[var] = loops[-1]
            for part in bodies(stmt):
                visit(part, (*loops, stmt.label) if isinstance(stmt, Loop) else loops)

    visit(body, (-1,))
    return home.keys() - strays


class _Renamer:
    def __init__(self, body: Body, names: Names, outputs: frozenset[Var]) -> None:
        self._names = names
        self._outputs = outputs
        self._changing = set(assigned_in(body))
        self._confined = _confined(body)
        self._fixed: Values = {}  # of confined variables, which never need a join
        self._available: dict[Expr | tuple[Expr, Type, int], Var] = {}  # what has been computed or loaded, in order
        self._epoch = 0  # moves on whenever memory may have changed
        self._edges: dict[int, list[_Edge]] = defaultdict(list)
        self._depth = 0
        self._depths: dict[Var, int] = {}

    def run(self, body: Body, values: Values, out: list[Item]) -> Values | None:
        """Appends the renamed `body` to `out`. Gives the values at its end, if that is reached."""
        for var in [var for var in values if var in self._confined]:
            self._confined.remove(var)  # an input has been assigned already
        self._fixed |= {var: var for var in values if var not in self._changing}
        return self._body(body, {var: var for var in values if var in self._changing}, out)

    def _body(self, body: Body, values: Values, out: list[Item]) -> Values | None:
        for stmt in body:
            after = self._statement(stmt, values, out)
            if after is None:
                return None
            values = after
        return values

    def _nested(self, body: Body, values: Values, out: list[Item]) -> Values | None:
        outside = len(self._available)
        after = self._body(body, values.copy(), out)
        while len(self._available) > outside:
            self._available.popitem()
        return after

    def _fresh(self, like: Var) -> Var:
        var = self._names.var(like.name, like.type)
        self._depths[var] = self._depth
        return var

    def _set(self, var: Var, value: Expr, values: Values) -> None:
        (self._fixed if var in self._confined else values)[var] = value

    def _value(self, expr: Expr, values: Values) -> Expr:
        if type(expr) is Var:
            return self._fixed.get(expr) or values[expr]
        if type(expr) is not Op:
            return expr
        args = tuple([self._value(arg, values) for arg in expr.args])
        if expr.code is Opcode.PTRADD and isinstance(args[1], Const):
            base, distance = split_constant(args[0])
            return offset(base, distance + args[1].signed)
        return simplified(Op(expr.code, expr.type, args, expr.nsw))

    def _statement(self, stmt: Stmt, values: Values, out: list[Item]) -> Values | None:
        match stmt:
            case Assign() if stmt.target in self._outputs:
                out.append(Assign(stmt.target, self._value(stmt.value, values)))
            case Assign():
                self._set(stmt.target, self._named(stmt.target, self._value(stmt.value, values), out), values)
            case Load():
                address = self._value(stmt.address, values)
                table, at = split_constant(address)
                if isinstance(table, Table) and 0 <= at <= len(table.data) - stmt.target.type.size:
                    bits = int.from_bytes(table.data[at : at + stmt.target.type.size], "little")
                    self._set(stmt.target, Const(stmt.target.type, bits), values)
                    return values
                key = (address, stmt.target.type, self._epoch)
                if key not in self._available:
                    self._available[key] = self._fresh(stmt.target)
                    out.append(Load(self._available[key], address, stmt.site))
                self._set(stmt.target, self._available[key], values)
            case If():
                return self._branch(stmt, values, out)
            case Block():
                inner: list[Item] = []
                self._leave_by(stmt.label, self._nested(stmt.body, values, inner), inner)
                out.append(_Draft(stmt, (inner,)))
                return self._join(self._edges.pop(stmt.label, []))
            case Loop():
                return self._loop(stmt, values, out)
            case Break():
                self._leave_by(stmt.label, values, out)
                out.append(stmt)
                return None
            case Leave():
                out.append(stmt)
                return None
            case _:
                self._epoch += isinstance(stmt, WRITES)
                renamed = map_targets(map_operands(stmt, lambda expr: self._value(expr, values)), self._fresh)
                for old, new in zip(targets(stmt), targets(renamed), strict=True):
                    self._set(old, new, values)
                out.append(renamed)
        return values

    def _named(self, like: Var, value: Expr, out: list[Item]) -> Expr:
        """`value` if it is cheap to repeat, or else a variable that holds it."""
        if not isinstance(split_constant(value)[0], Op):
            return value
        if value not in self._available:
            self._available[value] = self._fresh(like)
            out.append(Assign(self._available[value], value))
        return self._available[value]

    def _leave_by(self, label: int, values: Values | None, out: list[Item]) -> None:
        if values is not None:
            self._edges[label].append(edge := _Edge(values))
            out.append(edge)

    def _branch(self, stmt: If, values: Values, out: list[Item]) -> Values | None:
        condition = self._value(stmt.condition, values)
        if isinstance(condition, Const):
            return self._body(stmt.then if condition.bits else stmt.otherwise, values, out)
        parts: tuple[list[Item], list[Item]] = ([], [])
        edges = []
        for body, part in zip((stmt.then, stmt.otherwise), parts, strict=True):
            if (after := self._nested(body, values, part)) is not None:
                edges.append(_Edge(after))
                part.append(edges[-1])
        out.append(_Draft(If(condition, ()), parts))
        return self._join(edges)

    def _loop(self, stmt: Loop, values: Values, out: list[Item]) -> Values | None:
        carried = {var: self._fresh(var) for var in assigned_in(stmt.body) if var in values}
        out += [Assign(carrier, values[var]) for var, carrier in carried.items()]
        self._epoch += writes_memory(stmt.body)
        self._depth += 1
        heads = {var: self._fresh(var) for var in carried}
        inner: list[Item] = [Assign(heads[var], carrier) for var, carrier in carried.items()]
        after = self._nested(stmt.body, values | heads, inner)
        self._depth -= 1
        if after is not None:
            inner += [Assign(carrier, after[var]) for var, carrier in carried.items()]
        out.append(_Draft(stmt, (inner,)))
        return self._join(self._edges.pop(stmt.label, []))

    def _is_in_scope(self, value: Expr) -> bool:
        if type(value) is Var:
            return self._depths.get(value, 0) <= self._depth
        return all(map(self._is_in_scope, variables(value)))

    def _join(self, edges: list[_Edge]) -> Values | None:
        if not edges:
            return None
        joined: Values = {}
        for var, value in edges[0].values.items():
            incoming = [edge.values.get(var) for edge in edges]
            if None in incoming:
                continue  # its scope has ended
            if incoming.count(value) == len(edges) and self._is_in_scope(value):
                joined[var] = value
                continue
            joined[var] = merged = self._fresh(var)
            for edge in edges:
                edge.copies.append(Assign(merged, edge.values[var]))
        return joined
