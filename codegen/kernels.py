"""Writes the kernel unit: one C file that gives each plan the functions of runtime/xcc_abi.h.

The pieces of a plan become separate functions, which share values through the loop's frame.
Each copies what it reads into locals first, so that clang sees that no store changes them.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

from xcc.codegen.addresses import known_factors, split
from xcc.codegen.aliasing import accesses
from xcc.codegen.c_printer import Externals, Printer, c_string, c_type, declaration, line_note
from xcc.codegen.effort import Budget, Effort, coolness, depth_of, effort_for, yielding
from xcc.codegen.folds import lower_folds
from xcc.codegen.forms import Kernel, Tile, choose_kernels
from xcc.codegen.gpu.embed import REMOTE, Devices, DeviceWriter, compile_for_devices, joined_flags
from xcc.codegen.gpu.kernel import Code
from xcc.codegen.gpu.lower import TileVariables
from xcc.codegen.guard_printer import GuardPrinter
from xcc.codegen.host import ENTRY_CONVENTION
from xcc.codegen.inspecting import without_repeated_checks
from xcc.codegen.isa import Isa, instruction_sets
from xcc.codegen.lanes_printer import LanesPrinter
from xcc.codegen.portable import bins_addition, portable_code
from xcc.codegen.sharing import with_shared_values
from xcc.codegen.source_lines import without_notes
from xcc.codegen.storage import Area
from xcc.codegen.tidy import may_fault, size_of, tidy
from xcc.ir.build import Names, cast, i64, op, to_i64
from xcc.ir.nodes import TRUE, Assign, Body, Call, Describe, Expr, For, Load, Loop, Op, Opcode, Stmt, Store, Type, Var
from xcc.ir.options import Options
from xcc.ir.plan import Plan, Reduction, Target, fold_results
from xcc.ir.records import dataclass, replace
from xcc.ir.verdict import OVER_BUDGET
from xcc.ir.walk import assigned_in, operands, read_in, statements, subexpressions, targets, variables

_LARGEST_OPTIMISED_GUARD = 120  # statements; a longer one takes clang longer than its kernels do
# It takes clang a third of the time. It is not for code with floats, since clang 22 then fails on some builtins.
_UNOPTIMISED = "__attribute__((optnone, noinline))\n"
_FIRST_LABEL = 1 << 40  # above those of the earlier stages

_PROLOGUE = """\
#ifdef XCC_MERGED
#define XCC_ENTRY __attribute__((weak, visibility("hidden")))
#else
#define XCC_ENTRY __attribute__((visibility("hidden")))
#endif

/* Without the runtime, every loop runs as written. */
__attribute__((weak, visibility("hidden"))) xcc_i64 xcc_launch(struct xcc_loop *loop, void *frame, xcc_i64 gate)
{
    return XCC_DECLINED;
}

__attribute__((weak, visibility("hidden"))) void xcc_ran(struct xcc_loop *loop, xcc_i64 ticket, const xcc_u64 *outputs)
{
}
"""


@dataclass(frozen=True, slots=True)
class KernelUnit:
    text: str
    descriptions: tuple[tuple[str, ...], ...]  # for each plan, a phrase for each form of kernel
    devices: tuple[Devices, ...]  # for each plan


def emit_kernels(plans: Sequence[tuple[str, Plan]], target: Target, abi_header: str, options: Options) -> KernelUnit:
    """For each (symbol, plan), defines `struct xcc_loop SYMBOL`, `SYMBOL_launch` and `SYMBOL_ran`.

    The loops that are likely to be hottest get SIMD forms and kernels for devices, until the budget is spent.
    """
    externals = Externals()
    isas = instruction_sets(target)[: None if options.simd else 1]
    budget = Budget(options, len(plans))
    texts, descriptions = [""] * len(plans), [tuple[str, ...]()] * len(plans)
    devices = [Devices()] * len(plans)
    yields = yielding([plan for _, plan in plans])
    for number in sorted(range(len(plans)), key=lambda number: coolness(plans[number][1])):
        symbol, plan = plans[number]
        effort = effort_for(plan, yields=yields[number]) if options.simd else Effort.PLAIN
        loop = _LoopWriter(f"xcc_k{number}", symbol, plan, isas, effort, budget, externals, options.within(plan.par))
        loop.yields = yields[number]
        texts[number], descriptions[number] = loop.text(), loop.descriptions()
        devices[number] = loop.devices
    return KernelUnit(
        "\n".join([abi_header, _PROLOGUE, *externals.lines(), "", *texts]), tuple(descriptions), tuple(devices)
    )


def _uses_floats(listed: Sequence[Stmt]) -> bool:
    nodes = (node for stmt in listed for expr in operands(stmt) for node in subexpressions(expr))
    computes = any(isinstance(node, Op) and (node.type.is_float or node.args[0].type.is_float) for node in nodes)
    return computes or any(isinstance(stmt, Call) for stmt in listed)


def _has_host_accesses(plan: Plan) -> bool:
    """Besides those to its own buffers. The guard's loads do not count, since it announces each."""
    own = {buffer.pointer for buffer in plan.buffers}
    made = accesses((*plan.inspector, *plan.before, *plan.drain, *plan.finish))
    return any(not isinstance(access, Load | Store) or split(access.address)[0] not in own for access in made)


