"""Turns a set of instances with their times into loops, through isl's generator.

isl computes with unbounded integers. Each expression here comes with a bound on its magnitude,
so a nest whose loop bounds could overflow is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import reduce

from xcc.ir.build import Names, i64, op
from xcc.ir.nodes import Assign, Body, Expr, For, If, Load, Op, Opcode, Stmt, Store, Type, Var
from xcc.ir.records import dataclass, field, replace
from xcc.ir.verdict import Reason, Refuse
from xcc.ir.walk import assigned_in, copied, rewrite, substitute, variables
from xcc.polyhedral.carrying import Holder
from xcc.polyhedral.nest import Statement
from xcc.polyhedral.order import Order, Placement
from xcc.polyhedral.poly import INT64, Poly, varying
from xcc.polyhedral.solver import CONTEXT, isl, kind_name

C = Opcode
LARGEST_PARAMETER = 1 << 44
_MOST_COPIES = 3  # of each statement, on average

_COMPARISONS = {"eq": C.EQ, "le": C.SLE, "lt": C.SLT, "ge": C.SGE, "gt": C.SGT}
_LOGIC = {"and": C.AND, "and_then": C.AND, "or": C.OR, "or_else": C.OR}
_BY_CONSTANT = {"div": C.SDIV, "pdiv_q": C.SDIV, "pdiv_r": C.SREM, "zdiv_r": C.SREM}


@dataclass(frozen=True, slots=True)
class _Value:
    expr: Expr
    most: int  # no magnitude is greater


@dataclass(slots=True)
class _Scan:
    times: Placement
    dependences: isl.UnionMap
    usual: Mapping[int, int]
    iterators: dict[str, _Value] = field(default_factory=dict)
    emitted: list[Statement] = field(default_factory=list)


class Scanner:
    """`parameter` spells one that is at most `LARGEST_PARAMETER` in magnitude."""

    def __init__(
        self,
        order: Order,
        holder: Holder,
        accumulators: Collection[Var],
        parameter: Callable[[Poly], Expr],
        names: Names,
    ) -> None:
        self._order = order
        self._holder = holder
        self._accumulators = accumulators
        self._parameter = parameter
        self._names = names
        self._by_name = {statement.name: statement for statement in order.statements}

    def loops(self, instances: isl.UnionSet, times: Placement, given: isl.Set, usual: Mapping[int, int]) -> Body:
        """Runs the instances in the order of their times. It may assume that the parameters are in `given`.

        `usual` has the count that the loops at some levels mostly have. They get an unrolled copy for it.
        """
        instances = instances.intersect_params(given)
        schedule = self._order.placed(times).intersect_domain(instances)
        levels = ", ".join(f"t{at}" for at in range(len(next(iter(times.values())))))
        # One loop for all the statements at each level, rather than a copy for each combination of them.
        options = isl.UnionMap.read_from_str(CONTEXT, f"{{ [{levels}] -> atomic[level] }}")
        build = isl.AstBuild.from_context(given.align_params(schedule.get_space())).set_options(options)
        scan = _Scan(times, self._order.among(instances), usual)
        body = self._node(build.node_from_schedule_map(schedule), scan)
        if len(scan.emitted) > _MOST_COPIES * len(times):
            raise Refuse(Reason.TOO_LARGE, "its blocks would take too much code")
        return body

    def is_any(self, instances: isl.UnionSet) -> Expr:
        """True at least whenever there are some."""
        values = instances.params().remove_divs().coalesce()
        build = isl.AstBuild.from_context(isl.Set.universe(values.get_space()))
        return self._condition(build.expr_from_set(values), {})

    def _node(self, node: isl.AstNode, scan: _Scan) -> Body:
        match kind_name(node.get_type()):
            case "block":
                parts = node.block_get_children()
                return tuple(stmt for at in range(len(parts)) for stmt in self._node(parts.get_at(at), scan))
            case "if":
                then = self._node(node.if_get_then_node(), scan)
                otherwise = self._node(node.if_get_else_node(), scan) if node.if_has_else_node() else ()
                return (If(self._condition(node.if_get_cond(), scan.iterators), then, otherwise),)
            case "for":
                return self._loop(node, scan)
        statement, indices = self._instance(node, scan)
        scan.emitted.append(statement)
        values = dict(zip((dim.var for dim in statement.dims), indices, strict=True))
        return copied(statement.body, self._names, self._accumulators, values)

    def _instance(self, node: isl.AstNode, scan: _Scan) -> tuple[Statement, list[Expr]]:
        call = node.user_get_expr()
        name, *indices = map(call.get_op_arg, range(call.get_op_n_arg()))
        return self._by_name[name.get_id().get_name()], [self._value(each, scan.iterators).expr for each in indices]

    def _loop(self, node: isl.AstNode, scan: _Scan) -> Body:
        iterator = node.for_get_iterator().get_id().get_name()
        start = self._value(node.for_get_init(), scan.iterators)
        first = self._names.var("first", Type.I64)
        if node.for_is_degenerate():
            scan.iterators[iterator] = _Value(first, start.most)
            return (Assign(first, start.expr), *self._node(node.for_get_body(), scan))

        test, step = node.for_get_cond(), node.for_get_inc().get_val().to_python()
        assert kind_name(test.get_op_type()) in ("le", "lt") and test.get_op_arg(0).get_id().get_name() == iterator
        bound = self._value(test.get_op_arg(1), scan.iterators)
        most = _checked(start.most + bound.most + step)
        length = op(C.ADD, op(C.SUB, bound.expr, first), i64(step - (kind_name(test.get_op_type()) == "lt")))
        index, count = self._names.var("", Type.I64), self._names.var("count", Type.I64)
        scan.iterators[iterator] = _Value(op(C.ADD, first, op(C.MUL, index, i64(step))), most)

        before = len(scan.emitted)
        body = self._node(node.for_get_body(), scan)
        inside = scan.emitted[before:]
        level = int(iterator.removeprefix("c"))  # isl names each loop after its place in the times
        times = {statement: scan.times[statement] for statement in inside}
        is_carried = any(s.accumulates for s in inside) or self._order.is_carried(scan.dependences, times, level)
        moving = varying(times[inside[-1]][level])
        loc = next((dim.loc for dim in inside[-1].dims if dim.index in moving[-1:]), inside[-1].dims[0].loc)
        loop = For(self._names.label(), index, count, body, not is_carried, loc)

        held: tuple[Stmt, ...] = (loop,)
        if is_carried and kind_name(node.for_get_body().get_type()) == "user":
            held = self._holder.in_registers(loop, *self._instance(node.for_get_body(), scan))
        if level in scan.usual:
            usual = scan.usual[level]
            held = (If(op(C.EQ, count, i64(usual)), self._unrolled(loop, usual), (replace(loop, independent=False),)),)
        return (Assign(first, start.expr), Assign(count, op(C.SDIV, length, i64(step))), *held)

    def _unrolled(self, loop: For, count: int) -> Body:
        """Each address becomes the first copy's plus a multiple of its step, which clang does not see by itself."""
        changing = {loop.index, *assigned_in(loop.body)}

        def stepped(stmt: Stmt) -> Body:
            if not isinstance(stmt, Load | Store) or (step := _slope(stmt.address, loop.index, changing)) is None:
                return (stmt,)
            first = substitute(stmt.address, {loop.index: i64(0)})
            return (replace(stmt, address=op(C.PTRADD, first, op(C.MUL, step, loop.index))),)

        body = rewrite(loop.body, stepped)
        copies = (copied(body, self._names, self._accumulators, {loop.index: i64(at)}) for at in range(count))
        return tuple(stmt for copy in copies for stmt in copy)

    def _condition(self, node: isl.AstExpr, iterators: Mapping[str, _Value]) -> Expr:
        value = self._value(node, iterators).expr
        return value if value.type is Type.I1 else op(C.NE, value, i64(0))

    def _value(self, node: isl.AstExpr, iterators: Mapping[str, _Value]) -> _Value:
        if kind_name(node.get_type()) == "int":
            number = node.get_val().to_python()
            return _Value(i64(number), _checked(abs(number)))
        if kind_name(node.get_type()) == "id":
            name = node.get_id().get_name()
            return iterators.get(name) or _Value(self._parameter(self._order.text.parameter(name)), LARGEST_PARAMETER)

        code = kind_name(node.get_op_type())
        nodes = list(map(node.get_op_arg, range(node.get_op_n_arg())))
        if code in _LOGIC:
            return _Value(op(_LOGIC[code], *(self._condition(each, iterators) for each in nodes)), 1)
        values = [self._value(each, iterators) for each in nodes[code in ("cond", "select") :]]
        args, most = [value.expr for value in values], max(value.most for value in values)
        if code in _COMPARISONS:
            return _Value(op(_COMPARISONS[code], *args), 1)
        if code in _BY_CONSTANT:
            return _Value(op(_BY_CONSTANT[code], *args), most)
        match code:
            case "cond" | "select":
                return _Value(op(C.SELECT, self._condition(nodes[0], iterators), *args), most)
            case "min" | "max":
                return _Value(reduce(lambda a, b: op(C.SMIN if code == "min" else C.SMAX, a, b), args), most)
            case "minus":
                return _Value(op(C.SUB, i64(0), args[0]), most)
            case "add" | "sub":
                return _Value(op(C.ADD if code == "add" else C.SUB, *args), _checked(values[0].most + values[1].most))
            case "mul":
                return _Value(op(C.MUL, *args), _checked(values[0].most * values[1].most))
        assert code == "fdiv_q"
        return _Value(op(C.ADD, op(C.SDIV, *args), op(C.ASHR, op(C.SREM, *args), i64(63))), most)


def _slope(expr: Expr, index: Var, changing: Collection[Var]) -> Expr | None:
    """What a 64-bit `expr` gains with each step of `index`, if it is linear in that and nothing else changes."""
    if not any(var in changing for var in variables(expr)):
        return i64(0)
    if not isinstance(expr, Op) or expr.code not in (C.ADD, C.PTRADD, C.SUB, C.MUL):
        return i64(1) if expr == index else None
    left, right = (_slope(arg, index, changing) for arg in expr.args)
    if left is None or right is None:
        return None
    if expr.code is not C.MUL:
        return op(C.SUB if expr.code is C.SUB else C.ADD, left, right)
    if right == i64(0):
        return op(C.MUL, left, expr.args[1])
    return op(C.MUL, expr.args[0], right) if left == i64(0) else None


def _checked(most: int) -> int:
    if most > INT64[1]:
        raise Refuse(Reason.TOO_LARGE, "the bounds of its blocks could overflow")
    return most
