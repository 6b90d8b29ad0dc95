"""Prints the scalar IR as C for clang.

Every integer is held in an unsigned type, so that arithmetic wraps, and is cast to its signed
twin only where an operation has a sign or promises not to overflow. Each printed expression
is a name, a cast or in parentheses, so no rule of precedence is needed to nest them.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from xcc.ir.nodes import (
    Alloc,
    Assign,
    Block,
    Body,
    Break,
    Call,
    Const,
    Copy,
    Expr,
    Fill,
    For,
    If,
    Load,
    Loop,
    Op,
    Opcode,
    Stmt,
    Store,
    Table,
    Type,
    Var,
)
from xcc.ir.verdict import NOWHERE, Loc

C = Opcode

_C_TYPES = {
    Type.I1: "_Bool", Type.I8: "unsigned char", Type.I16: "unsigned short", Type.I32: "unsigned int",
    Type.I64: "unsigned long", Type.F32: "float", Type.F64: "double", Type.PTR: "char *",
}  # fmt: skip
_SIGNED_TYPES = {
    Type.I1: "int", Type.I8: "signed char", Type.I16: "short", Type.I32: "int", Type.I64: "long", Type.PTR: "long",
}  # fmt: skip

WRAPPING = {C.ADD: "+", C.SUB: "-", C.MUL: "*"}
UNSIGNED_INFIX = {C.AND: "&", C.OR: "|", C.XOR: "^", C.UDIV: "/", C.UREM: "%"}
SIGNED_INFIX = {C.SDIV: "/", C.SREM: "%"}
FLOAT_INFIX = {C.FADD: "+", C.FSUB: "-", C.FMUL: "*", C.FDIV: "/"}
PLAIN_COMPARISONS = {
    C.EQ: "==", C.NE: "!=", C.ULT: "<", C.ULE: "<=", C.UGT: ">", C.UGE: ">=",
    C.FEQ: "==", C.FNE: "!=", C.FLT: "<", C.FLE: "<=", C.FGT: ">", C.FGE: ">=",
}  # fmt: skip
SIGNED_COMPARISONS = {C.SLT: "<", C.SLE: "<=", C.SGT: ">", C.SGE: ">="}
# The suffixes of __builtin_elementwise_, which takes scalars and vectors, and never sets errno.
ELEMENTWISE = {
    C.FMA: "fma", C.FABS: "abs", C.SQRT: "sqrt", C.COPYSIGN: "copysign", C.MINNUM: "min", C.MAXNUM: "max",
    C.FLOOR: "floor", C.CEIL: "ceil", C.FTRUNC: "trunc", C.ROUND: "round", C.RINT: "rint", C.NEARBYINT: "nearbyint",
    C.UMIN: "min", C.UMAX: "max",
}  # fmt: skip
SIGNED_ELEMENTWISE = {C.SMIN: "min", C.SMAX: "max", C.ABS: "abs"}

_OF_COMPLEX = frozenset("cabs carg cexp clog csqrt csin ccos cpow".split())  # each two arguments are one number

MAX_NESTING = 24  # clang 19 allows 256 open brackets, and an operation may open four


def c_type(kind: Type) -> str:
    return _C_TYPES[kind]


def signed_type(kind: Type) -> str:
    return _SIGNED_TYPES[kind]


def declaration(type_name: str, name: str) -> str:
    return type_name + name if type_name.endswith("*") else f"{type_name} {name}"


_IN_STRINGS = [chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in range(256)]


def c_string(data: bytes) -> str:
    """A literal of any bytes. Octal escapes have a fixed length, and `?` could start a trigraph."""
    return f'"{data.decode("latin-1").translate(_IN_STRINGS)}"'


def _place_of(stmt: Stmt) -> Loc:
    if isinstance(stmt, Load | Store | Copy | Fill):
        return stmt.site.loc
    return stmt.loc if isinstance(stmt, For | Loop | Call | Alloc) else NOWHERE


def line_note(loc: Loc, *, is_loop: bool = False) -> str:
    """A comment for the end of a line. A loop's holds for each function after it, until that has its own."""
    return f"// {'the loop at ' * is_loop}line {loc.line} {c_string(os.fsencode(loc.file))}"


@cache
def _stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:40].lstrip("_0123456789") or "t"


