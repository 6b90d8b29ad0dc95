"""Converts the instructions within a block from LLVM's IR to ours.

Plain scalars become variables at once, and a value of a struct or vector type, as calling
conventions use, becomes a tuple of scalars. Whatever is not known is refused, never guessed.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from xcc.cfe import arithmetic, library, platforms, split_sums
from xcc.cfe.llvm_module import BasicBlock
from xcc.cfe.llvm_syntax import BINARY, CASTS, GlobalAddress, Instruction, Layout, Value
from xcc.cfe.locals import Locals, Program, has_final_body
from xcc.ir.build import Names, cast, const, i64, offset, op, to_i64
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Body,
    Call,
    Const,
    Copy,
    Expr,
    Fill,
    Free,
    Load,
    Opcode,
    Site,
    Stmt,
    Store,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.verdict import Loc, Reason, Refuse

Scalars = tuple[Expr, ...]

_IGNORED_INTRINSICS = ("assume", "stackrestore", "lifetime.", "prefetch", "experimental.noalias", "fake.use")
_INEXACT_FLAGS = frozenset({"fast", "reassoc", "arcp", "afn"})
_ATOMICS = frozenset({"atomic", "atomicrmw", "cmpxchg", "fence"})


class Surroundings(Protocol):
    """What all the frames of one region share."""

    program: Program
    names: Names
    fuses: bool
    fast_math: bool

    def site(self, instruction: Instruction) -> Site: ...
    def pointer_targets(self, call: Instruction) -> Sequence[str]:
        """The functions of the file that are worth testing the call's pointer against."""

    def is_split_sum(self, instruction: Instruction) -> bool: ...
    def global_address(self, name: str, *, is_outermost: bool) -> Expr: ...
    def outer_value(self, name: str) -> Expr:
        """What a name that is defined outside the loop stands for. Plain scalars give their variable."""

    def markers(self, facts: Locals, block: BasicBlock) -> Body:
        """What to put at the start of a block, to say that a loop begins or ends there."""

    def spend(self, instructions: int) -> None: ...
    def check_loop(self, header: BasicBlock, members: set[BasicBlock], *, is_launch: bool) -> Loc:
        """Gives the loop's place, unless it refuses the loop."""


