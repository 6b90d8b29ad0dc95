"""Converts the blocks of a loop, or of a function that it calls, from LLVM's IR to ours.

A `Frame` is one activation. Plain scalars become variables at once, and a value of a struct
or vector type, as calling conventions use, becomes a tuple of scalars. Whatever is not
known becomes a `Leave` that ends its path, and the proof decides if that matters.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol

from xcc.cfe import arithmetic, library
from xcc.cfe.llvm_module import BasicBlock
from xcc.cfe.llvm_syntax import BINARY, CASTS, GlobalAddress, Instruction, Layout, Value
from xcc.cfe.locals import Locals, Program, has_final_body
from xcc.cfe.structure import Graph
from xcc.ir.build import Names, any_of, const, i64, offset, op, to_i64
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
    Free,
    If,
    Leave,
    Load,
    Opcode,
    Site,
    Stmt,
    Store,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.verdict import Loc, Reason, Refusal, Refuse
from xcc.ir.walk import statements

Scalars = tuple[Expr, ...]
Goto = Callable[[BasicBlock], Body]

_MOST_POINTER_TARGETS = 8
_MOST_ARMS = 64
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
    def global_address(self, name: str, frame: Frame) -> Expr: ...
    def outer_value(self, name: str) -> Expr:
        """What a name that is defined outside the loop stands for. Plain scalars give their variable."""

    def spend(self, instructions: int) -> None: ...
    def check_loop(self, frame: Frame, header: BasicBlock, members: set[BasicBlock]) -> Loc:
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


_C_NAMES = {"x86_fp80": "long double", "fp128": "_Float128", "half": "_Float16", "i128": "__int128"}


class Frame:
    """`blocks` are those to convert. `callers` names the functions being inlined, outermost first."""

    def __init__(
        self, around: Surroundings, facts: Locals, blocks: Sequence[BasicBlock], callers: Sequence[str]
    ) -> None:
        self.facts = facts
        self.is_outermost = not callers
        self._around = around
        self._module = around.program.module
        self._names = around.names
        self._callers = (*callers, facts.function.name)
        self._blocks = set(blocks)
        self._values: dict[str, Scalars] = {}
        self._out: list[Stmt] = []
        self._reached = {blocks[0]}
        self.graph = Graph(blocks[0], self._successors, lambda block: block.number)
        self._fatal = self._find_fatal()
        self._starts: dict[BasicBlock, list[str]] = defaultdict(list)
        self._exit = self._names.label()
        self._results: tuple[Var, ...] = ()
        self._end: BasicBlock | None = None

    def own(self, name: str) -> None:
        """Makes the object `name` this frame's: it is undefined anew wherever its scope begins."""
        blocks = [block for _, _, block in self.facts.uses[name] if block in self.graph]
        declared = self.facts.function.declared.get(name)
        if not blocks:
            return
        if declared is None and self.is_outermost:  # a temporary of one statement
            start = self.graph.common_dominator(blocks)
        elif (
            declared
            and declared[1] in self.graph
            and self.graph.common_dominator([declared[1], *blocks]) is declared[1]
        ):
            start = declared[1]
        else:  # a jump may skip the declaration, and the variable then keeps its value
            start = self.graph.order[0]
        self._starts[start].append(name)

    def convert_loop(self, end: BasicBlock) -> Body:
        self._end = end
        return self._convert()

    def _convert(self) -> Body:
        places = {h: self._around.check_loop(self, h, members) for h, members in self.graph.loops.items()}
        return (Block(self._exit, self.graph.structure(self._names, self._block, places.__getitem__)),)

    # Control flow

    def _targets(self, block: BasicBlock) -> list[BasicBlock]:
        """One for each label of the terminator; a jump to a bare `unreachable` is never taken."""
        found = [self.facts.function.blocks[label] for label in block.instructions[-1].labels]
        possible = [target for target in found if target.instructions[0].opcode != "unreachable"]
        return [target if target in possible else possible[-1] for target in found] if possible else found

    def _threaded(self, block: BasicBlock, target: BasicBlock) -> list[BasicBlock]:
        """Where an edge really leads. For `a && b` in a loop's condition clang branches on a phi."""
        phi, *rest = target.instructions
        if (
            target not in self._blocks
            or phi.opcode != "phi"
            or [use for use, _, _ in self.facts.uses[phi.result]] != rest
        ):
            return [target]
        onward = self._targets(target)
        if rest[0].opcode != "br" or any(to.instructions[0].opcode == "phi" for to in onward):
            return [target]
        known = phi.operands[phi.labels.index(block.origin)].number
        return onward if known is None else [onward[0 if known else 1]]

    def _successors(self, block: BasicBlock) -> list[BasicBlock]:
        targets = self._targets(block) if block.instructions[-1].opcode in ("br", "switch") else []
        return [to for target in dict.fromkeys(targets) for to in self._threaded(block, target) if to in self._blocks]

    def _find_fatal(self) -> set[BasicBlock]:
        """The blocks from which every path ends in a call that does not return."""
        fatal: set[BasicBlock] = set()
        for block in reversed(self.graph.order):
            targets = self._targets(block)
            if block.instructions[-1].opcode == "unreachable" or (targets and fatal.issuperset(targets)):
                fatal.add(block)
        return fatal

    def _block(self, block: BasicBlock, goto: Goto) -> Body:
        if block not in self._reached:
            return ()  # all its predecessors end in a `Leave`
        if block in self._fatal:
            return (self._fatal_leave(block),)
        self._around.spend(len(block.instructions))
        out = self._out = []
        for instruction in block.instructions:
            try:
                if instruction is block.instructions[0]:
                    self._begin_scopes(block)
                if instruction is not block.instructions[-1]:
                    self._instruction(instruction)
                    continue
                jump = self._terminator(block, instruction)
            except Refuse as refuse:
                if refuse.refusal.reason is Reason.TOO_LARGE:
                    raise
                refusal = refuse.refusal
                return (*out, Leave(Refusal(refusal.reason, refusal.text, self._around.site(instruction).loc)))
        return (*out, *jump(goto))

    def _fatal_leave(self, block: BasicBlock) -> Leave:
        while block.instructions[-1].opcode != "unreachable":
            block = self._targets(block)[0]
        last = block.instructions[max(len(block.instructions) - 2, 0)]
        text = "an assertion may fail" if "assert" in last.callee else f"it may call `{last.callee or 'abort'}`"
        return Leave(Refusal(Reason.EARLY_EXIT, text, self._around.site(last).loc), fatal=True)

    def _begin_scopes(self, block: BasicBlock) -> None:
        for name in self._starts.get(block, ()):
            kind = self.facts.storage[name]
            if kind.scalar and name in self.facts.plain:
                var = self._names.var(self._user_name(name), kind.scalar)
                self._out.append(Assign(var, const(var.type, 0)))
            else:
                var = self._names.var(self._user_name(name), Type.PTR)
                self._out.append(Alloc(var, i64(kind.size)))
            self._values[name] = (var,)

    def _user_name(self, name: str) -> str:
        declared = self.facts.function.declared.get(name)
        return self._module.node_field(declared[0], "name") if declared else ""

    def _terminator(self, block: BasicBlock, last: Instruction) -> Callable[[Goto], Body]:
        """Reads the operands now, and gives what writes the jumps and the blocks that they lead to."""
        if last.opcode == "ret":
            if self.is_outermost:
                raise Refuse(Reason.EARLY_EXIT, "it may return from within the loop")
            values = self._scalars(last.operands[0]) if last.operands else ()
            self._out += map(Assign, self._results, values)
            return lambda _: (Break(self._exit),)
        if last.opcode not in ("br", "switch"):
            raise self._unknown(last)
        targets = self._targets(block)
        edges = {target: self._edge(block, target) for target in dict.fromkeys(targets)}
        tests: dict[BasicBlock, list[Expr]] = defaultdict(list)
        if last.opcode == "switch":
            subject = self._scalar(last.operands[0])
            for case, target in zip(last.operands[1:], targets[1:], strict=True):
                tests[target].append(op(Opcode.EQ, subject, self._scalar(case)))
        elif last.operands:
            tests[targets[0]].append(self._scalar(last.operands[0]))
        default = targets[0 if last.opcode == "switch" else -1]
        tests.pop(default, None)
        if len(tests) > _MOST_ARMS:
            raise Refuse(Reason.TOO_LARGE, f"it has a switch with over {_MOST_ARMS} arms")

        def jump(goto: Goto) -> Body:
            arms = [(any_of(conditions), edges[target](goto)) for target, conditions in tests.items()]
            body = edges[default](goto)
            for condition, arm in reversed(arms):
                body = (If(condition, arm, body),)
            return body

        return jump

    def _edge(self, block: BasicBlock, target: BasicBlock) -> Callable[[Goto], Body]:
        def enter(to: BasicBlock, goto: Goto) -> Body:
            if to is self._end:
                return (Break(self._exit),)
            if to not in self._blocks:
                loc = self._around.site(block.instructions[-1]).loc
                return (Leave(Refusal(Reason.EARLY_EXIT, "it may jump or return out of the loop", loc), fatal=True),)
            if to in self._fatal:  # repeated on each edge, so that each test of `a && b` stands alone
                return (self._fatal_leave(to),)
            self._reached.add(to)
            return goto(to)

        onward = self._threaded(block, target)
        phis = [phi for phi in target.instructions if phi.opcode == "phi" and target in self._blocks]
        incoming = [self._scalars(phi.operands[phi.labels.index(block.origin)]) for phi in phis]
        if len(onward) > 1:
            return lambda goto: (If(incoming[0][0], enter(onward[0], goto), enter(onward[1], goto)),)
        copies: list[Stmt] = []
        if onward == [target]:
            for phi, values in zip(phis, incoming, strict=True):
                copies += map(Assign, self._incoming(phi), values)
        return lambda goto: (*copies, *enter(onward[0], goto))

    def _incoming(self, phi: Instruction) -> list[Var]:
        """The variables that edges assign for a phi. It copies them, since phis read one another."""
        key = f"{phi.result} in"
        if key not in self._values:
            self._values[key] = self._fresh(phi.type)
        return [var for var in self._values[key] if isinstance(var, Var)]

    # Values

    def _fresh(self, kind: Layout) -> tuple[Var, ...]:
        return tuple(self._names.var("", leaf) for _, leaf in leaves_of(kind))

    def _scalars(self, value: Value) -> Scalars:
        leaves = leaves_of(value.type)
        if value.local:
            if self.is_outermost and value.local not in self._values:
                return (self._around.outer_value(value.local),)
            return self._values[value.local]
        if isinstance(value.what, GlobalAddress):
            return (offset(self._around.global_address(value.what.name, self), value.what.offset),)
        if not isinstance(value.what, bytes):
            raise Refuse(Reason.UNSUPPORTED, "it uses a constant that is computed from an address")
        return tuple(const(leaf, int.from_bytes(value.what[at : at + leaf.size], "little")) for at, leaf in leaves)

    def _scalar(self, value: Value) -> Expr:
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
        if not self._around.fast_math and not _INEXACT_FLAGS.isdisjoint(it.words):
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
            if it.opcode == "load":
                self._define(it, address)
            else:
                self._out.append(Assign(address, self._scalar(it.operands[0])))
            return
        site = self._around.site(it)
        leaves = leaves_of(it.type if it.opcode == "load" else it.operands[0].type)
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
            if operand.number is not None:
                distance, kind = kind.member(operand.number)
                address = offset(address, distance)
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
        elif it.type.size and all(kinds):
            results, values = self._fresh(it.type), tuple(map(self._scalar, arguments))
            is_builtin = "nounwind" in self._module.attributes(it.callee) or len(results) > 1
            if not is_builtin or not library.is_pure_function(
                name, [var.type for var in results], [value.type for value in values]
            ):
                return False
            quiet = it.callee != name or len(results) > 1 or "memory(none)" in self._module.expand(it.words)
            self._out.append(Call(results, name, values, not quiet, site.loc))
            self._values[it.result] = results
        else:
            return False
        return True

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
        elif name.startswith("stacksave"):
            self._define(it, const(Type.PTR, 0))
        elif name.startswith("is.fpclass") and isinstance(values[1], Const):
            self._define(it, arithmetic.is_class(values[0], values[1].bits))
        elif (value := arithmetic.intrinsic(name, values, fuses=self._around.fuses)) is not None:
            self._define(it, value)
        elif not (values and self._library_call(it, library.function_of_intrinsic(name, values[0].type), arguments)):
            raise self._unknown(it)

    def _fits(self, name: str, call: Instruction) -> bool:
        function = self._module.function(name)
        given = [(value.type, value.copied) for value in call.operands[:-1]]
        wanted = [(value.type, value.copied) for value in function.parameters if value.local != "..."]
        return function.returns == call.type and given == wanted and len(wanted) == len(function.parameters)

    def _inlined(self, name: str, call: Instruction, results: tuple[Var, ...]) -> Body:
        if name in self._callers:
            raise Refuse(Reason.RECURSION, f"it calls `{name}`, which is recursive")
        if not self._fits(name, call) or self._module.features(name) != self._module.features(self._callers[0]):
            raise Refuse(Reason.UNKNOWN_CALL, f"it calls `{name}`, which is variadic or has another type or target")
        self._around.spend(self._module.size(name) // 8)  # also for what is read but never converted
        facts = self._around.program.locals(name)
        callee = Frame(self._around, facts, facts.layout, self._callers)
        callee._results = results
        entry: list[Stmt] = []
        for parameter, argument in zip(facts.function.parameters, call.operands, strict=False):
            values = self._scalars(argument)
            if parameter.copied:
                copy, size = self._names.var(parameter.local, Type.PTR), i64(parameter.copied.size)
                entry += [Alloc(copy, size), Copy(copy, values[0], size, self._around.site(call))]
                values = (copy,)
            callee._values[parameter.local] = values
        for local in facts.storage:
            if local in facts.definitions:
                callee.own(local)
        return (*entry, *callee._convert())

    def _call_through_pointer(self, it: Instruction) -> None:
        """Tests the pointer against the functions of this file that it could hold."""
        unknown = Refuse(Reason.UNKNOWN_CALL, "it calls through a pointer, to a function that is not known")
        pointer, results = self._scalar(it.operands[-1]), self._fresh(it.type)
        module = self._module
        names = [name for name in module.address_taken if has_final_body(module, name) and self._fits(name, it)]
        arms = []
        for name in names[:_MOST_POINTER_TARGETS]:
            try:
                address = self._around.global_address(name, self)
                body = self._inlined(name, it, results)
            except Refuse as refuse:
                if refuse.refusal.reason is Reason.TOO_LARGE:
                    raise
                continue
            if not any(isinstance(stmt, Leave) and not stmt.fatal for stmt in statements(body)):
                arms.append((op(Opcode.EQ, pointer, address), body))
        if not arms:
            raise unknown
        chain: Body = (Leave(Refusal(Reason.UNKNOWN_CALL, unknown.refusal.text, self._around.site(it).loc)),)
        for condition, body in reversed(arms):
            chain = (If(condition, body, chain),)
        self._out += chain
        self._values[it.result] = results
