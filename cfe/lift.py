"""Converts the blocks of a loop, or of a function that it calls, from LLVM's IR to ours.

A `Frame` is one activation, and callees are inlined as frames of their own. An instruction
that is refused becomes a `Leave` that ends its path, and the proof decides if that matters.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from xcc.cfe.instructions import Converter, Surroundings
from xcc.cfe.llvm_module import BasicBlock
from xcc.cfe.llvm_syntax import Instruction
from xcc.cfe.locals import Locals
from xcc.cfe.outlook import UNKNOWN_TARGET
from xcc.cfe.platforms import ASSERTION_FAILURES, WINDOWS_ASSERTIONS
from xcc.cfe.structure import Graph
from xcc.ir.build import any_of, const, i64, op
from xcc.ir.nodes import (
    Alloc,
    Assign,
    Block,
    Body,
    Break,
    Copy,
    Expr,
    If,
    Leave,
    Opcode,
    Stmt,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.verdict import Reason, Refusal, Refuse
from xcc.ir.walk import statements

Goto = Callable[[BasicBlock], Body]

_MOST_ARMS = 64


class Frame(Converter):
    """`blocks` are those to convert. `callers` names the functions being inlined, outermost first."""

    def __init__(
        self, around: Surroundings, facts: Locals, blocks: Sequence[BasicBlock], callers: Sequence[str]
    ) -> None:
        super().__init__(around, facts, is_outermost=not callers)
        self._callers = (*callers, facts.function.name)
        self._blocks = set(blocks)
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
        top = next(iter(self.graph.loops), None)
        places = {
            h: self._around.check_loop(h, members, is_launch=self.is_outermost and h is top)
            for h, members in self.graph.loops.items()
        }
        return (Block(self._exit, self.graph.structure(self._names, self._block, places.__getitem__)),)

    # Control flow

    def _targets(self, block: BasicBlock) -> list[BasicBlock]:
        """One for each label of the terminator; a jump to a bare `unreachable` is never taken."""
        found = [self.facts.function.blocks[label] for label in block.instructions[-1].labels]
        if len(found) < 2:
            return found
        possible = [target for target in found if target.instructions[0].opcode != "unreachable"]
        return [target if target in possible else possible[-1] for target in found] if possible else found

    def _threaded(self, block: BasicBlock, target: BasicBlock) -> list[BasicBlock]:
        """Where an edge really leads. For `a && b` in a loop's condition clang branches on a phi."""
        if target.instructions[0].opcode != "phi" or target not in self._blocks:
            return [target]
        phi, *rest = target.instructions
        if [use for use, _, _ in self.facts.uses[phi.result]] != rest:
            return [target]
        onward = self._targets(target)
        if rest[0].opcode != "br" or any(to.instructions[0].opcode == "phi" for to in onward):
            return [target]
        known = phi.operands[phi.labels.index(block.origin)].number
        return onward if known is None else [onward[0 if known else 1]]

    def _successors(self, block: BasicBlock) -> list[BasicBlock]:
        targets = self._targets(block) if block.instructions[-1].opcode in ("br", "switch") else []
        return [to for target in dict.fromkeys(targets) for to in self._threaded(block, target) if to in self._blocks]

    def _ends_program(self, block: BasicBlock) -> bool:
        *rest, last = block.instructions
        fails = self._module.system == "windows" and bool(rest) and rest[-1].callee in WINDOWS_ASSERTIONS
        return fails or last.opcode == "unreachable"

    def _find_fatal(self) -> set[BasicBlock]:
        """The blocks from which every path ends in a call that does not return."""
        fatal: set[BasicBlock] = set()
        for block in reversed(self.graph.order):
            if self._ends_program(block) or (fatal and (targets := self._targets(block)) and fatal.issuperset(targets)):
                fatal.add(block)
        return fatal

    def _block(self, block: BasicBlock, goto: Goto) -> Body:
        if block not in self._reached:
            return ()  # all its predecessors end in a `Leave`
        if block in self._fatal:
            return (self._fatal_leave(block),)
        self._around.spend(len(block.instructions))
        out = self._out = list(self._around.markers(self.facts, block))
        self._needless_loads = self.facts.needless_loads(block)
        self._begin_scopes(block)
        *rest, last = block.instructions
        instruction = last
        try:
            for instruction in rest:
                self._instruction(instruction)
            jump = self._terminator(block, instruction := last)
        except Refuse as refuse:
            if refuse.refusal.reason is Reason.TOO_LARGE:  # other refusals end only their own path
                raise
            refusal = refuse.refusal
            return (*out, Leave(Refusal(refusal.reason, refusal.text, self._around.site(instruction).loc)))
        return (*out, *jump(goto))

    def _fatal_leave(self, block: BasicBlock) -> Leave:
        only_fails = len(block.instructions) == 2  # it prints nothing else first, say
        while not self._ends_program(block):
            block = self._targets(block)[0]
        last = block.instructions[max(len(block.instructions) - 2, 0)]
        text = "an assertion may fail" if "assert" in last.callee else f"it may call `{last.callee or 'abort'}`"
        return Leave(
            Refusal(Reason.EARLY_EXIT, text, self._around.site(last).loc),
            fatal=True,
            is_assertion=only_fails and last.callee in ASSERTION_FAILURES,
        )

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

    # Calls to functions of the file

    def _inlined(self, name: str, call: Instruction, results: tuple[Var, ...]) -> Body:
        if name in self._callers:
            raise Refuse(Reason.RECURSION, f"it calls `{name}`, which is recursive")
        module = self._module
        if not module.signature(name).fits(call) or module.features(name) != module.features(self._callers[0]):
            raise Refuse(Reason.UNKNOWN_CALL, f"it calls `{name}`, which is variadic or has another type or target")
        self._around.spend(self._module.size(name) // 8)  # also for what is read but never converted
        facts = self._around.program.locals(name)
        callee = Frame(self._around, facts, facts.layout, self._callers)
        callee._results = results
        entry: list[Stmt] = []
        for parameter, argument in zip(facts.function.parameters, call.operands, strict=False):
            values = self._scalars(argument)
            if parameter.copied:
                name_there = callee._user_name(parameter.local) or parameter.local
                copy, size = self._names.var(name_there, Type.PTR), i64(parameter.copied.size)
                entry += [Alloc(copy, size), Copy(copy, values[0], size, self._around.site(call))]
                values = (copy,)
            elif parameter.returned:  # like any other pointer that is passed, it is in a named variable
                result = self._names.var(callee._user_name(parameter.local) or parameter.local, Type.PTR)
                entry.append(Assign(result, values[0]))
                values = (result,)
            callee._values[parameter.local] = values
        for local in facts.storage:
            if local in facts.definitions:
                callee.own(local)
        return (*entry, *callee._convert())

    def _call_through_pointer(self, it: Instruction) -> None:
        """Tests the pointer against the functions of this file that it could hold."""
        unknown = Refuse(Reason.UNKNOWN_CALL, UNKNOWN_TARGET)
        pointer, results = self._scalar(it.operands[-1]), self._fresh(it.type)
        arms = []
        for name in self._around.pointer_targets(it):
            try:
                address = self._around.global_address(name, is_outermost=self.is_outermost)
                body = self._inlined(name, it, results)
            except Refuse as refuse:
                if refuse.refusal.reason is Reason.TOO_LARGE:  # other refusals end only their own path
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