def bare(text: str) -> str:
    """`text` without parentheses that enclose all of it."""
    if not text.startswith("(") or '"' in text:
        return text
    depth = 0
    for number, piece in enumerate(pieces := text.split(")")):
        depth += piece.count("(") - 1
        if depth == 0:
            return text[1:-1] if number == len(pieces) - 2 and not pieces[-1] else text
    return text


@cache
def constant(value: Const) -> str:
    kind = value.type
    if kind.is_float:
        return _float_constant(value)
    if kind is Type.PTR:
        return f"(char *){value.bits}ul"
    suffix = {Type.I32: "u", Type.I64: "ul"}.get(kind, "")
    if suffix and value.signed < 0:
        return f"(-{-value.signed}{suffix})"
    return f"{value.bits}{suffix}"


def _float_constant(value: Const) -> str:
    single = value.type is Type.F32
    if not math.isfinite(value.real):
        return _bit_cast(Type.I32 if single else Type.I64, value.type, f"{value.bits:#x}ul")
    # A short decimal that is exact in binary reads better than a hexadecimal one.
    exact = abs(value.real) < 1e6 and (value.real * 256).is_integer()
    text = (repr(value.real) if exact else re.sub(r"\.?0*p", "p", value.real.hex())) + ("f" if single else "")
    return f"({text})" if text.startswith("-") else text


def _bit_cast(source: Type, kind: Type, text: str) -> str:
    return f"((union {{ {c_type(source)} from; {c_type(kind)} to; }}){{{text}}}).to"


class Externals:
    """What the functions of one file share: types, constant tables, and the C library's prototypes."""

    def __init__(self) -> None:
        self._tables: dict[bytes, str] = {}
        self._calls: dict[str, Call] = {}
        self._definitions: dict[str, None] = {}

    def table(self, data: bytes) -> str:
        return self._tables.setdefault(data, f"xcc_table{len(self._tables)}")

    def declare(self, call: Call) -> None:
        if call.sets_errno or call.name not in self._calls:
            self._calls[call.name] = call

    def define(self, text: str) -> None:
        """Adds `text` to the head of the file, unless it is there."""
        self._definitions[text] = None

    def lines(self) -> list[str]:
        lines = [
            f"typedef {declaration(c_type(kind), f'xcc_any_{kind.value}')} __attribute__((aligned(1), may_alias));"
            for kind in Type
            if kind is not Type.I1
        ]
        lines += self._definitions
        lines += map(_prototype, self._calls.values())
        for data, name in self._tables.items():
            pieces = "\n    ".join(c_string(data[at : at + 28]) for at in range(0, len(data) or 1, 28))
            lines.append(f"static const char {name}[] __attribute__((aligned(16))) =\n    {pieces};")
        return lines


def _prototype(call: Call) -> str:
    """clang treats a function as the library's only if it is declared with the library's types."""

    def library_type(kind: Type) -> str:
        if kind is Type.I64 and call.name.startswith("ll"):
            return "long long"
        return signed_type(kind) if kind.is_int else c_type(kind)

    result = library_type(call.targets[0].type) + (" _Complex" if len(call.targets) == 2 else "")
    kinds = [library_type(arg.type) for arg in call.args]
    parameters = ", ".join(f"{kind} _Complex" for kind in kinds[::2]) if call.name in _OF_COMPLEX else ", ".join(kinds)
    return f"{result} {call.name}({parameters or 'void'}){'' if call.sets_errno else ' __attribute__((const))'};"


