"""Cuts one marked loop out of its function, and works out how the host C can feed it.

A local that the loop names, and that is declared outside it, has that same name just
before the loop: scopes nest, so whatever hid it there would hide it within too. Globals
are named at the end of the file, where all of them are in scope.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from xcc.cfe.lift import Frame
from xcc.cfe.llvm_module import BasicBlock
from xcc.cfe.llvm_syntax import BINARY, Instruction, Value
from xcc.cfe.locals import Locals, Program, may_run_twins
from xcc.cfe.loops import SourceLoop
from xcc.cfe.marked import BEGIN, END
from xcc.cfe.tokens import Source
from xcc.ir.build import Names, cast, const, i64, op
from xcc.ir.nodes import Assign, Body, Call, Expr, Load, Opcode, Site, Table, Type, Var
from xcc.ir.plan import ENTERS_LOOP, LEAVES_LOOP, Binding, Port, Region, Whole
from xcc.ir.promote import promote_objects
from xcc.ir.records import dataclass, replace
from xcc.ir.ssa import to_ssa
from xcc.ir.tidy import remove_dead, tidy_control
from xcc.ir.verdict import Loc, Reason, Refusal, Refuse
from xcc.ir.walk import assigned_in, operands, read_in, statements, variables

MOST_INSTRUCTIONS = 12_000  # of clang's unoptimised IR, in one loop with its callees
TOO_LARGE = Refusal(Reason.TOO_LARGE, f"with its callees it has over {MOST_INSTRUCTIONS} instructions")
_MOST_PORTS = 120
_OWN_DEFINITION = frozenset({"external", "extern_weak", "weak", "weak_odr", "common", "available_externally"})


@dataclass(frozen=True, slots=True)
class FileFacts:
    """What the regions of one file share."""

    program: Program
    fuses: bool
    is_split_sum: Callable[[Instruction], bool]
    fast_math: bool
    pointer_targets: Callable[[Instruction], Sequence[str]]
    site: Callable[[Instruction], Site]
    hidden_names: frozenset[str]  # globals that the end of the file may not know by that name
    source: Source
    count_steps: Callable[[int], None]


def extract_region(file: FileFacts, loop: SourceLoop, facts: Locals) -> Region:
    """Raises `Refuse`."""
    return _Extractor(file, loop, loop, facts).region()


def extract_whole(file: FileFacts, first: SourceLoop, last: SourceLoop, facts: Locals) -> Whole:
    """The statements from `first` to `last`. Raises `Refuse`."""
    return _Extractor(file, first, last, facts).whole()


def _may_use_floats(it: Instruction) -> bool:
    return it.opcode == "call" or it.type.scalar in (Type.F32, Type.F64)


def _is_only_read(body: Body, base: Var) -> bool:
    users = [stmt for stmt in statements(body) if base in variables(*operands(stmt))]
    return bool(users) and all(isinstance(stmt, Load) for stmt in users)


class _Extractor:
    def __init__(self, file: FileFacts, loop: SourceLoop, last: SourceLoop, facts: Locals) -> None:
        self.program, self.fuses, self.site = file.program, file.fuses, file.site
        self.fast_math, self.is_split_sum = file.fast_math, file.is_split_sum
        self.pointer_targets = file.pointer_targets
        self.names = Names("f")
        self._file = file
        self._module = file.program.module
        self._loop = replace(loop, end=last.end)
        self._marks_loops = False
        self._facts = facts
        self._spent = 0
        self._reorders = False
        self._unshared: set[str] = set()  # the globals that only their names reach
        self._ports: dict[str, Port] = {}  # by LLVM's name, with its sigil
        marks = facts.function.marks
        if (END, last.number) not in marks:
            raise Refuse(
                Reason.UNKNOWN_TRIP_COUNT, "it has no end of its own: only a `return`, a `goto` or a call can leave it"
            )
        self._end = marks[END, last.number]
        self._blocks = facts.layout[marks[BEGIN, loop.number].number : self._end.number]
        self._inside = set(self._blocks)

    def region(self) -> Region:
        return self._with_ports(self._converted())

    def whole(self) -> Whole:
        self._marks_loops = True
        body, facts = self._converted(), self._facts
        sealed = (
            port.var
            for key, port in self._ports.items()
            if key in self._unshared
            or (
                key[0] == "%"
                and port.binding is Binding.ADDRESS
                and key[1:] in facts.storage
                and not facts.captured(key[1:])
            )
        )
        return Whole(tuple(self._ports.values()), frozenset(sealed), body)

    def _converted(self) -> Body:
        facts = self._facts
        if not self._blocks or any(
            source not in self._inside for block in self._blocks[1:] for source in facts.predecessors[block.label]
        ):
            raise Refuse(Reason.IRREGULAR_CONTROL, "a jump leads into the middle of the loop")
        self.spend(sum(len(block.instructions) for block in self._blocks) // 8)
        frame = Frame(self, facts, self._blocks, ())
        used = dict.fromkeys(v.local for block in self._blocks for it in block.instructions for v in it.operands)
        for name in used:
            if name in facts.storage and self._belongs_inside(name):
                frame.own(name)
        return tidy_control(frame.convert_loop(self._end))

    def _belongs_inside(self, name: str) -> bool:
        facts = self._facts
        if name in facts.function.declared:
            return facts.function.declared[name][1] in self._inside
        if name in facts.plain or name not in facts.definitions:
            return False  # as an outer variable, it is refused only if its value crosses
        # A temporary, unless it is a variable whose declaration a jump skips.
        stem = name.rstrip("0123456789")
        words = self._file.source.words_between(self._loop.start, self._loop.end)
        is_temporary = "." in name or not any(word.rstrip("0123456789") == stem for word in words)
        return is_temporary and all(block in self._inside for _, _, block in facts.uses[name])

    # What frames ask of their surroundings

    def markers(self, facts: Locals, block: BasicBlock) -> Body:
        is_called = facts is not self._facts and block is facts.layout[0]
        if self._marks_loops and is_called and may_run_twins(self._module, facts.function.name):
            raise Refuse(Reason.UNKNOWN_CALL, f"it calls `{facts.function.name}`, which may be another file's")
        marks = facts.function.marks.items() if self._marks_loops and block.label != block.origin else ()
        here = (mark for mark, marked in marks if marked is block)
        return tuple(
            Call((), ENTERS_LOOP if kind == BEGIN else LEAVES_LOOP, (i64(number),), True) for kind, number in here
        )

    def spend(self, instructions: int) -> None:
        self._spent += instructions
        self._file.count_steps(instructions)
        if self._spent > MOST_INSTRUCTIONS:
            raise Refuse.because(TOO_LARGE)

    def check_loop(self, header: BasicBlock, members: set[BasicBlock], *, is_launch: bool) -> Loc:
        """A pragma that forces vectorisation lets clang reorder float sums, in a way that only it knows."""
        jumps = [block.instructions[-1] for block in sorted(members, key=lambda block: block.number)]
        nodes = [self._module.node(it.metadata.get("llvm.loop", "")) for it in jumps if header.label in it.labels]
        references = [reference for node in nodes for reference in re.findall(r"!\d+", node)[1:]]
        followups = [
            more
            for it in references
            if "followup" in (node := self._module.node(it))
            for more in re.findall(r"!\d+", node)
        ]
        deeper = [more for it in followups for more in re.findall(r"!\d+", self._module.node(it))]
        hints = " ".join(map(self._module.node, (*references, *followups, *deeper)))
        if re.search(r'vectorize\.enable"(, i1 true|\})|vectorize\.width", i32 (?!1\})', hints):
            if is_launch:
                self._reorders = True
            elif any(_may_use_floats(it) for block in members for it in block.instructions):
                raise Refuse(Reason.FLOAT_REDUCTION, "a pragma lets clang reorder the float sums of an inner loop")
        starts = [reference for reference in references if "DILocation" in self._module.node(reference)]
        return self.site(Instruction("br", metadata={"dbg": starts[0]}) if starts else jumps[0]).loc

    def _port(self, key: str, kind: Type, binding: Binding, name: str, extent: int | None, distinct: bool) -> Var:
        if key not in self._ports:
            self._ports[key] = Port(self.names.var(name, kind), binding, name, 0, extent, distinct)
        return self._ports[key].var

    def global_address(self, name: str, *, is_outermost: bool) -> Expr:
        module = self._module
        unnamed = Refuse(Reason.UNSUPPORTED, f"it uses `{name}`, which has no name at file scope")
        if module.is_function(name):
            if not module.defines(name) or name in self._file.hidden_names or not re.fullmatch(r"(?!_Z)\w+", name):
                raise Refuse(Reason.UNSUPPORTED, f"it takes the address of `{name}`")
            return self._port("@" + name, Type.PTR, Binding.GLOBAL, name, None, distinct=False)
        variable = module.variable(name)
        own = not _OWN_DEFINITION & set(variable.words) and name not in module.aliased
        extent = variable.size if own and variable.size else None
        user_name = module.node_field(variable.record, "name")
        scope = module.node(module.node_field(variable.record, "scope"))
        has_name = "DICompileUnit" in scope and bool(user_name)
        # If no pointer ever holds its address, clang makes much of that, and the host C must not take it.
        accesses = self.program.direct_accesses(name) if own and "internal" in variable.words else None
        is_constant = accesses == frozenset({"load"}) or ("constant" in variable.words and not has_name)
        if variable.data is not None and own and is_constant:
            return Table(variable.data)
        if has_name:
            self._unshared |= {"@" + name} if accesses else set()
            return self._port("@" + name, Type.PTR, Binding.GLOBAL, user_name, extent, own)
        if "thread_local" in variable.words:
            if variable.record or "." in name or name.startswith("\1") or name in self._file.hidden_names:
                raise unnamed
            return self._port("@" + name, Type.PTR, Binding.GLOBAL, name, extent, own)
        # By its symbol, which means the same object if clang has met that already, in the loop's own
        # function, or if it is a plain declaration. Numbered symbols may differ in the host's compile.
        is_declaration = "external" in variable.words and {"external", "global", "constant", "dso_local"} >= set(
            variable.words
        )
        is_stable = name == f"{self._facts.function.name}.{user_name}" or "." not in name
        if not is_stable or not (is_outermost or is_declaration):
            raise unnamed
        port = Port(self.names.var(user_name or name, Type.PTR), Binding.SYMBOL, name, 0, extent, own)
        return self._ports.setdefault("@" + name, port).var

    def outer_value(self, name: str) -> Expr:
        facts = self._facts
        declared = facts.function.declared.get(name)
        user_name = self._module.node_field(declared[0], "name") if declared else ""
        kind = facts.storage.get(name)
        if kind and kind.scalar and name in facts.plain:
            return self._port("%" + name, kind.scalar, Binding.VALUE, user_name, None, distinct=False)
        definition = facts.definitions.get(name)
        if user_name:  # an aggregate, a variable whose address is kept, or an array of variable length
            distinct = kind is not None or definition is not None
            kind = kind or next((p.returned for p in facts.function.parameters if p.local == name), None)
            return self._port("%" + name, Type.PTR, Binding.ADDRESS, user_name, kind.size if kind else None, distinct)
        if definition and (value := self._recomputed(definition[0])):
            return value
        raise Refuse(Reason.UNSUPPORTED, "it uses the size of a variable-length array that cannot be named")

    def _recomputed(self, it: Instruction) -> Expr | None:
        """The length of an array, again, from variables that have not changed since."""

        def operand(value: Value) -> Expr | None:
            if value.number is not None and value.type.scalar:
                return const(value.type.scalar, value.number)
            definition = self._facts.definitions.get(value.local)
            return definition and self._recomputed(definition[0])

        if it.opcode == "load":
            return self.outer_value(it.operands[0].local) if self._still_holds(it.operands[0].local) else None
        values = [value for value in map(operand, it.operands) if value]
        if len(values) != len(it.operands) or not (it.type.scalar and it.type.scalar.is_int):
            return None
        if it.opcode in ("zext", "sext", "trunc"):
            return cast(Opcode(it.opcode), it.type.scalar, values[0])
        return op(Opcode(it.opcode), *values, nsw="nsw" in it.words) if it.opcode in BINARY else None

    def _still_holds(self, name: str) -> bool:
        """Whether the variable is assigned once, before it is read, and no other hides it.

        To assign it again, a program would have to leave the array's scope.
        """
        facts, function = self._facts, self._facts.function
        if name not in facts.plain or name not in function.declared:
            return False
        opcodes = [use.opcode for use, _, _ in facts.uses[name]]
        names = [self._module.node_field(record, "name") for record, _ in function.declared.values()]
        own = self._module.node_field(function.declared[name][0], "name")
        others = self._file.source.words_of_body(self._loop.body_span) & {"enum", "extern", "typedef"}
        unique = names.count(own) == 1 and not others and not self._module.has_variable(f"{function.name}.{own}")
        return unique and opcodes[0] == "store" and opcodes.count("store") == 1

    # Inputs and outputs

    def _constants(self) -> Iterator[Assign]:
        """Floats that only ever get one constant. clang folds `tanhf(k)` its own way, so the kernel must see k too."""
        for key, port in self._ports.items():
            if key[1:] in self._facts.plain and port.binding is Binding.VALUE and port.var.type.is_float:
                stored = [use.operands[0].number for use, _, _ in self._facts.uses[key[1:]] if use.opcode == "store"]
                if len(stored) == 1 and stored[0] is not None:
                    yield Assign(port.var, const(port.var.type, stored[0]))

    def _with_ports(self, body: Body) -> Region:
        facts = self._facts
        inputs = {port.var: port for port in self._ports.values()}
        outputs: dict[Var, Port] = {}

        def give_back(ports: list[Port]) -> Body:
            assigned = set(assigned_in(body))
            copies = [Assign(self.names.var(p.var.name, p.var.type), p.var) for p in ports if p.var in assigned]
            outputs.update(
                {c.target: replace(inputs[c.value], var=c.target) for c in copies if isinstance(c.value, Var)}
            )
            return tuple(copies)

        own = {key[1:]: port for key, port in self._ports.items() if key[0] == "%"}
        body += give_back(
            [p for name, p in own.items() if name in facts.plain and self._end in facts.live_blocks(name)]
        )
        candidates = {
            port.var: port.extent
            for name, port in own.items()
            if port.extent and name in facts.storage and not facts.captured(name)
        }
        readable = [port for key, port in self._ports.items() if key in self._unshared]
        body = (*self._constants(), *body)
        while True:
            body = remove_dead(to_ssa(body, inputs, outputs, self.names), outputs)
            candidates |= {port.var: port.extent for port in readable if port.extent and _is_only_read(body, port.var)}
            body, promoted = promote_objects(body, candidates, self.names)
            if not promoted:
                break
            for base in [base for base in candidates if base in promoted]:
                del candidates[base]
                binding = Binding.GLOBAL_VALUE if inputs[base] in readable else Binding.VALUE
                ports = [Port(piece, binding, inputs[base].name, at) for at, piece in promoted[base].items()]
                inputs |= {port.var: port for port in ports}
                body += give_back(ports)
        read = set(read_in(body))
        kept = tuple(port for port in inputs.values() if port.var in read)
        if any(not port.name for port in (*kept, *outputs.values())):
            raise Refuse(Reason.UNSUPPORTED, "it uses a variable that has no debug information")
        if len(kept) + len(outputs) > _MOST_PORTS:
            raise Refuse(Reason.TOO_LARGE, f"it uses over {_MOST_PORTS} variables from outside")
        return Region(self._loop.loc, facts.function.name, kept, tuple(outputs.values()), body, self._reorders)