def leaves_of(kind: Layout) -> list[tuple[int, Type]]:
    """The scalars of a value, with their offsets."""
    if kind.scalar:
        return [(0, kind.scalar)]
    if kind.name in ("i24", "i40", "i48", "i56"):  # small structs travel as these
        return [(at, Type.I8) for at in range(int(kind.name[1:]) // 8)]
    count = kind.count or len(kind.members)
    if kind.name != "void" and not (0 < count <= 4 and kind.name in ("struct", "array", "vector")):
        raise Refuse(Reason.UNSUPPORTED, f"it uses the type `{_C_NAMES.get(kind.name, kind.name)}`")
    return [(start + at, leaf) for start, member in map(kind.member, range(count)) for at, leaf in leaves_of(member)]


_C_NAMES = {"x86_fp80": "long double", "fp128": "_Float128` or `long double", "half": "_Float16", "i128": "__int128"}


class Converter(ABC):
    """The values of one activation. Statements are appended to `_out`."""

    def __init__(self, around: Surroundings, facts: Locals, *, is_outermost: bool) -> None:
        self.facts = facts
        self.is_outermost = is_outermost
        self._around = around
        self._module = around.program.module
        self._names = around.names
        self._values: dict[str, Scalars] = {}
        self._out: list[Stmt] = []
        self._needless_loads = frozenset[Instruction]()  # of the block at hand

    @abstractmethod
    def _incoming(self, phi: Instruction) -> list[Var]: ...

    @abstractmethod
    def _inlined(self, name: str, call: Instruction, results: tuple[Var, ...]) -> Body: ...

    @abstractmethod
    def _call_through_pointer(self, it: Instruction) -> None: ...

    def _user_name(self, name: str) -> str:
        declared = self.facts.function.declared.get(name)
        return self._module.node_field(declared[0], "name") if declared else ""

    def _fresh(self, kind: Layout) -> tuple[Var, ...]:
        return tuple(self._names.var("", leaf) for _, leaf in leaves_of(kind))

    def _scalars(self, value: Value) -> Scalars:
        leaves = leaves_of(value.type)
        if value.local:
            if self.is_outermost and value.local not in self._values:
                self._values[value.local] = (self._around.outer_value(value.local),)
            return self._values[value.local]
        if isinstance(value.what, GlobalAddress):
            return (
                offset(self._around.global_address(value.what.name, is_outermost=self.is_outermost), value.what.offset),
            )
        if not isinstance(value.what, bytes):
            raise Refuse(Reason.UNSUPPORTED, "it uses a constant that is computed from an address")
        return tuple(const(leaf, int.from_bytes(value.what[at : at + leaf.size], "little")) for at, leaf in leaves)

    def _scalar(self, value: Value) -> Expr:
        if value.local and value.type.scalar and (known := self._values.get(value.local)):
            return known[0]
        scalars = self._scalars(value)
        if value.type.scalar is None:
            raise Refuse(Reason.UNSUPPORTED, "it computes with vectors, or with integers of an unusual width")
        return scalars[0]

    def _define(self, instruction: Instruction, *values: Expr | None) -> None:
        named: list[Expr] = []
        for value in values:
            if value is None:
                raise self._unknown(instruction)
            named.append(var := self._names.var("", value.type))
            self._out.append(Assign(var, value))
        self._values[instruction.result] = tuple(named)

    @staticmethod
    def _unknown(instruction: Instruction) -> Refuse:
        words = set(instruction.words)
        if "asm" in words:
            return Refuse(Reason.INLINE_ASSEMBLY, "it holds inline assembly")
        if words & _ATOMICS or "volatile" in words:
            return Refuse(Reason.VOLATILE_OR_ATOMIC, "it makes a volatile or atomic access")
        if "indirectbr" in words:
            return Refuse(Reason.IRREGULAR_CONTROL, "it holds a computed goto")
        if instruction.opcode == "inttoptr":
            return Refuse(Reason.UNSUPPORTED, "it makes a pointer from an integer")
        name = instruction.words[0] if instruction.opcode == "unknown" else instruction.callee or instruction.opcode
        return Refuse(Reason.UNSUPPORTED, f"it uses the operation `{name}`")

    def _instruction(self, it: Instruction) -> None:
        opcode, operands = it.opcode, it.operands
        if it.words and not self._around.fast_math and not _INEXACT_FLAGS.isdisjoint(it.words):
            raise Refuse(Reason.UNSUPPORTED, "a flag or a pragma lets clang change its floating-point results")
        if opcode in ("load", "store"):
            self._access(it)
        elif opcode == "getelementptr":
            self._values[it.result] = (self._address(it),)
        elif opcode in BINARY:
            left, right = map(self._scalar, operands)
            if opcode == "xor" and right == const(Type.I1, 1):
                self._define(it, op(Opcode.NOT, left))
            else:
                self._define(it, op(Opcode(opcode), left, right, nsw="nsw" in it.words))
        elif opcode in CASTS:
            self._define(it, self._conversion(it))
        elif opcode in ("icmp", "fcmp"):
            self._define(it, arithmetic.comparison(opcode, it.words, *map(self._scalar, operands)))
        elif opcode in ("select", "fneg"):
            self._define(it, op(Opcode(opcode), *map(self._scalar, operands)))
        elif opcode == "freeze":
            self._define(it, *self._scalars(operands[0]))
        elif opcode == "phi":
            self._define(it, *self._incoming(it))
        elif opcode == "extractvalue" and len(it.words) == 1:
            start, member = operands[0].type.member(int(it.words[0]))
            parts = zip(leaves_of(operands[0].type), self._scalars(operands[0]), strict=True)
            self._define(it, *(value for (at, _), value in parts if start <= at < start + member.size))
        elif opcode == "call":
            self._call(it)
        elif opcode != "alloca":
            raise self._unknown(it)
        elif operands:  # an array of variable length; the others begin with their scopes
            count = to_i64(self._scalar(operands[0]), signed=False)
            self._allocate(it, op(Opcode.MUL, count, i64(it.type.size), nsw=True), heap=False)

    def _conversion(self, it: Instruction) -> Expr | None:
        if it.type.scalar is None:
            leaves_of(it.type)
            return None
        return arithmetic.conversion(it.opcode, it.type.scalar, self._scalar(it.operands[0]))

    def _allocate(self, it: Instruction, size: Expr, *, heap: bool) -> Var:
        pointer = self._names.var(self._user_name(it.result), Type.PTR)
        self._out.append(Alloc(pointer, size, heap, self._around.site(it).loc))
        self._values[it.result] = (pointer,)
        return pointer

    def _access(self, it: Instruction) -> None:
        if "volatile" in it.words:
            raise self._unknown(it)
        pointer = it.operands[-1]
        address = self._scalar(pointer)
        if pointer.local in self.facts.plain and isinstance(address, Var):
            if it in self._needless_loads:
                self._values[it.result] = (address,)
            elif it.opcode == "load":
                self._define(it, address)
            else:
                self._out.append(Assign(address, self._scalar(it.operands[0])))
            return
        site = self._around.site(it)
        kind = it.type if it.opcode == "load" else it.operands[0].type
        if kind.scalar and kind.scalar is not Type.I1:  # as below, but most are, and this is quicker
            if it.opcode == "load":
                self._values[it.result] = (var := self._names.var("", kind.scalar),)
                self._out.append(Load(var, address, site))
            else:
                self._out.append(Store(address, self._scalar(it.operands[0]), site))
            return
        leaves = leaves_of(kind)
        if any(leaf is Type.I1 for _, leaf in leaves):
            raise self._unknown(it)
        if it.opcode == "load":
            self._values[it.result] = loaded = self._fresh(it.type)
            self._out += [Load(var, offset(address, at), site) for (at, _), var in zip(leaves, loaded, strict=True)]
        else:
            stored = zip(leaves, self._scalars(it.operands[0]), strict=True)
            self._out += [Store(offset(address, at), value, site) for (at, _), value in stored]

    def _address(self, it: Instruction) -> Expr:
        address = self._scalar(it.operands[0])
        kind = Layout("array", 0, 1, element=it.type)
        for operand in it.operands[1:]:
            if (number := operand.number) is not None:
                distance, kind = kind.member(number)
                address = offset(address, distance) if distance else address
            elif kind.element:
                kind = kind.element
                step = op(Opcode.MUL, to_i64(self._scalar(operand)), i64(kind.size), nsw="inbounds" in it.words)
                self._out.append(Assign(moved := self._names.var("", Type.PTR), op(Opcode.PTRADD, address, step)))
                address = moved
            else:
                raise self._unknown(it)
        return address

    # Calls

    def _call(self, it: Instruction) -> None:
        name, arguments = it.callee, it.operands[:-1]
        if name.startswith("llvm."):
            self._intrinsic(it, name.removeprefix("llvm."))
        elif not name:
            self._call_through_pointer(it)
        elif has_final_body(self._module, name):
            self._values[it.result] = results = self._fresh(it.type)
            self._out += self._inlined(name, it, results)
        elif self._module.defines(name):
            raise Refuse(Reason.UNKNOWN_CALL, f"it calls `{name}`, which the linker may replace")
        elif "nobuiltin" in self._module.expand(it.words).split() or not self._library_call(it, name, arguments):
            raise Refuse(Reason.UNKNOWN_CALL, f"it calls `{name}`, whose effects are unknown")

    def _library_call(self, it: Instruction, name: str, arguments: list[Value]) -> bool:
        kinds = [argument.type.scalar for argument in arguments]
        site = self._around.site(it)
        if name == "free" and kinds == [Type.PTR]:
            self._out.append(Free(self._scalar(arguments[0]), site.loc))
        elif name == "malloc" and kinds == [Type.I64] and it.type.scalar is Type.PTR:
            self._allocate(it, self._scalar(arguments[0]), heap=True)
        elif name == "calloc" and kinds == [Type.I64, Type.I64] and it.type.scalar is Type.PTR:
            size = op(Opcode.MUL, *map(self._scalar, arguments))
            self._out.append(Fill(self._allocate(it, size, heap=True), const(Type.I8, 0), size, site))
        else:
            return self._platform_call(it, name, arguments) or self._pure_call(it, name, arguments)
        return True

    def _platform_call(self, it: Instruction, name: str, arguments: list[Value]) -> bool:
        if not all(argument.type.scalar for argument in arguments):
            return False
        system = self._module.system
        if system == "windows" and name.startswith("__") and it.type.scalar is Type.I32:
            value = platforms.mingw_classification(name, list(map(self._scalar, arguments)))
        elif system == "macos" and name in platforms.CHECKED_COPIES and len(arguments) == 4:
            # Its headers check every copy, unasked. Only one that is undefined could fail the check.
            value, source, size = map(self._scalar, arguments[:3])
            site = self._around.site(it)
            fills = name == "__memset_chk"
            self._out.append(
                Fill(value, cast(Opcode.TRUNC, Type.I8, source), size, site)
                if fills
                else Copy(value, source, size, site)
            )
        else:
            return False
        if value is not None:
            self._define(it, value)
        return value is not None

    def _pure_call(self, it: Instruction, name: str, arguments: list[Value]) -> bool:
        """ARM passes a complex double as an array, and Windows by its address. There a complex float is an integer."""
        site, loads = self._around.site(it), list[Stmt]()
        returned = arguments[0].returned if arguments else None
        values: list[Expr] = []
        for argument in arguments[bool(returned) :]:
            if argument.type.scalar is Type.PTR and library.takes_complex(name):
                parts = [self._names.var("", Type.F64) for _ in range(2)]
                loads += (Load(part, offset(self._scalar(argument), 8 * at), site) for at, part in enumerate(parts))
                values += parts
            elif argument.type.scalar or library.takes_complex(name):
                values += self._scalars(argument)
            else:
                return False
        is_packed = name in ("__mulsc3", "__divsc3") and it.type.scalar is Type.I64
        if is_packed:
            results = tuple(self._names.var("", Type.F32) for _ in range(2))
        else:
            results = self._fresh(returned if returned and returned.size == 16 else it.type)
        is_helper = name.startswith("__")  # clang's own, for complex arithmetic
        is_builtin = is_helper or "nounwind" in self._module.attributes(it.callee)
        types = [var.type for var in results], [value.type for value in values]
        if not is_builtin or not results or not library.is_pure_function(name, *types):
            return False
        quiet = is_helper or it.callee != name or "memory(none)" in self._module.expand(it.words)
        self._out += (*loads, Call(results, name, tuple(values), not quiet, site.loc))
        if returned:
            self._out += (
                Store(offset(self._scalar(arguments[0]), 8 * at), var, site) for at, var in enumerate(results)
            )
        elif is_packed:
            low, high = (to_i64(cast(Opcode.BITCAST, Type.I32, var), signed=False) for var in results)
            self._define(it, op(Opcode.OR, low, op(Opcode.SHL, high, i64(32))))
        else:
            self._values[it.result] = results
        return True

    def _is_only_checked(self, size: str) -> bool:
        """Whether only the library's checks read it. A function of the file's own might do anything with it."""
        return all(
            use.callee in platforms.CHECKED_COPIES and at == 3 and not self._module.defines(use.callee)
            for use, at, _ in self.facts.uses[size]
        )

    def _intrinsic(self, it: Instruction, name: str) -> None:
        if name.startswith(_IGNORED_INTRINSICS):
            return
        arguments = it.operands[:-1]
        values = [self._scalar(argument) for argument in arguments]
        if match := re.match(r"mem(cpy|move|set)\.", name):
            if values[3] != const(Type.I1, 0):
                raise Refuse(Reason.VOLATILE_OR_ATOMIC, "it makes a volatile access")
            size, site = to_i64(values[2], signed=False), self._around.site(it)
            self._out.append((Fill if match[1] == "set" else Copy)(values[0], values[1], size, site))
        elif name.startswith("objectsize") and self._is_only_checked(it.result):
            self._define(it, i64(-1))
        elif name.startswith("fmuladd") and self._around.is_split_sum(it):
            raise Refuse(Reason.FLOAT_REDUCTION, split_sums.WHY)
        elif name.startswith("stacksave"):
            self._define(it, const(Type.PTR, 0))
        elif name.startswith("is.fpclass") and isinstance(values[1], Const):
            self._define(it, arithmetic.is_class(values[0], values[1].bits))
        elif (value := arithmetic.intrinsic(name, values, fuses=self._around.fuses)) is not None:
            self._define(it, value)
        elif not (values and self._library_call(it, library.function_of_intrinsic(name, values[0].type), arguments)):
            raise self._unknown(it)