class Printer:
    """Collects the text of one C function.

    Without `externals`, the text depends on no declaration outside it. Code is `speculative`
    if it computes what the program may never: there, no address or conversion may be poison.
    """

    def __init__(self, externals: Externals | None, *, speculative: bool = False) -> None:
        self.externals = externals
        self._speculative = speculative
        self._names: dict[Var, str] = {}
        self._serial = 0
        self._declarations: list[str] = []
        self._lines: list[str] = []
        self._indent = 1
        self._nesting = 0
        self._exits: dict[int, str] = {}  # a label of the IR -> the C label after its statement
        self._taken: set[str] = set()
        self._loops: list[int | None] = []  # what `break` would leave
        self._storage: dict[Var, str] = {}
        self._note = self._last_note = ""  # of the user's line

    def fresh(self, like: str) -> str:
        """The number at the end keeps a name apart from keywords, functions and our own names."""
        self._serial += 1
        return f"{_stem(like.partition('.')[0])}_{self._serial}"

    def local(self, type_name: str, like: str, suffix: str = "") -> str:
        name = self.fresh(like)
        self._declarations.append(f"{declaration(type_name, name)}{suffix};")
        return name

    def name(self, var: Var) -> str:
        if var not in self._names:
            self._names[var] = self.local(c_type(var.type), var.name)
        return self._names[var]

    def spell(self, var: Var, text: str) -> None:
        """From here on, `var` reads as `text`."""
        self._names[var] = text

    def parameter(self, var: Var) -> str:
        self._names[var] = self.fresh(var.name)
        return declaration(c_type(var.type), self._names[var])

    def line(self, text: str) -> None:
        if self._note != self._last_note and "\n" not in text:
            text, self._last_note = f"{text}  {self._note}", self._note
        self._lines.append("    " * self._indent + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._indent += 1
        yield
        self._indent -= 1
        self.line("}")

    @contextmanager
    def breakable(self, label: int) -> Iterator[None]:
        """The text inside is the statement that a `Break` of `label` leaves."""
        name = self._exits[label] = self.fresh("after")
        yield
        if name in self._taken:
            self.line(f"{name}:;")

    @contextmanager
    def looping(self, head: str, label: int | None = None) -> Iterator[None]:
        self._loops.append(label)
        with self.braces(head):
            yield
        self._loops.pop()

    def jump(self, label: int) -> str:
        if self._loops and self._loops[-1] == label:
            return "break;"
        self._taken.add(self._exits[label])
        return f"goto {self._exits[label]};"

    def function(self, head: str) -> str:
        declarations = ["    " + text for text in self._declarations]
        return "\n".join([head, "{", *declarations, *([""] if declarations else []), *self._lines, "}", ""])

    def body(self, body: Body) -> None:
        for stmt in body:
            self.note(stmt)
            self.statement(stmt)

    def note(self, stmt: Stmt) -> None:
        """Gives the next line the place of `stmt`, if it has one."""
        if self.externals is not None and (place := _place_of(stmt)).line:
            self._note = line_note(place)

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Assign(target, value):
                self.line(f"{self.name(target)} = {self.text(value)};")
            case Load(target, address) if self.externals is None:
                self.line(f"__builtin_memcpy(&{self.name(target)}, {self.text(address)}, {target.type.size});")
            case Load(target, address):
                self.line(f"{self.name(target)} = *(xcc_any_{target.type.value} *){self.expr(address)};")
            case Store(address, value):
                self.line(f"*(xcc_any_{value.type.value} *){self.expr(address)} = {self.text(value)};")
            case Copy(to, source, size):
                self.line(f"__builtin_memmove({self.text(to)}, {self.text(source)}, {self.text(size)});")
            case Fill(to, byte, size):
                self.line(f"__builtin_memset({self.text(to)}, {self.text(byte)}, {self.text(size)});")
            case Call():
                self.call(stmt, [self.name(var) for var in stmt.targets], [self.text(arg) for arg in stmt.args])
            case Alloc(target, Const(bits=size)):
                if target not in self._storage:
                    suffix = f"[{max(size, 1)}] __attribute__((aligned(64)))"
                    self._storage[target] = self.local("char", target.name, suffix)
                self.line(f"{self.name(target)} = {self._storage[target]};")
            case If(condition, then, otherwise):
                with self.braces(f"if ({self.text(condition)})"):
                    self.body(then)
                if otherwise:
                    with self.braces("else"):
                        self.body(otherwise)
            case Block(label, body):
                with self.breakable(label):
                    self.body(body)
            case Loop(label, body):
                with self.breakable(label), self.looping("for (;;)", label):
                    self.body(body)
            case For():
                self.counted_loop(stmt)
            case Break(label):
                self.line(self.jump(label))
            case _:
                raise ValueError(f"no C for {type(stmt).__name__} in this piece of a plan")

    def counted_loop(self, loop: For) -> None:
        self.plain_loop(loop)

    def plain_loop(self, loop: For, pragma: str = "") -> None:
        index, count = self.name(loop.index), self.local("long", "count")
        self.line(f"{count} = {self.text(loop.count)};")
        if pragma:
            self.line(pragma)
        head = f"for ({index} = 0; (long){index} < {count}; {index} = (long){index} + 1)"
        with self.breakable(loop.label), self.looping(head, loop.label):
            self.body(loop.body)

    def call(self, call: Call, targets: Sequence[str], args: Sequence[str]) -> None:
        assert self.externals is not None
        self.externals.declare(call)
        if call.name in _OF_COMPLEX:
            args = [f"__builtin_complex({', '.join(args[at : at + 2])})" for at in range(0, len(args), 2)]
        text = f"{call.name}({', '.join(args)})"
        if len(targets) == 1:
            self.line(f"{targets[0]} = {text};")
            return
        pair = self.local(f"{c_type(call.targets[0].type)} _Complex", "pair")
        self.line(f"{pair} = {text};")
        self.line(f"{targets[0]} = __real__ {pair};")
        self.line(f"{targets[1]} = __imag__ {pair};")

    def text(self, expr: Expr) -> str:
        """`expr` for a place where it stands alone."""
        return bare(self.expr(expr))

    def expr(self, expr: Expr) -> str:
        """May first print statements, which is sound because expressions are pure."""
        if isinstance(expr, Var):
            return self.name(expr)
        if isinstance(expr, Const):
            return constant(expr)
        if isinstance(expr, Table):
            return "(char *)" + (self.externals.table(expr.data) if self.externals else c_string(expr.data))
        self._nesting += 1
        text = self.operation(expr)
        self._nesting -= 1
        return self.saved(expr.type, text) if self._nesting % MAX_NESTING == MAX_NESTING - 1 else text

    def saved(self, kind: Type, text: str) -> str:
        name = self.local(c_type(kind), "")
        self.line(f"{name} = {bare(text)};")
        return name

    def signed(self, expr: Expr) -> str:
        if isinstance(expr, Const) and abs(expr.signed) < 1 << 31:
            digits = f"{expr.signed}{'l' if expr.type.bits == 64 else ''}"
            return f"({digits})" if expr.signed < 0 else digits
        if expr.type is Type.I1:
            return f"(-(int){self.expr(expr)})"
        return f"({signed_type(expr.type)}){self.expr(expr)}"

    def _unsigned(self, expr: Expr) -> str:
        """`expr` in a type that C does not promote to a signed one."""
        if expr.type is Type.PTR:
            return f"(unsigned long){self.expr(expr)}"
        return f"(unsigned int){self.expr(expr)}" if expr.type.bits < 32 else self.expr(expr)

    def operation(self, node: Op) -> str:
        code, kind, args = node.code, node.type, node.args
        if code in FLOAT_INFIX:
            return f"({self.expr(args[0])} {FLOAT_INFIX[code]} {self.expr(args[1])})"
        if code in PLAIN_COMPARISONS:
            show = self._unsigned if args[0].type is Type.PTR else self.expr
            return f"({show(args[0])} {PLAIN_COMPARISONS[code]} {show(args[1])})"
        if code in SIGNED_COMPARISONS:
            return f"({self.signed(args[0])} {SIGNED_COMPARISONS[code]} {self.signed(args[1])})"
        if code in ELEMENTWISE and kind.is_float:
            return f"__builtin_elementwise_{ELEMENTWISE[code]}({', '.join(map(self.text, args))})"
        match code:
            case C.FNEG:
                return f"(-{self.expr(args[0])})"
            case C.FUNO:
                return f"__builtin_isunordered({self.text(args[0])}, {self.text(args[1])})"
            case C.NOT:
                return f"(!{self.expr(args[0])})"
            case C.SELECT:
                return "({} ? {} : {})".format(*map(self.expr, args))
            case C.PTRADD if self._speculative:
                return f"(char *)({self._unsigned(args[0])} + {self.expr(args[1])})"
            case C.PTRADD:
                return f"({self.expr(args[0])} + {self.signed(args[1])})"
            case C.BITCAST:
                return _bit_cast(args[0].type, kind, self.text(args[0]))
            case C.TRUNC:
                return _narrowed(kind, self.expr(args[0]))
            case C.ZEXT | C.FPTRUNC | C.FPEXT | C.UITOFP | C.PTRTOINT | C.INTTOPTR:
                return f"({c_type(kind)}){self.expr(args[0])}"
            case C.SEXT | C.SITOFP:
                return f"({c_type(kind)}){self.signed(args[0])}"
            case C.FPTOSI | C.FPTOUI:
                return self._float_to_integer(node)
        return self._integer_operation(node)

    def _float_to_integer(self, node: Op) -> str:
        through = signed_type(node.type) if node.code is C.FPTOSI else c_type(node.type)
        text = _narrowed(node.type, f"({through}){self.expr(node.args[0])}")
        if not self._speculative:
            return text
        # Out of range, the result is poison to LLVM. What has passed through a register is some value.
        name = self.saved(node.type, text)
        self.line(f'__asm__("" : "+r"({name}));')
        return name

    def _integer_operation(self, node: Op) -> str:
        code, kind, args = node.code, node.type, node.args
        if code in WRAPPING and node.nsw and kind.bits >= 32 and not self._speculative:
            return _narrowed(kind, f"({self.signed(args[0])} {WRAPPING[code]} {self.signed(args[1])})")
        if code in SIGNED_INFIX:
            return _narrowed(kind, f"({self.signed(args[0])} {SIGNED_INFIX[code]} {self.signed(args[1])})")
        if code in SIGNED_ELEMENTWISE:
            operands = ", ".join(("(int)" if kind.bits < 32 else "") + self.signed(arg) for arg in args)
            return _narrowed(kind, f"__builtin_elementwise_{SIGNED_ELEMENTWISE[code]}({operands})")
        if code is C.ASHR:
            return _narrowed(kind, f"({self.signed(args[0])} >> {self._shift_count(args[1])})")
        if code in (C.CTPOP, C.CTLZ, C.CTTZ, C.BSWAP):
            return _narrowed(kind, self._bit_count(code, args[0]))
        if code in ELEMENTWISE:
            return _narrowed(kind, f"__builtin_elementwise_{ELEMENTWISE[code]}({', '.join(map(self._unsigned, args))})")
        if kind is Type.I1 and code in (C.AND, C.OR, C.XOR):
            return f"({self.expr(args[0])} {UNSIGNED_INFIX[code]} {self.expr(args[1])})"
        if code in (C.SHL, C.LSHR):
            text = f"({self._unsigned(args[0])} {'<<' if code is C.SHL else '>>'} {self._shift_count(args[1])})"
        elif code in WRAPPING or code in UNSIGNED_INFIX:
            text = f"({self._unsigned(args[0])} {(WRAPPING | UNSIGNED_INFIX)[code]} {self._unsigned(args[1])})"
        else:
            raise ValueError(f"no C for {code.value} in this piece of a plan")
        return text if kind.bits >= 32 else _narrowed(kind, text)

    def _shift_count(self, count: Expr) -> str:
        mask = count.type.bits - 1
        return str(count.bits & mask) if isinstance(count, Const) else f"({self.expr(count)} & {mask})"

    def _bit_count(self, code: Opcode, value: Expr) -> str:
        width = value.type.bits
        if code is C.BSWAP:
            return f"__builtin_bswap{width}({self.text(value)})"
        suffix = "l" if width == 64 else ""
        if code is C.CTPOP:
            return f"__builtin_popcount{suffix}({self.text(value)})"
        name = self.saved(value.type, self.expr(value))
        if code is C.CTTZ:
            return f"({name} ? __builtin_ctz{suffix}({name}) : {width})"
        return f"({name} ? __builtin_clz{suffix}({name}) - {max(32 - width, 0)} : {width})"


def _narrowed(kind: Type, text: str) -> str:
    return f"(_Bool)({text} & 1)" if kind is Type.I1 else f"({c_type(kind)}){text}"


def c_function(name: str, parameters: Sequence[Var], body: Body, result: Expr) -> str:
    """A definition that stands alone in preprocessed C89. `body` calls nothing and stores nothing."""
    printer = Printer(None, speculative=True)
    head = ", ".join(printer.parameter(var) for var in parameters) or "void"
    printer.body(body)
    printer.line(f"return {printer.text(result)};")
    return printer.function(f"{declaration(c_type(result.type), name)}({head})")
