"""Prints the varying expressions of a gang with clang's vector types.

A varying variable is one C vector for each part. Integers and pointers are vectors of unsigned
integers, and an i1 is a mask: all ones or all zeros in each element. An operation that has no
vector spelling is printed once for each lane, by the scalar printer.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xcc.codegen.addresses import mentions
from xcc.codegen.c_printer import (
    ELEMENTWISE,
    FLOAT_INFIX,
    MAX_NESTING,
    PLAIN_COMPARISONS,
    SIGNED_COMPARISONS,
    SIGNED_ELEMENTWISE,
    SIGNED_INFIX,
    UNSIGNED_INFIX,
    WRAPPING,
    Externals,
    Printer,
    bare,
    c_type,
    constant,
    signed_type,
)
from xcc.codegen.lanes import Lanes
from xcc.codegen.tidy import is_risky_division
from xcc.ir.build import const
from xcc.ir.nodes import Const, Expr, Op, Opcode, Type, Var

C = Opcode

_INFIX = WRAPPING | UNSIGNED_INFIX | FLOAT_INFIX
_ON_MASKS = frozenset({C.AND, C.OR, C.XOR, C.NOT, C.SELECT, C.ZEXT, C.SEXT})


class VectorPrinter(Printer):
    """Outside `gang`, it is the scalar printer."""

    externals: Externals

    def __init__(self, externals: Externals) -> None:
        super().__init__(externals)
        self._lanes: Lanes | None = None
        self._vectors: dict[tuple[Var, int], str] = {}
        self._lane: tuple[int, str] | None = None  # the part and lane that scalar text speaks of
        self._vector_nesting = 0

    @property
    def lanes(self) -> Lanes:
        assert self._lanes is not None
        return self._lanes

    @property
    def prints_vectors(self) -> bool:
        return self._lanes is not None and self._lane is None

    @contextmanager
    def gang(self, lanes: Lanes) -> Iterator[None]:
        self._lanes, self._vectors = lanes, {}
        yield
        self._lanes = None

    @contextmanager
    def one_lane(self, part: int, lane: int | str) -> Iterator[None]:
        """Inside, the scalar printer reads each varying variable in this lane."""
        self._lane = (part, str(lane))
        yield
        self._lane = None

    def varies(self, expr: Expr) -> bool:
        return mentions(expr, self.lanes.gang.varying)

    def vector_type(self, kind: Type, *, signed: bool = False, width: int = 0, in_memory: bool = False) -> str:
        if kind is Type.I1:
            kind, signed = self.lanes.mask_type, True
        kind = Type.I64 if kind is Type.PTR else kind
        width = width or self.lanes.width
        letter = "f" if kind.is_float else "s" if signed else "u"
        name = f"xcc_{'any_' if in_memory else ''}{letter}{kind.bits}x{width}"
        attributes = f"ext_vector_type({width}){', aligned(1), may_alias' if in_memory else ''}"
        element = signed_type(kind) if signed else c_type(kind)
        self.externals.define(f"typedef {element} {name} __attribute__(({attributes}));")
        return name

    def vector_name(self, var: Var, part: int) -> str:
        if (var, part) not in self._vectors:
            self._vectors[var, part] = self.local(self.vector_type(var.type), var.name, " = {0}")
        return self._vectors[var, part]

    def saved_vector(self, type_name: str, text: str) -> str:
        name = self.local(type_name, "")
        self.line(f"{name} = {bare(text)};")
        return name

    def expr(self, expr: Expr) -> str:
        if self._lane is None or not isinstance(expr, Var) or expr not in self.lanes.gang.varying:
            return super().expr(expr)
        part, lane = self._lane
        first = part * self.lanes.width
        if expr in self.lanes.counters:
            distance = str(first + int(lane)) if lane.isdigit() else f"{first} + {lane}"
            return self.name(expr) if distance == "0" else f"({self.name(expr)} + {distance})"
        element = f"{self.vector_name(expr, part)}[{lane}]"
        return {Type.I1: f"({element} < 0)", Type.PTR: f"(char *){element}"}.get(expr.type, element)

    def in_lane(self, expr: Expr, part: int, lane: int | str) -> str:
        with self.one_lane(part, lane):
            return self.expr(expr)

    def from_lanes(self, kind: Type, scalars: list[str]) -> str:
        return f"({self.vector_type(kind)}){{{', '.join(bare(self._element(kind, text)) for text in scalars)}}}"

    def _element(self, kind: Type, text: str) -> str:
        if kind is Type.I1:
            return f"(-({signed_type(self.lanes.mask_type)}){text})"
        return f"({c_type(Type.I64 if kind is Type.PTR else kind)}){text}"

    def _splat(self, kind: Type, text: str) -> str:
        return f"({self.vector_type(kind)}){self._element(kind, text)}"

    def vector(self, expr: Expr, part: int) -> str:
        """May first print statements, like `expr`."""
        if not self.varies(expr):
            return self._splat(expr.type, self.expr(expr))
        if (ramp := self._ramp(expr, part)) is not None:
            return ramp
        if isinstance(expr, Var):
            return self.vector_name(expr, part)
        assert isinstance(expr, Op)
        self._vector_nesting += 1
        text = self._vector_operation(expr, part) or self.from_lanes(
            expr.type, [self.in_lane(expr, part, lane) for lane in range(self.lanes.width)]
        )
        self._vector_nesting -= 1
        if self._vector_nesting % MAX_NESTING == MAX_NESTING - 1:
            return self.saved_vector(self.vector_type(expr.type), text)
        return text

    def _ramp(self, expr: Expr, part: int) -> str | None:
        """A value that grows by a constant from lane to lane, computed in its own width."""
        wide = expr.args[0] if isinstance(expr, Op) and expr.code is C.TRUNC else expr
        if wide.type is not Type.I64 or expr.type is Type.I1:
            return None
        if (step := self.lanes.stride(wide)) is None:
            return None
        lanes = range(part * self.lanes.width, (part + 1) * self.lanes.width)
        steps = ", ".join(constant(const(expr.type, step * lane)) for lane in lanes)
        return f"({self._splat(expr.type, self.in_lane(expr, 0, 0))} + ({self.vector_type(expr.type)}){{{steps}}})"

    def signed_vector(self, expr: Expr, part: int) -> str:
        return f"({self.vector_type(expr.type, signed=True)}){self.vector(expr, part)}"

    def _converted(self, text: str, kind: Type, *, signed: bool = False) -> str:
        return f"__builtin_convertvector({bare(text)}, {self.vector_type(kind, signed=signed)})"

    def _mask(self, comparison: str, compared: Type) -> str:
        return comparison if compared.bits == self.lanes.mask_type.bits else self._converted(comparison, Type.I1)

    def _vector_operation(self, node: Op, part: int) -> str | None:
        code, kind, args = node.code, node.type, node.args
        source = args[0].type

        def plain(number: int) -> str:
            return self.vector(args[number], part)

        def signed(number: int) -> str:
            return self.signed_vector(args[number], part)

        def typed(text: str) -> str:
            return f"({self.vector_type(kind)}){text}"

        if source is Type.I1 and code not in _ON_MASKS:
            return None
        if kind is Type.I32 and is_risky_division(node):
            return self._divided(node, part)
        if code in _INFIX or code is C.PTRADD:
            return f"({plain(0)} {_INFIX.get(code, '+')} {plain(1)})"
        if code in SIGNED_INFIX:
            return typed(f"({signed(0)} {SIGNED_INFIX[code]} {signed(1)})")
        if code in PLAIN_COMPARISONS:
            return self._mask(f"({plain(0)} {PLAIN_COMPARISONS[code]} {plain(1)})", source)
        if code in SIGNED_COMPARISONS:
            return self._mask(f"({signed(0)} {SIGNED_COMPARISONS[code]} {signed(1)})", source)
        if code in ELEMENTWISE:
            return f"__builtin_elementwise_{ELEMENTWISE[code]}({', '.join(map(plain, range(len(args))))})"
        if code in SIGNED_ELEMENTWISE:
            operands = ", ".join(map(signed, range(len(args))))
            return typed(f"__builtin_elementwise_{SIGNED_ELEMENTWISE[code]}({operands})")
        match code:
            case C.SHL | C.LSHR:
                return f"({plain(0)} {'<<' if code is C.SHL else '>>'} {self._shift_counts(args[1], part)})"
            case C.ASHR:
                counts = f"({self.vector_type(kind, signed=True)}){self._shift_counts(args[1], part)}"
                return typed(f"({signed(0)} >> {counts})")
            case C.FNEG | C.NOT:
                return f"({'~' if code is C.NOT else '-'}{plain(0)})"
            case C.FUNO:
                left, right = (self.saved_vector(self.vector_type(source), plain(number)) for number in (0, 1))
                return self._mask(f"(({left} != {left}) | ({right} != {right}))", source)
            case C.SELECT:
                return f"({self.selector(args[0], kind, part)} ? {plain(1)} : {plain(2)})"
            case C.BITCAST | C.PTRTOINT | C.INTTOPTR:
                return typed(plain(0))
            case C.TRUNC if kind is Type.I1:
                return self._mask(f"(({plain(0)} & 1) != 0)", source)
            case C.ZEXT if source is Type.I1:
                return f"({self._converted(plain(0), kind)} & 1)"
            case C.TRUNC | C.ZEXT | C.FPTRUNC | C.FPEXT | C.UITOFP:
                return self._converted(plain(0), kind)
            case C.SEXT | C.SITOFP:
                return self._converted(signed(0), kind)
            case C.FPTOSI | C.FPTOUI if 1 < kind.bits < 32:  # through int, as scalar code does
                return self._converted(self._converted(plain(0), Type.I32, signed=True), kind)
            case C.FPTOSI | C.FPTOUI if kind is not Type.I1:
                return typed(self._converted(plain(0), kind, signed=code is C.FPTOSI))
        return None

    def _divided(self, node: Op, part: int) -> str:
        """No CPU divides integers in vectors, but the quotient of two doubles never rounds across a whole number."""
        is_signed = node.code in SIGNED_INFIX
        whole, own = self.vector_type(Type.I32, signed=is_signed), self.vector_type(Type.I32)
        left, right = (self.saved_vector(own, self.vector(arg, part)) for arg in node.args)
        exact = " / ".join(self._converted(f"({whole}){side}", Type.F64) for side in (left, right))
        quotient = f"({own}){self._converted(exact, Type.I32, signed=is_signed)}"
        return quotient if node.code in (C.SDIV, C.UDIV) else f"({left} - {quotient} * {right})"

    def selector(self, condition: Expr, kind: Type, part: int) -> str:
        """`condition` as the first operand of `?:` between vectors of `kind`."""
        if not self.varies(condition):
            return self.expr(condition)
        mask = self.vector(condition, part)
        if kind is Type.I1 or kind.bits == self.lanes.mask_type.bits:
            return mask
        return self._converted(mask, Type(f"i{kind.bits}"), signed=True)

    def _shift_counts(self, count: Expr, part: int) -> str:
        limit = const(count.type, count.type.bits - 1)
        if isinstance(count, Const):
            return self.vector(const(count.type, count.bits & limit.bits), part)
        return self.vector(Op(C.AND, count.type, (count, limit)), part)
