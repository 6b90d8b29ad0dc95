"""An index of one module of textual LLVM IR. Each part is parsed when first asked for."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property

from xcc.cfe.llvm_shapes import InstructionReader
from xcc.cfe.llvm_syntax import Instruction, Layout, Line, Local, UnreadableError, Value, unquote
from xcc.cfe.marked import BEGIN, END
from xcc.ir.records import dataclass, field

LARGEST_TABLE = 1 << 16  # bytes of a constant that a kernel may have its own copy of
NAME = r'(?:"[^"]*"|[-\w.$]+)'
_FUNCTION = re.compile(rf"\n(define|declare) ([^@\n]*)(@{NAME})(\([^\n]*)")  # a literal start is far quicker than `^`
_LABEL = re.compile(rf"({NAME}):")
_DECLARATION = re.compile(
    rf"(?:#dbg_declare\(|call void @llvm\.dbg\.declare\(metadata )ptr (%{NAME}), \D*(\d+).*?!DIExpression\(([^)]*)"
)
_OTHER_DEBUG = re.compile(r"#dbg_|(tail )?call void @llvm\.dbg\.")
_PLAIN_STARTS = ("%", "store ", "br ")
_POSITION = re.compile(r"\(line: (\d+)(?:, column: (\d+))?")
_TERMINATORS = ("br", "switch", "ret", "unreachable", "unknown")
_MARKER = re.compile(rf"call void @({BEGIN}|{END})\(i32 [a-z ]*(\d+)\)")


@dataclass(slots=True, eq=False)
class BasicBlock:
    """`origin` is the label that phis know it by: a block is cut in two at each marker."""

    label: str
    origin: str
    number: int  # its place in the text
    instructions: list[Instruction] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Signature:
    words: frozenset[str]  # linkage, attributes and the like
    returns: Layout
    parameters: list[Value]

    def fits(self, call: Instruction) -> bool:
        given = [(value.type, value.copied) for value in call.operands[:-1]]
        wanted = [(value.type, value.copied) for value in self.parameters if value.local != "..."]
        return self.returns == call.type and given == wanted and len(wanted) == len(self.parameters)


@dataclass(slots=True, eq=False)
class Function:
    name: str
    parameters: list[Value]
    blocks: dict[str, BasicBlock]
    # For the storage of each variable: its debug record, and the block of its declaration.
    declared: dict[str, tuple[str, BasicBlock]]
    marks: dict[tuple[str, int], BasicBlock]  # the block that starts at each marker


@dataclass(frozen=True, slots=True)
class GlobalVariable:
    words: tuple[str, ...]
    size: int | None
    data: bytes | None  # the first value, if it is small and has no address in it
    record: str  # of debug information


class Module:
    def __init__(self, text: str) -> None:
        self._text = text
        self._types = dict(re.findall(rf"\n(%{NAME}) = type (.*)", text))
        self._globals = {unquote(m[1]): m[2] for m in re.finditer(rf"\n(@{NAME}) = (.*)", text)}
        self._groups = dict(re.findall(r"\nattributes (#\d+) = \{ (.*) \}", text))
        # Where each node starts. They are numbered in order, and a large file has a million.
        self._nodes = array("q", (match.end() for match in re.finditer(r"\n!\d+ = ", text)))
        self._headers = {unquote(match[3]): match for match in _FUNCTION.finditer(text)}
        self.features, self.size = cache(self._features), cache(self._size)
        self.instruction = InstructionReader(self._named_type).read
        self.signature, self.node_field = cache(self._signature), cache(self._node_field)
        self._layouts: dict[str, Layout] = {}
        self._functions: dict[str, Function] = {}
        self._variables: dict[str, GlobalVariable] = {}

    @cached_property
    def _triple(self) -> str:
        match = re.search(r'^target triple = "(.*)"', self._text, re.MULTILINE)
        return match[1] if match else ""

    @property
    def arch(self) -> str:
        return self._triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def system(self) -> str:
        return next((name for name in ("macos", "windows") if f"-{name}" in self._triple), "linux")

    @cached_property
    def interposable(self) -> bool:
        """Whether the user asked that a shared library's own calls can be redirected."""
        return '!"SemanticInterposition", i32 1' in self._text

    @cached_property
    def _markers(self) -> list[tuple[str, re.Match[str]]]:
        return [(name, it) for name in filter(self.defines, self._headers) for it in _MARKER.finditer(self.body(name))]

    @cached_property
    def owners(self) -> dict[int, list[str]]:
        """The functions that hold each marked loop: several, for `target_clones`."""
        owners: dict[int, list[str]] = defaultdict(list)
        for name, marker in self._markers:
            owners[int(marker[2])] += [name] * (marker[1] == BEGIN)
        return dict(owners)

    @cached_property
    def _marker_of(self) -> dict[tuple[str, int], re.Match[str]]:
        return {(marker[1], int(marker[2])): marker for _, marker in self._markers}

    def loop_text(self, number: int) -> str:
        """What lies between a loop's markers; nothing if it never ends."""
        begin, end = self._marker_of.get((BEGIN, number)), self._marker_of.get((END, number))
        return begin.string[begin.end() : end.start()] if begin and end else ""

    def reached_from(self, is_start: Callable[[str], bool]) -> set[str]:
        """The definitions that `is_start` picks, and all that they call or name."""
        defined = set(filter(self.defines, self._headers))
        pending = list(filter(is_start, defined))
        reached = set(pending)
        while pending:
            named = set(map(unquote, re.findall(f"@{NAME}", self.body(pending.pop())))) & defined
            pending += named - reached
            reached |= named
        return reached

    def kept_alive_by(self, names: Iterable[str]) -> frozenset[str]:
        """These globals, and all that their values or their code name, defined or not."""
        reached = set(names)
        pending = list(reached)
        while pending:
            name = pending.pop()
            text = self.body(name) if self.defines(name) else self._globals.get(name, "")
            named = set(map(unquote, re.findall(f"@{NAME}", text)))
            pending += named - reached
            reached |= named
        return frozenset(reached)

    @cached_property
    def address_taken(self) -> list[str]:
        """The functions defined here that a pointer may point to, as far as this file shows."""
        named = set(map(unquote, set(re.findall(rf"@{NAME}(?![-\w.$(])", self._text))))
        return [name for name in self._headers if name in named and self.defines(name)]

    def has_variable(self, name: str) -> bool:
        return name in self._globals

    def mentions(self, name: str) -> list[str]:
        """The definitions of functions and the other globals whose text names the global `name`."""
        return self._mentions.get(name, [])

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for owner, text in (*self._globals.items(), *((f, self.body(f)) for f in filter(self.defines, self._headers))):
            for name in dict.fromkeys(re.findall(f"@{NAME}", text)):
                found[unquote(name)].append(owner)
        return found

    def is_function(self, name: str) -> bool:
        return name in self._headers

    def defines(self, name: str) -> bool:
        return name in self._headers and self._headers[name][1] == "define"

    def attributes(self, name: str) -> str:
        """The function attributes of a definition or a declaration."""
        return self.expand(re.findall(r"#\d+", self._headers[name][4])) if name in self._headers else ""

    def expand(self, words: list[str]) -> str:
        """The attributes in the groups among `words`."""
        return " ".join(self._groups[word] for word in words if word in self._groups)

    def _features(self, name: str) -> frozenset[str]:
        match = re.search(r'"target-features"="([^"]*)"', self.attributes(name))
        return frozenset(word[1:] for word in (match[1] if match else "").split(",") if word.startswith("+"))

    def node(self, reference: str) -> str:
        if not (reference.startswith("!") and reference[1:].isdecimal() and int(reference[1:]) < len(self._nodes)):
            return ""
        start = self._nodes[int(reference[1:])]
        assert self._text.endswith(f"{reference} = ", 0, start)
        return self._text[start : self._text.index("\n", start)]

    def _node_field(self, reference: str, name: str) -> str:
        """A field of a debug record, without its quotes; empty if there is none."""
        match = re.search(rf'[( ]{name}: ("[^"]*"|[^,)]*)', self.node(reference))
        return "" if not match else unquote("!" + match[1]) if match[1].startswith('"') else match[1]

    def position(self, reference: str) -> tuple[int, int]:
        """The line and column of a debug location, or zeros."""
        match = _POSITION.search(self.node(reference))
        return (int(match[1]), int(match[2] or 0)) if match else (0, 0)

    def _line(self, text: str) -> Line:
        return Line(text, self._named_type)

    def _named_type(self, name: str) -> Layout:
        if name not in self._layouts:
            if self._types.get(name, "opaque") == "opaque":
                raise UnreadableError
            self._layouts[name] = self._line(self._types[name]).type()
        return self._layouts[name]

    def variable(self, name: str) -> GlobalVariable:
        if name not in self._variables:
            text = self._globals[name]
            line = self._line(text)
            words = tuple(line.flags())
            size = data = None
            try:
                kind = line.type()
                size = kind.size
                if not {"external", "extern_weak"} & set(words) and size <= LARGEST_TABLE:
                    what = line.value(kind).what
                    data = what if isinstance(what, bytes) else None
            except UnreadableError:
                pass  # then it is reached by its address, like any other object
            record = re.search(r"!dbg (!\d+)", text[-200:])
            self._variables[name] = GlobalVariable(
                words, size, data, self.node_field(record[1], "var") if record else ""
            )
        return self._variables[name]

    @cached_property
    def aliased(self) -> frozenset[str]:
        """The globals that may have a second name."""
        aliases = {name: text for name, text in self._globals.items() if re.match(r"[\w ()]*\b(alias|ifunc) ", text)}
        return frozenset(aliases) | {
            unquote(name) for text in aliases.values() for name in re.findall(f"@{NAME}", text)
        }

    def body(self, name: str) -> str:
        start = self._headers[name].end()
        return self._text[start : self._text.index("\n}", start)]

    def _size(self, name: str) -> int:
        """Roughly, the number of instructions of a definition."""
        start = self._headers[name].end()
        return self._text.count("\n", start, self._text.index("\n}", start))

    @cached_property
    def total_size(self) -> int:
        return sum(map(self.size, filter(self.defines, self._headers)))

    def _signature(self, name: str) -> Signature:
        """Raises `UnreadableError` if it is beyond us."""
        header = self._headers[name]
        line = self._line(header[2])
        words, returns = line.flags(), line.type()
        line = self._line(header[4])
        line.expect("(")
        parameters = []
        while not line.accept(")"):
            parameters.append(Value(returns, Local("...")) if line.accept("...") else line.typed_value())
            line.accept(",")
        return Signature(frozenset(words), returns, parameters)

    def function(self, name: str) -> Function:
        """A definition. Raises `UnreadableError` if it is beyond us."""
        if name not in self._functions:
            function = Function(name, self.signature(name).parameters, {}, {}, {})
            self._read_blocks(function)
            self._functions[name] = function
        return self._functions[name]

    def _read_blocks(self, function: Function) -> None:
        def start(label: str, origin: str) -> BasicBlock:
            function.blocks[label] = BasicBlock(label, origin, len(function.blocks))
            return function.blocks[label]

        # A switch is the one instruction that takes several lines.
        body = re.sub(r" \[\n((?:    .*\n)*)  \]", lambda m: f" [ {' '.join(m[1].split())} ]", self.body(function.name))
        shared = set()
        block = None
        for text in map(str.strip, body.split("\n")):
            if block and text.startswith(_PLAIN_STARTS):
                block.instructions.append(self.instruction(text))
            elif label := _LABEL.match(text):
                name = unquote("%" + label[1])
                block = start(name, name)
            elif not text or block is None:
                continue
            elif declaration := _DECLARATION.match(text):
                if name := _declared_storage(function, unquote(declaration[1]), declaration[3]):
                    shared |= {name} & function.declared.keys()
                    function.declared[name] = ("!" + declaration[2], block)
            elif marker := _MARKER.match(text):
                name = f" {marker[1]} {marker[2]}"
                if name in function.blocks:  # clang wrote the loop twice, as for a deferred statement
                    raise UnreadableError
                block.instructions.append(Instruction("br", labels=[name]))
                block = function.marks[marker[1], int(marker[2])] = start(name, block.origin)
            elif not _OTHER_DEBUG.match(text):
                block.instructions.append(self.instruction(text))
        for name in shared:  # two variables that are both built in the place of the result
            del function.declared[name]
        ends = [block.instructions[-1] if block.instructions else None for block in function.blocks.values()]
        if not all(
            last and last.opcode in _TERMINATORS and function.blocks.keys() >= set(last.labels) for last in ends
        ):
            raise UnreadableError


def _declared_storage(function: Function, name: str, expression: str) -> str:
    """Where a variable is, by a debug record that applies `expression` to `name`. Empty if that is not plain.

    On Windows and ARM a large struct is passed by its address, and the record names a slot that holds it.
    """
    if expression != "DW_OP_deref":
        return "" if expression else name
    entry = next(iter(function.blocks.values()))
    stored = (
        it.operands[0].local for it in entry.instructions if it.opcode == "store" and it.operands[1].local == name
    )
    held = next(stored, "")
    return held if any(parameter.local == held for parameter in function.parameters) else ""