def _divides_in_floats(kernel: Kernel) -> bool:
    """Lanes divide 32-bit integers as doubles, which raises the inexact flag."""
    listed = (stmt for lanes in kernel.lanes.values() for stmt in statements(lanes.gang.body))
    return any(may_fault(expr) for stmt in listed for expr in operands(stmt))


def _bit_pattern(var: Var) -> Expr:
    bits = cast(Opcode.BITCAST, Type(f"i{var.type.bits}"), var) if var.type.is_float else var
    return to_i64(bits, signed=False)


class _LoopWriter:
    """The text of one plan. Its static names start with `prefix`."""

    def __init__(
        self,
        prefix: str,
        symbol: str,
        plan: Plan,
        isas: tuple[Isa, ...],
        effort: Effort,
        budget: Budget,
        externals: Externals,
        options: Options,
    ) -> None:
        self._prefix, self._symbol, self._plan, self._externals = prefix, symbol, plan, externals
        self._exact = not options.fast_math
        self._file = options.mapped(plan.loc).file
        names = self._names = Names("k", _FIRST_LABEL)
        self._begin, self._end = names.var("begin", Type.I64), names.var("end", Type.I64)
        self._partial = names.var("partial", Type.PTR)
        self._folding = lower_folds(plan.folds, self._partial, names)

        self._buffer = Area(names.var("buffer", Type.PTR), names)
        for buffer in plan.buffers:
            self._buffer.reserve(buffer.pointer, buffer.size)
        self._scratch = Area(names.var("scratch", Type.PTR), names)
        self._zeroed_bytes = self._scratch.size
        for scratch in sorted(plan.scratch, key=lambda scratch: not scratch.zeroed):
            self._scratch.reserve(scratch.pointer, scratch.size)
            if scratch.zeroed:
                self._zeroed_bytes = self._scratch.size

        folding = self._folding
        known = {*(port.var for port in plan.inputs), *assigned_in(plan.setup)}
        # Iterations that one thread runs may depend on each other through its scratch.
        independent = not plan.stages and not any(scratch.pointer in read_in(plan.body) for scratch in plan.scratch)
        loop = replace(self._tile_loop((*(plan.commit or plan.body), *folding.step)), independent=independent)
        extents: dict[Expr, int] = {port.var: port.extent for port in plan.inputs if port.extent}
        whole = (*folding.start, loop, *folding.end)
        factors = known_factors(plan.setup)
        tile = Tile(whole, tidy(whole), loop.label, folding.carried, known, factors, extents, bool(plan.stages))
        effort = budget.granted(effort, plan, tile.launch)
        if effort.is_for_threads_alone:
            kernels = choose_kernels(tile, isas, effort, names)
            self.devices = Devices(excluded={worker: OVER_BUDGET for worker in options.workers if worker != "cpu"})
        else:
            kernels = choose_kernels(tile, isas, Effort.PLAIN if plan.commit else effort, names)
            ends = TileVariables(self._begin, self._end, self._scratch.base)
            self.devices = compile_for_devices(
                plan, options.workers, ends, names, exact=self._exact, orders_zeros=options.orders_zeros
            )
            budget.spend(plan, len(kernels))
        survey = self.devices.plan.survey if self.devices.plan else ()
        alternatives = [plan.inspector, survey, *(kernel.body for kernel in kernels)]
        self._inspector, self._survey, *placed = self._scratch.place_each(alternatives)
        self._kernels = [replace(kernel, body=body) for kernel, body in zip(kernels, placed, strict=True)]

        layout = (*self._scratch.setup, *self._buffer.setup)
        self._setup = (*plan.setup, *layout)
        self._shared = {*(port.var for port in plan.inputs), *assigned_in(self._setup)}
        self._frame = Printer(externals)  # names the frame's members
        self._members: dict[Var, str] = {}
        self._is_seldom_launched = effort.is_for_threads_alone and not plan.par
        self._largest_optimised_guard = _LARGEST_OPTIMISED_GUARD if options.has_main or plan.par else 0
        self.yields = False

    def descriptions(self) -> tuple[str, ...]:
        return tuple({kernel.form: kernel.description for kernel in self._kernels}.values())

    def text(self) -> str:
        plan = self._plan
        results = fold_results(plan.folds)
        kernels = [self._kernel(kernel) for kernel in self._kernels]
        pieces = {
            "inspect": self._inspect(),
            "next_stage": self._next_stage(),
            "before": self._serial("before", "void *buffer", plan.before),
            "merge": self._serial("merge", "const void *partial", self._folding.merge, saves=results),
            "drain": self._serial("drain", "void *scratch", plan.drain),
            "finish": self._serial("finish", "void *buffer", plan.finish, [port.var for port in plan.outputs]),
        }
        device = DeviceWriter(self._prefix, plan, self._externals, self._enter)
        describing = device.describe(self.devices.plan, self._survey) if self.devices.plan else ""
        combining = device.combine(self._names) if self.devices.plan else ""
        adding = self._add_bins() if REMOTE in self.devices.codes else ""
        pieces["prepare"] = self._prepare()  # last, when the others have asked for their members
        functions = "\n".join([*kernels, *filter(None, pieces.values())])
        name = plan.par.name if plan.par else ""  # a pin by name is for that block alone
        identity = hashlib.sha256((without_notes(functions).replace(self._prefix, "") + name).encode()).hexdigest()[:16]
        info = self._info([name for name, text in pieces.items() if text], identity)
        if REMOTE in self.devices.codes:
            portable = self._portable(kernels, combining, adding)
            self.devices = replace(self.devices, codes={**self.devices.codes, REMOTE: (portable,)})
        if self.devices.plan:
            codes = [code for codes in self.devices.codes.values() for code in codes]
            functions = "\n".join([functions, describing, combining, device.tables(self.devices.plan, codes)])
        return "\n".join([line_note(plan.loc, is_loop=True), self._frame_type(), functions, info, self._entries()])

    def _add_bins(self) -> str:
        other = self._names.var("other", Type.PTR)
        if not (body := bins_addition(self._plan, self._scratch.base, other, self._names)):
            return ""
        printer = Printer(self._externals)
        self._enter(printer, body, "")
        printer.line(f"{printer.name(other)} = from;")
        printer.body(body)
        return printer.function(f"static void {self._prefix}_add_bins(const void *opaque, void *scratch, void *from)")

    def _portable(self, kernels: Sequence[str], combining: str, adding: str) -> Code:
        prefix = self._prefix
        # A peer whose vectors are narrow still does best with the plain loop that its clang may vectorise.
        useful = self._kernels[sum(it.form == 0 for it in self._kernels) - 1 :]
        named = {self._kernel_name(it, isa): (it, isa.vector_bytes) for it in useful for isa in it.isas}
        facts = {
            "processor": self._kernels[0].isas[0].arch,
            "frame": f"{prefix}_frame",
            "partial_bytes": self._folding.partial_bytes,
            "combine": f"{prefix}_combine" if combining else None,
            "add_bins": f"{prefix}_add_bins" if adding else None,
        }
        text = "\n".join([self._frame_type(), *kernels, combining, adding])
        return portable_code(self._plan, named, text, self._externals.lines(), facts, exact=self._exact)

    def _tile_loop(self, body: Body) -> For:
        step = self._names.var("step", Type.I64)
        index = Assign(self._plan.index, op(Opcode.ADD, self._begin, step, nsw=True))
        count = op(Opcode.SUB, self._end, self._begin, nsw=True)
        return For(self._names.label(), step, count, (index, *body), loc=self._plan.loc)

    def _member(self, var: Var) -> str:
        if var not in self._members:
            self._members[var] = self._frame.fresh(var.name)
        return f"frame->{self._members[var]}"

    def _frame_type(self) -> str:
        members = [f"xcc_u64 outputs[{max(len(self._plan.outputs), 1)}]"]
        members += (declaration(c_type(var.type), name) for var, name in self._members.items())
        return "".join([f"struct {self._prefix}_frame {{\n", *(f"    {member};\n" for member in members), "};\n"])

    def _enter(self, printer: Printer, body: Body, source: str, also: Iterable[Var] = ()) -> None:
        """Gives `body`, and the variables in `also`, their values from the frame and the parameters.

        The parameters' names are prefixed with `source`.
        """
        wanted = list(dict.fromkeys((*read_in(body), *also)))
        pointers = (*self._scratch.pointers(wanted), *self._buffer.pointers(wanted))
        parameters = (self._begin, self._end, self._partial, self._scratch.base, self._buffer.base)
        printer.line(f"struct {self._prefix}_frame *frame = (void *)opaque;")
        for var in dict.fromkeys((*wanted, *read_in(pointers))):
            if var in self._shared:
                printer.line(f"{printer.name(var)} = {self._member(var)};")
            elif var in parameters:
                printer.line(f"{printer.name(var)} = ({c_type(var.type)}){source}{var.name.partition('.')[0]};")
        printer.body(pointers)

    def _kernel_name(self, kernel: Kernel, isa: Isa) -> str:
        return f"{self._prefix}_form{kernel.form}_{isa.name}"

    def _kernel(self, kernel: Kernel) -> str:
        printer = LanesPrinter(self._externals, kernel.lanes, kernel.hints)
        self._enter(printer, kernel.body, "tile->", variables(kernel.usable))
        if kernel.usable != TRUE:
            plain = self._kernels[0]
            with printer.braces(f"if (!{printer.expr(kernel.usable)})"):
                printer.line(f"{self._kernel_name(plain, plain.isas[0])}(opaque, tile);")
                printer.line("return;")
        printer.body(kernel.body)
        parameters = "(const void *opaque, const struct xcc_tile *tile)"
        start = "__attribute__((cold)) " * kernel.is_cold + "static void"
        heads = [f"{isa.attributes}{start} {self._kernel_name(kernel, isa)}{parameters}" for isa in kernel.isas]
        if len(heads) == 1:
            return printer.function(heads[0])
        shared = f"{self._prefix}_form{kernel.form}"
        text = printer.function(f"__attribute__((always_inline)) static inline void {shared}{parameters}")
        return "\n".join([text, *(f"{head}\n{{\n    {shared}(opaque, tile);\n}}\n" for head in heads)])

    def _inspect(self) -> str:
        if not self._inspector:
            return ""
        printer = GuardPrinter(self._externals, self._plan.index)
        checks = without_repeated_checks(self._inspector, self._plan.index, self._begin)
        body = (self._tile_loop(with_shared_values(checks, (), self._names)),)
        self._enter(printer, body, "tile->")
        printer.body(body)
        printer.line(f"return !{printer.overflow};")
        # Beside a body that is a loop deeper its time does not count, and beside a smaller one it is lost anyway.
        work = self._plan.body
        is_idle = depth_of(checks) < depth_of(work) or (size_of(checks) > size_of(work) and not self._plan.commit)
        is_plain = self._is_seldom_launched and is_idle and not _uses_floats(list(statements(checks)))
        return _UNOPTIMISED * is_plain + printer.function(
            f"static int {self._prefix}_inspect(const void *opaque, const struct xcc_tile *tile,\n"
            "    const struct xcc_services *services, struct xcc_spans *spans)"
        )

    def _next_stage(self) -> str:
        if (stages := self._plan.stages) is None:
            return ""
        printer = Printer(self._externals)
        body = (Assign(self._plan.index, self._begin), *stages.search)
        self._enter(printer, body, "")
        printer.body(body)
        printer.line(f"stage[0] = {printer.name(stages.first)}, stage[1] = {printer.name(stages.end)};")
        head = f"static void {self._prefix}_next_stage(const void *opaque, xcc_i64 begin, xcc_i64 *stage)"
        return printer.function(head)

    def _serial(
        self, name: str, parameter: str, body: Body, outputs: Sequence[Var] = (), saves: Sequence[Var] = ()
    ) -> str:
        """A piece that the calling thread runs. It ends by storing `outputs`, and `saves` in the frame."""
        if not body and not outputs:
            return ""
        printer = Printer(self._externals)
        self._enter(printer, body, "", (*outputs, *saves))
        printer.body(body)
        for var in saves:
            printer.line(f"{self._member(var)} = {printer.name(var)};")
        for number, var in enumerate(outputs):
            printer.line(f"frame->outputs[{number}] = {printer.text(_bit_pattern(var))};")
        return printer.function(f"static void {self._prefix}_{name}(void *opaque, {parameter})")

    def _region_count(self) -> int:
        return max((stmt.number + 1 for stmt in statements(self._setup) if isinstance(stmt, Describe)), default=0)

    def _prepare(self) -> str:
        plan = self._plan
        printer = GuardPrinter(self._externals, plan.index, announces=True)
        inputs = {port.var for port in plan.inputs}
        kept = [var for var in assigned_in(self._setup) if var in self._members]
        printer.line(f"struct {self._prefix}_frame *frame = opaque;")
        printer.line("struct xcc_region *regions = shape->regions;")
        sizes = {
            "work": plan.work,
            "scratch_bytes": self._scratch.size,
            "zeroed_bytes": self._zeroed_bytes,
            "buffer_bytes": self._buffer.size,
        }
        setup = with_shared_values(self._setup, (*kept, plan.count, *variables(*sizes.values())), self._names)
        surely_assigned = {var for stmt in setup for var in targets(stmt)}
        for var in dict.fromkeys((*read_in(setup), *kept, plan.work)):
            if var in inputs:
                printer.line(f"{printer.name(var)} = {self._member(var)};")
            elif var in kept and var not in surely_assigned:  # a path may skip one that its iterations do not read
                printer.line(f"{printer.name(var)} = 0;")
        if plan.stages:
            printer.line(f"{printer.name(plan.stages.threads)} = shape->threads;")
            printer.line(f"{printer.name(plan.stages.block)} = shape->block;")

        counted = max(at for at, stmt in enumerate(setup) if plan.count in assigned_in((stmt,))) + 1
        printer.body(setup[:counted])
        printer.line(f"shape->count = {printer.name(plan.count)};")
        printer.line(f"if (shape->count <= 0) return !{printer.overflow};")
        always = {stmt.number for stmt in setup if isinstance(stmt, Describe)}
        for number in sorted(set(range(self._region_count())) - always):
            printer.line(f"regions[{number}] = (struct xcc_region){{0}};")
        printer.body(setup[counted:])
        for field, value in sizes.items():
            if value != i64(0) or field == "work":  # the others start so
                printer.line(f"shape->{field} = {printer.text(value)};")
        for var in kept:
            printer.line(f"{self._member(var)} = {printer.name(var)};")
        printer.line(f"return !{printer.overflow};")
        listed = list(statements(setup))
        is_simple = not _uses_floats(listed) and not any(isinstance(stmt, For | Loop) for stmt in listed)
        is_long = is_simple and (len(listed) > self._largest_optimised_guard or self._is_seldom_launched)
        return _UNOPTIMISED * is_long + printer.function(
            f"static int {self._prefix}_prepare(void *opaque, struct xcc_shape *shape, "
            "const struct xcc_services *services)"
        )

    def _flags(self) -> str:
        plan = self._plan
        pieces = (plan.setup, plan.inspector, plan.before, plan.body, self._folding.step, plan.drain, plan.finish)
        everything = [stmt for piece in pieces for stmt in statements(piece)]
        calls = [stmt for stmt in everything if isinstance(stmt, Call)]
        flags = {
            "XCC_INSPECT_IN_ORDER": plan.inspect_in_order,
            "XCC_REHEARSES": bool(plan.commit),
            "XCC_REORDERS": any(
                isinstance(it, Reduction) and it.code in (Opcode.FADD, Opcode.FMUL) for it in plan.folds
            ),
            "XCC_INNER": plan.is_nested,
            "XCC_DOUBTFUL": plan.is_doubtful,
            "XCC_YIELDS": self.yields,
            "XCC_NESTED": plan.has_inner_launches,
            "XCC_USES_FLOATS": _uses_floats(everything) or any(map(_divides_in_floats, self._kernels)),
            "XCC_HOST_ACCESSES": _has_host_accesses(plan),
            "XCC_SETS_ERRNO": any(call.sets_errno for call in calls),
        }
        return joined_flags(flags)

    def _info(self, pieces: Sequence[str], identity: str) -> str:
        plan, prefix = self._plan, self._prefix

        def outputs_of(kind: Type) -> int:
            return sum(1 << number for number, port in enumerate(plan.outputs[:64]) if port.var.type is kind)

        def string(text: str) -> str:
            return c_string(text.encode(errors="surrogateescape"))

        rows = [
            f"    {{XCC_FORMAT_NATIVE, {isa.enumerator}, {kernel.form}, {int(kernel.needs_apart)}, {kernel.granule}, "
            f"{string(kernel.description)}, {self._kernel_name(kernel, isa)}}},"
            for kernel in self._kernels
            for isa in kernel.isas
        ]
        fields = {
            "abi_version": "XCC_ABI_VERSION",
            "flags": self._flags(),
            "file": string(self._file),
            "function": string(plan.function),
            "line": plan.loc.line,
            "column": plan.loc.column,
            "identity": f"0x{identity}ul",
            "partial_bytes": self._folding.partial_bytes,
            "region_count": self._region_count(),
            "output_count": len(plan.outputs),
            "float_outputs": f"{outputs_of(Type.F32):#x}ul",
            "double_outputs": f"{outputs_of(Type.F64):#x}ul",
            **{name: f"{prefix}_{name}" for name in pieces},
            "kernels": f"{prefix}_kernels",
            "kernel_count": len(rows),
            "device": f"&{prefix}_device" if self.devices.plan else 0,
        }
        if plan.par and plan.par.is_required:
            fields |= {
                "par_name": string(plan.par.name),
                "par_device": string(plan.par.device) if plan.par.is_placed else 0,
            }
        lines = [f"static const struct xcc_kernel {prefix}_kernels[] = {{", *rows, "};", ""]
        lines.append(f"static const struct xcc_loop_info {prefix}_info = {{")
        lines += (f"    .{field} = {value}," for field, value in fields.items())
        return "\n".join([*lines, "};", ""])

    def _entries(self) -> str:
        plan, symbol = self._plan, self._symbol
        printer = Printer(self._externals)
        parameters = ["xcc_i64 gate", "xcc_u64 *outputs", *(printer.parameter(port.var) for port in plan.inputs)]
        printer.line(f"struct {self._prefix}_frame frame[1];")
        for port in plan.inputs:
            if port.var in self._members:
                printer.line(f"{self._member(port.var)} = {printer.name(port.var)};")
        printer.line(f"xcc_i64 result = xcc_launch(&{symbol}, frame, gate);")
        if plan.outputs:
            printer.line("if (result == XCC_DONE) __builtin_memcpy(outputs, frame->outputs, sizeof frame->outputs);")
        printer.line("return result;")
        entry = f"XCC_ENTRY {ENTRY_CONVENTION} __attribute__((noinline, cold))"
        return "\n".join(
            [
                f"XCC_ENTRY struct xcc_loop {symbol} = {{1, 0, &{self._prefix}_info}};\n",
                printer.function(f"{entry} xcc_i64 {symbol}_launch({', '.join(parameters)})"),
                f"{entry} void {symbol}_ran(xcc_i64 ticket, const xcc_u64 *outputs)",
                f"{{\n    xcc_ran(&{symbol}, ticket, outputs);\n}}\n",
            ]
        )
