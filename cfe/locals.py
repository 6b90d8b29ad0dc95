"""What a function does with the addresses of its local variables.

A variable whose address is never kept can be reached by its name alone, so a loop can
take its value and give a new one back. Any other is just memory.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from xcc.cfe.llvm_module import BasicBlock, Function, Module
from xcc.cfe.llvm_syntax import GlobalAddress, Instruction, Layout, UnreadableError

_REPLACEABLE = frozenset({"weak", "linkonce", "weak_odr", "linkonce_odr"})
_BOUND_HERE = frozenset({"internal", "dso_local", "hidden", "protected"})
_MEMORY_INTRINSICS = ("llvm.memcpy.", "llvm.memmove.", "llvm.memset.")


def _is_bound_here(module: Module, words: frozenset[str]) -> bool:
    """A Mach-O image calls its own definitions, though clang does not mark them so."""
    return bool(words & _BOUND_HERE) or (module.system == "macos" and "available_externally" not in words)


def has_final_body(module: Module, name: str) -> bool:
    """Whether a call of `name` may be taken to run the body in this file.

    clang assumes so of an exported function in a shared library when it inlines one, so
    we do too, unless it may not inline.
    """
    if not module.defines(name) or "naked" in module.attributes(name).split():
        return False
    try:
        module.function(name)
    except UnreadableError:
        return False
    words = module.signature(name).words
    if _is_bound_here(module, words):
        return not words & _REPLACEABLE
    return not (words & _REPLACEABLE or module.interposable or "noinline" in module.attributes(name).split())


def may_run_twins(module: Module, name: str) -> bool:
    """Whether a call of `name` may run another object's copy of its loops, as that of an `inline` function may."""
    words = module.signature(name).words
    if _is_bound_here(module, words) and "available_externally" not in words:
        return False
    reached = module.reached_from(name.__eq__)
    return any(not reached.isdisjoint(names) for names in module.owners.values())


