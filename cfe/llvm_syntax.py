"""Types, values and instructions of LLVM's textual IR, as clang 17 and later write it for C.

Only what the converter understands is parsed. Any other instruction keeps its opcode and
the names that it uses, so that it can be refused, and still counts as a use.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from itertools import pairwise

from xcc.ir.nodes import Type
from xcc.ir.records import dataclass, field

_WORD = re.compile(r'[%@!c]?"[^"]*"|[%@!#$]?[-+\w.$]+|\S')
_OTHER_TYPE = re.compile(r"i\d+|[\[{<]|%.*")
_ATTRIBUTE = re.compile(r"[a-z_]+")
_SCALARS = {
    "i1": Type.I1, "i8": Type.I8, "i16": Type.I16, "i32": Type.I32, "i64": Type.I64,
    "float": Type.F32, "double": Type.F64, "ptr": Type.PTR,
}  # fmt: skip
_OTHER_SIZES = {"void": 0, "half": 2, "bfloat": 2, "x86_fp80": 16, "fp128": 16, "metadata": 0, "label": 0}
_LITERALS = {"true": 1, "false": 0, "null": 0}
_ZEROS = ("zeroinitializer", "undef", "poison")
BINARY = frozenset("add sub mul sdiv udiv srem urem and or xor shl lshr ashr fadd fsub fmul fdiv".split())
CASTS = frozenset("trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp bitcast ptrtoint inttoptr".split())
_CONSTANT_OPERATORS = BINARY | CASTS | {"getelementptr", "blockaddress", "addrspacecast", "splat", "asm"}


class UnreadableError(Exception):
    """Text in a form that this parser does not know."""


@dataclass(frozen=True, slots=True)
class Layout:
    """A type as it lies in memory on a 64-bit target. `members` are (offset, type)."""

    name: str
    size: int
    align: int
    scalar: Type | None = None
    members: tuple[tuple[int, Layout], ...] = ()
    element: Layout | None = None
    count: int = 0

    def member(self, index: int) -> tuple[int, Layout]:
        return (index * self.element.size, self.element) if self.element else self.members[index]


VOID = Layout("void", 0, 1)
_SIMPLE_TYPES = {
    **{name: Layout(name, kind.size, kind.size, kind) for name, kind in _SCALARS.items()},
    **{name: Layout(name, size, size or 1) for name, size in _OTHER_SIZES.items()},
}


@dataclass(frozen=True, slots=True)
class Local:
    name: str


@dataclass(frozen=True, slots=True)
class GlobalAddress:
    name: str
    offset: int = 0


@dataclass(slots=True)
class Value:
    """An operand. Bytes are a constant as it lies in memory; None, one that has addresses in it."""

    type: Layout
    what: Local | GlobalAddress | bytes | None
    copied: Layout | None = None  # the type of a `byval` argument
    returned: Layout | None = None  # the type of an `sret` one
    local: str = field(init=False, compare=False)  # its name, if it is one

    def __post_init__(self) -> None:
        self.local = self.what.name if isinstance(self.what, Local) else ""

    @property
    def number(self) -> int | None:
        return int.from_bytes(self.what, "little", signed=True) if isinstance(self.what, bytes) else None


@dataclass(slots=True, eq=False)
class Instruction:
    opcode: str
    result: str = ""
    type: Layout = VOID  # of the result; for `alloca` and `getelementptr`, the type that they name
    operands: list[Value] = field(default_factory=list)  # a call's callee comes last
    labels: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # flags, predicates, attribute groups, indices
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def callee(self) -> str:
        what = self.operands[-1].what if self.opcode == "call" else None
        return what.name if isinstance(what, GlobalAddress) else ""


def unquote(word: str) -> str:
    """The name in `%name`, `@"name"` or `c"bytes"`."""
    if not word.endswith('"'):
        return word[1:]
    return re.sub(r"\\(\\|[0-9A-Fa-f]{2})", lambda m: "\\" if m[1] == "\\" else chr(int(m[1], 16)), word[2:-1])


def _round_up(value: int, align: int) -> int:
    return -(-value // align) * align


def _float_bytes(word: str, kind: Type) -> bytes:
    if word.startswith("f0x"):
        return int(word[3:], 16).to_bytes(kind.size, "little")
    # Both float types are written as doubles, in hexadecimal unless decimal is exact.
    wide = int(word, 16).to_bytes(8, "little") if word.startswith("0x") else struct.pack("<d", float(word))
    if kind is Type.F64:
        return wide
    (value,) = struct.unpack("<d", wide)
    if not math.isnan(value):
        return struct.pack("<f", value)
    bits = int.from_bytes(wide, "little")
    return (bits >> 63 << 31 | 0xFF << 23 | (bits >> 29) & 0x7FFFFF).to_bytes(4, "little")


class Line:
    """A cursor over the words of one definition or instruction."""

    def __init__(self, text: str, named_type: Callable[[str], Layout]) -> None:
        self._words: list[str] = _WORD.findall(text)
        self._at = 0
        self._named_type = named_type

    def peek(self, ahead: int = 0) -> str:
        try:
            return self._words[self._at + ahead]
        except IndexError:
            return ""

    def take(self) -> str:
        word = self.peek()
        if not word:
            raise UnreadableError
        self._at += 1
        return word

    def accept(self, word: str) -> bool:
        found = self.peek() == word
        self._at += found
        return found

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise UnreadableError

    def skip_group(self) -> None:
        depth = 0
        while self.peek() == "(" or depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)

    def flags(self) -> list[str]:
        """The words before the next type."""
        words = []
        while not self._at_type():
            words.append(self.take())
            self.skip_group()
        return words

    def _at_type(self) -> bool:
        word = self.peek()
        return word in _SIMPLE_TYPES or bool(_OTHER_TYPE.fullmatch(word))

    def type(self) -> Layout:
        word = self.take()
        if word == "ptr" and self.peek() == "addrspace":
            raise UnreadableError
        if word in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[word]
        if word[0] == "%":
            return self._named_type(word)
        if word == "{" or (word == "<" and self.accept("{")):
            return self._struct(packed=word == "<")
        if word in ("[", "<") and self.peek().isdigit():
            count = int(self.take())
            self.expect("x")
            element = self.type()
            self.take()
            if word == "[":
                return Layout("array", count * element.size, element.align, element=element, count=count)
            size = 1 << (count * element.size - 1).bit_length()
            return Layout("vector", size, size, element=element, count=count)
        if word[0] == "i" and word[1:].isdigit() and int(word[1:]) <= 128:
            size = 1 << ((int(word[1:]) + 7) // 8 - 1).bit_length()
            return Layout(word, size, size)
        raise UnreadableError

    def _struct(self, *, packed: bool) -> Layout:
        members = []
        size, align = 0, 1
        while not self.accept("}"):
            member = self.type()
            if member.name == "i128":  # its alignment depends on the version of LLVM
                raise UnreadableError
            align = max(align, 1 if packed else member.align)
            size = _round_up(size, 1 if packed else member.align)
            members.append((size, member))
            size += member.size
            self.accept(",")
        if packed:
            self.expect(">")
        return Layout("struct", _round_up(size, align), align, members=tuple(members))

    def typed_value(self) -> Value:
        """A type, any attributes, and a value."""
        kind = self.type()
        pointees: dict[str, Layout] = {}
        while _ATTRIBUTE.fullmatch(self.peek()) and not self._at_word_value():
            attribute = self.take()
            if attribute == "align":
                self.take()
            elif attribute in ("byval", "sret"):
                self.expect("(")
                pointees[attribute] = self.type()
                self.expect(")")
            self.skip_group()
        value = self.value(kind)
        return Value(kind, value.what, pointees.get("byval"), pointees.get("sret")) if pointees else value

    def _at_word_value(self) -> bool:
        word = self.peek()
        return word in _LITERALS or word in _ZEROS or word in _CONSTANT_OPERATORS

    def value(self, kind: Layout) -> Value:
        word = self.take()
        if word[0] == "%":
            return Value(kind, Local(unquote(word)))
        if word[0] == "@":
            return Value(kind, GlobalAddress(unquote(word)))
        if word == "getelementptr":
            return Value(kind, self._constant_address())
        if word in _CONSTANT_OPERATORS:
            while self.peek() != "(":
                self.take()
            self.skip_group()
            return Value(kind, None)
        return Value(kind, self._constant(word, kind))

    def _constant(self, word: str, kind: Layout) -> bytes | None:
        if word in _ZEROS:
            return bytes(kind.size)
        if word.startswith('c"'):
            return unquote(word).encode("latin-1")
        if word in ("[", "{", "<"):
            return self._aggregate(kind, packed=word == "<" and self.accept("{"))
        try:
            if kind.scalar is not None and kind.scalar.is_float:
                return _float_bytes(word, kind.scalar)
            if kind.name[0] == "i" or word == "null":
                number = _LITERALS[word] if word in _LITERALS else int(word)
                return (number % (1 << 8 * kind.size)).to_bytes(kind.size, "little")
        except (ValueError, OverflowError):
            raise UnreadableError from None
        return None

    def _aggregate(self, kind: Layout, *, packed: bool) -> bytes | None:
        if data_of_table := self._table(kind):
            return data_of_table
        data = bytearray(kind.size)
        known = True
        for index in range(kind.count or len(kind.members)):
            what = self.typed_value().what
            if isinstance(what, bytes):
                start = kind.member(index)[0]
                data[start : start + len(what)] = what
            else:
                known = False
            self.accept(",")
        self._at += 1 + packed
        return bytes(data) if known else None

    def _table(self, kind: Layout) -> bytes | None:
        """An array of plain numbers, which may be long, is read in one go: its words are `type number ,`."""
        element, end = kind.element, self._at + 3 * kind.count
        if not element or not element.scalar or self._words[end - 1 : end] != ["]"]:
            return None
        numbers = self._words[self._at + 1 : end : 3]
        distinct = set(numbers)
        if set(self._words[self._at : end : 3]) != {element.name} or not all(it[0] in "-0123456789" for it in distinct):
            return None
        spelled = {word: self._constant(word, element) or b"" for word in distinct}
        self._at = end
        return b"".join(map(spelled.__getitem__, numbers))

    def _constant_address(self) -> GlobalAddress | None:
        while not self.accept("("):
            self.take()
        kind = Layout("array", 0, 1, element=self.type())
        self.expect(",")
        base = self.typed_value().what
        distance = 0
        while self.accept(","):
            index = self.typed_value().number
            if index is None:
                raise UnreadableError
            step, kind = kind.member(index)
            distance += step
        self.expect(")")
        return GlobalAddress(base.name, base.offset + distance) if isinstance(base, GlobalAddress) else None

    def instruction(self) -> Instruction:
        result = ""
        if self.peek(1) == "=":
            result = unquote(self.take())
            self.take()
        if self.peek() in ("tail", "musttail", "notail"):
            self.take()
        made = Instruction(self.take(), result)
        start = self._at
        try:
            self._operands(made)
        except UnreadableError:
            rest = self._words[start - 1 :]
            names = [(before, unquote(word)) for before, word in pairwise(rest) if word[0] == "%"]
            made = Instruction("unknown", result, words=rest)
            made.operands = [Value(VOID, Local(name)) for before, name in names if before != "label"]
            made.labels = [name for before, name in names if before == "label"]
            self._at = start
        for word, after in pairwise([*self._words[self._at :], ""]):
            if word[0] == "#":
                made.words.append(word)
            elif word[0] == "!" and after.startswith("!") and word[1:2].isalpha():
                made.metadata[word[1:]] = after
        return made

    def _more_values(self, made: Instruction) -> None:
        while self.peek() == "," and self.peek(1) != "align" and not self.peek(1).startswith("!"):
            self.take()
            if self.accept("label"):
                made.labels.append(unquote(self.take()))
            elif self.peek().isdigit():
                made.words.append(self.take())
            else:
                made.operands.append(self.typed_value())

    def _operands(self, made: Instruction) -> None:
        opcode = made.opcode
        if opcode == "unreachable" or (opcode == "ret" and self.accept("void")):
            return
        made.words = self.flags()
        if "atomic" in made.words:
            raise UnreadableError
        if opcode == "br" and self.accept("label"):
            made.labels = [unquote(self.take())]
        elif opcode in BINARY or opcode in ("icmp", "fcmp"):
            made.type = self.type()
            made.operands.append(self.value(made.type))
            self.expect(",")
            made.operands.append(self.value(made.type))
        elif opcode in CASTS:
            made.operands = [self.typed_value()]
            self.expect("to")
            made.type = self.type()
        elif opcode in ("load", "alloca", "getelementptr"):
            made.type = self.type()
            self._more_values(made)
        elif opcode in ("store", "select", "fneg", "freeze", "br", "ret", "switch", "extractvalue"):
            made.operands = [self.typed_value()]
            self._more_values(made)
            while opcode == "switch" and (self.accept("[") or self.peek() != "]") and self.peek() != "]":
                made.operands.append(self.typed_value())
                self._more_values(made)
        elif opcode == "phi":
            self._phi(made)
        elif opcode == "call":
            self._call(made)
        else:
            raise UnreadableError

    def _phi(self, made: Instruction) -> None:
        made.type = self.type()
        while self.accept("["):
            made.operands.append(self.value(made.type))
            self.expect(",")
            made.labels.append(unquote(self.take()))
            self.expect("]")
            self.accept(",")

    def _call(self, made: Instruction) -> None:
        made.type = self.type()
        self.skip_group()  # the parameter types of a variadic callee
        if self.peek() == "asm":
            raise UnreadableError
        callee = self.value(Layout("ptr", 8, 8, Type.PTR))
        self.expect("(")
        while not self.accept(")"):
            made.operands.append(self.typed_value())
            self.accept(",")
        made.operands.append(callee)