class Locals:
    """Facts about one function. Ask `Programs` for it."""

    def __init__(self, program: Program, function: Function) -> None:
        self._program = program
        self.function = function
        self.definitions: dict[str, tuple[Instruction, BasicBlock]] = {}
        self.uses: dict[str, list[tuple[Instruction, int, BasicBlock]]] = defaultdict(list)
        self.predecessors: dict[str, list[BasicBlock]] = defaultdict(list)
        self.layout = list(function.blocks.values())
        for block in self.layout:
            for instruction in block.instructions:
                if instruction.result:
                    self.definitions[instruction.result] = (instruction, block)
                for position, operand in enumerate(instruction.operands):
                    if name := operand.local:
                        self.uses[name].append((instruction, position, block))
                if instruction.opcode != "phi":
                    for label in instruction.labels:
                        self.predecessors[label].append(block)
        # Each named or unnamed object of a fixed size.
        self.storage: dict[str, Layout] = {p.local: p.copied for p in function.parameters if p.copied}
        for name, (instruction, _) in self.definitions.items():
            if instruction.opcode == "alloca" and not instruction.operands:
                self.storage[name] = instruction.type
        # The scalars that are only ever loaded and stored, whole.
        self.plain = {name for name in self.storage if name in self.definitions and self._is_plain(name)}
        self._captured: dict[str, bool] = {}
        self.live_blocks = cache(self._live_blocks)
        self.needless_loads = cache(self._needless_loads)

    def _is_plain(self, name: str) -> bool:
        kind = self.storage[name]
        return kind.scalar is not None and all(
            "volatile" not in use.words
            and (
                (use.opcode == "load" and use.type == kind)
                or (use.opcode, at, use.operands[0].type) == ("store", 1, kind)
            )
            for use, at, _ in self.uses[name]
        )

    def _needless_loads(self, block: BasicBlock) -> frozenset[Instruction]:
        """The loads of plain variables that keep their values for as long as the results are in use."""
        found = []
        stored = set()
        for it in reversed(block.instructions):
            if it.opcode == "store":
                stored.add(it.operands[1].local)
            elif it.opcode == "load" and (name := it.operands[0].local) in self.plain and name not in stored:
                found += [it] * self._ends_with(block, it.result)
        return frozenset(found)

    def _ends_with(self, block: BasicBlock, name: str) -> bool:
        """Whether a value is used within its block alone. A member's address is only its base, plus a constant."""
        for use, _, there in self.uses[name]:
            if there is not block or use.opcode == "phi":
                return False
            if use.opcode == "getelementptr" and not self._ends_with(block, use.result):
                return False
        return True

    def captured(self, name: str) -> bool:
        """Whether the address `name`, a local object's or a parameter, may outlive its uses."""
        if name not in self._captured:
            self._captured[name] = True  # the answer within a recursion
            self._captured[name] = self._escapes(name, through_variables=name not in self.storage)
        return self._captured[name]

    def _escapes(self, root: str, *, through_variables: bool) -> bool:
        derived, pending = {root}, [root]
        while pending:
            for use, at, _ in self.uses[pending.pop()]:
                found = []
                if use.opcode == "getelementptr":
                    found = [use.result]
                elif use.opcode == "store" and at == 0:
                    # A callee's variables end with the call; the owner's may be a loop's inputs.
                    holder = use.operands[1].local
                    if not (through_variables and holder in self.plain):
                        return True
                    found = [load.result for load, _, _ in self.uses[holder] if load.opcode == "load"]
                elif use.opcode not in ("load", "store") and not (use.opcode == "call" and self._only_uses(use, at)):
                    return True
                pending += [name for name in found if name not in derived]
                derived.update(found)
        return False

    def _only_uses(self, call: Instruction, position: int) -> bool:
        if call.callee.startswith(_MEMORY_INTRINSICS) or call.operands[position].copied:
            return True
        if not has_final_body(self._program.module, call.callee):
            return False
        callee = self._program.locals(call.callee)
        parameters = callee.function.parameters
        if len(parameters) != len(call.operands) - 1 or parameters[-1].local == "...":
            return False
        return not callee.captured(parameters[position].local)

    def _live_blocks(self, name: str) -> frozenset[BasicBlock]:
        """The blocks at whose start the plain variable `name` may hold a value that is read later."""
        first_use: dict[BasicBlock, str] = {}
        for use, _, block in self.uses[name]:
            first_use.setdefault(block, use.opcode)
        live = {block for block, opcode in first_use.items() if opcode == "load"}
        pending = list(live)
        while pending:
            for block in self.predecessors[pending.pop().label]:
                if block not in live and block not in first_use:
                    live.add(block)
                    pending.append(block)
        return frozenset(live)


class Program:
    """A module, with the facts about each function worked out once."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._locals: dict[str, Locals] = {}
        self.direct_accesses = cache(self._direct_accesses)

    def locals(self, name: str) -> Locals:
        if name not in self._locals:
            self._locals[name] = Locals(self, self.module.function(name))
        return self._locals[name]

    def _direct_accesses(self, name: str) -> frozenset[str] | None:
        """Which of "load" and "store" reach a static object; None if its address is used in any other way."""
        found = set()
        for owner in self.module.mentions(name):
            if not has_final_body(self.module, owner):
                return None
            facts = self.locals(owner)
            instructions = [it for block in facts.layout for it in block.instructions]
            if any(it.opcode == "unknown" or any(value.what is None for value in it.operands) for it in instructions):
                return None  # a use that was not understood may be one of these
            pending = [
                (it, at)
                for it in instructions
                for at, value in enumerate(it.operands)
                if isinstance(value.what, GlobalAddress) and value.what.name == name
            ]
            while pending:
                use, at = pending.pop()
                if use.opcode == "getelementptr":
                    pending += [(user, position) for user, position, _ in facts.uses[use.result]]
                elif (use.opcode, at) in (("load", 0), ("store", 1)) and "volatile" not in use.words:
                    found.add(use.opcode)
                else:
                    return None
        return frozenset(found)
