"""Writes the host C: the user's preprocessed text, with a launch before each proved loop.

The loop itself stays where it was, once, as the fallback:

    { long t = xcc_enter_3(...);  if (t == 1) { take the outputs } else { for (...) ...;  if (t) xcc_ran(t) } }

Variables are read and written as bytes, so their C types need not be known, and their
addresses go nowhere, so they stay in registers. The functions that this calls come at the
end of the file, where every global has been declared.

A stay, within which data may remain on a device, has a call on each side of its statements.
"""

from __future__ import annotations

from collections.abc import Sequence

from xcc.codegen.c_printer import c_function, c_string, c_type
from xcc.codegen.timers import TIMER_DECLARATIONS, TIMER_STUBS, Timer
from xcc.codegen.widths import widened
from xcc.ir.nodes import Load, Type
from xcc.ir.plan import Binding, Plan, Port, Stay, Target
from xcc.ir.records import dataclass
from xcc.ir.verdict import Loc
from xcc.ir.walk import statements, variables

# Flag 3 says that a system header follows: our own lines draw no warning.
_OUR_LINES = '\n# 1 "<xcc>" 3\n'
_BYTES: dict[Type, str] = {kind: f"__xcc_{kind.value}" for kind in Type if kind is not Type.I1}
_HIDDEN = '__attribute__((__visibility__("hidden")))'
# An array whose address escaped would rule out tail calls in the user's function.
_OUTPUTS = "unsigned long *__xcc_outputs __attribute__((__noescape__))"
_RECORD = "long *__xcc_record"
_RECORD_WORDS = 8  # XCC_STAY_RECORD_BYTES
# A launch saves the registers that it uses, so the user's function need not, on the path that makes no call.
ENTRY_CONVENTION = "__attribute__((__preserve_most__))"
_WEAK = "__attribute__((__weak__))"
_INLINE = "static __attribute__((__always_inline__, __nodebug__))"
# A loop inside a parallel one is reached very often, and launched only if that one was not.
# With a constant in its test, clang can drop the test where it knows that the loop is short.
_LEAST_NESTED_GATE = 16


@dataclass(frozen=True, slots=True)
class Launch:
    """A proved loop, whose text is [start, end). `resume` is the line marker for `start`."""

    symbol: str
    plan: Plan
    start: int
    end: int
    resume: str
    is_member: bool = False  # of a stay


@dataclass(frozen=True, slots=True)
class Bracket:
    """A stay, likewise. `members` are the symbols of its loops."""

    symbol: str
    stay: Stay
    start: int
    end: int
    resume: str
    loc: Loc
    function: str
    members: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Host:
    text: str
    stubs: str  # stand in for the kernel unit, so that the text links without it


def emit_host(
    source: str,
    launches: Sequence[Launch],
    brackets: Sequence[Bracket],
    timers: Sequence[Timer],
    patches: Sequence[tuple[int, str]],
    target: Target,
) -> Host:
    """`patches` overwrite the `register` keywords, which would forbid taking an address."""
    edits = [(start, 1, 0, start + len(text), text) for start, text in patches]
    wrapped: list[tuple[Timer | Launch | Bracket, tuple[str, str]]] = [
        (it, it.around(at)) for at, it in enumerate(timers)
    ]
    wrapped += ((it, _around(it, at)) for at, it in enumerate(launches))
    wrapped += ((it, _around_stay(it, at)) for at, it in enumerate(brackets, len(launches)))
    # Outermost first. Of those on one loop, the timer is around the launch, and the stay around the loop as written.
    wrapped.sort(key=lambda pair: (pair[0].start, -pair[0].end))
    for depth, (part, ends) in enumerate(wrapped):
        opening, closing = (widened(text, target) for text in ends)
        if source[part.start] == "#":  # a pragma must start its line, and the lines must keep their numbers
            line_start = source.rfind("\n", 0, part.start) + 1
            edits.append((line_start, 2, depth, line_start, f"{opening}\n{part.resume}\n"))
        else:
            edits.append((part.start, 2, depth, part.start, opening))
        edits.append((part.end, 0, -depth, part.end, closing))
    pieces = []
    done = 0
    for start, _, _, end, text in sorted(edits):
        pieces += [source[done:start], text]
        done = end
    body = "".join([*pieces, source[done:]])
    # The first line names the main file, which debug information needs.
    first, _, rest = body.partition("\n") if body.startswith("# ") else ("", "", body)
    types = [
        f"typedef {c_type(kind)} __attribute__((__may_alias__, __aligned__(1))) {name};"
        for kind, name in _BYTES.items()
    ]
    heading = [*types, *(line for number, launch in enumerate(launches) for line in _declarations(launch, number))]
    ending = [_statics(it.plan.inputs, at, target) + _definitions(it, at) for at, it in enumerate(launches)]
    for number, bracket in enumerate(brackets, len(launches)):
        heading += _stay_declarations(bracket, number)
        ending.append(_statics(bracket.stay.inputs, number, target) + _stay_definitions(bracket, number))
    if timers:
        heading += (TIMER_DECLARATIONS, *(timer.definition(number) for number, timer in enumerate(timers)))
        ending.append(TIMER_STUBS)
    stubs = "".join((*map(_stubs, launches), *map(_stay_stubs, brackets)))
    head, tail, stubs = (widened(text, target) for text in ("\n".join(heading), "".join(ending), stubs))
    return Host("".join([first, _OUR_LINES, head, "\n", first or '# 1 "<stdin>"', "\n", rest, _OUR_LINES, tail]), stubs)


def unique_symbol(digest: str, target: Target) -> str:
    """A definition for the kernel unit. In COFF each weak symbol has a strong twin, which LLVM names after
    the object's first other symbol. Two objects without any would not link together.
    """
    return f"\n{_HIDDEN} const char xcc_unit_{digest} = 0;\n" if target.system == "windows" else ""


def _is_local(port: Port) -> bool:
    return port.binding in (Binding.VALUE, Binding.ADDRESS)


def _bytes_of(port: Port) -> str:
    address = f"(char *)&{port.name} + {port.offset}" if port.offset else f"&{port.name}"
    return f"*({_BYTES[port.var.type]} *)({address})"


def _argument(port: Port, number: int, position: int) -> str:
    if port.binding in (Binding.VALUE, Binding.GLOBAL_VALUE):
        return _bytes_of(port)
    return f"(char *)&{f'__xcc_static_{number}_{position}' if port.binding is Binding.SYMBOL else port.name}"


def _local_arguments(ports: Sequence[Port], number: int) -> list[str]:
    return [_argument(port, number, at) for at, port in enumerate(ports) if _is_local(port)]


def _local_parameters(ports: Sequence[Port]) -> list[str]:
    # A variable may be passed before the program has given it a value.
    undefined = "__attribute__((__maybe_undef__))"
    return [f"{c_type(port.var.type)} __xcc_{at} {undefined}" for at, port in enumerate(ports) if _is_local(port)]


def _parameters(ports: Sequence[Port]) -> list[str]:
    return [f"{c_type(port.var.type)} __xcc_{at}" for at, port in enumerate(ports)]


def _values(ports: Sequence[Port], number: int) -> list[str]:
    """At the end of the file, where the locals have become parameters."""
    return [f"__xcc_{at}" if _is_local(port) else _argument(port, number, at) for at, port in enumerate(ports)]


def _statics(ports: Sequence[Port], number: int, target: Target) -> str:
    """Each must be the same object to LLVM as the user's. On Mach-O a label would make a second one with the same
    symbol, and on Windows it would drop `dllimport`. A weak reference turns strong where the loop names the object.
    """

    def declared(name: str, symbol: str) -> str:
        if target.system == "linux":
            return f"extern char {name} __asm__({c_string(symbol.encode('latin-1'))});\n"
        quoted = "".join("\\" * (it in '"\\?') + it for it in symbol)  # an attribute takes no numeric escape
        return f'static char {name} __attribute__((__weakref__("{quoted}")));\n'

    named = ((at, port) for at, port in enumerate(ports) if port.binding is Binding.SYMBOL)
    return "".join(declared(f"__xcc_static_{number}_{at}", port.name) for at, port in named)


def _around(launch: Launch, number: int) -> tuple[str, str]:
    plan = launch.plan
    ticket, outputs = f"__xcc_ticket_{number}", f"__xcc_outputs_{number}" if plan.outputs else "0"
    arguments = _local_arguments(plan.inputs, number)
    slots = [(f"*({_BYTES[port.var.type]} *)&{outputs}[{at}]", port) for at, port in enumerate(plan.outputs)]
    storage = f"unsigned long {outputs}[{len(slots)}]; " if slots else ""
    take = "".join(f"{_bytes_of(port)} = {slot}; " for slot, port in slots)
    give = "".join(f"{outputs}[{at}] = 0; {slot} = {_bytes_of(port)}; " for at, (slot, port) in enumerate(slots))
    opening = (
        f"{{ {storage}long {ticket} = __xcc_enter_{number}({', '.join([outputs, *arguments])}); "
        f"if (__builtin_expect({ticket} == 1, 0)) {{ {take}}} else {{ "
    )
    return (
        opening,
        f" if (__builtin_expect({ticket} != 0, 0)) {{ {give}{launch.symbol}_ran({ticket}, {outputs}); }} }} }}",
    )


def _enter_head(launch: Launch, number: int) -> str:
    parameters = _local_parameters(launch.plan.inputs)
    return f"{_INLINE} long __xcc_enter_{number}({', '.join([_OUTPUTS, *parameters])})"


def _launch_head(launch: Launch) -> str:
    parameters = _parameters(launch.plan.inputs)
    return f"{ENTRY_CONVENTION} long {launch.symbol}_launch({', '.join(['long __xcc_gate', _OUTPUTS, *parameters])})"


def _ran_head(launch: Launch) -> str:
    return f"{ENTRY_CONVENTION} void {launch.symbol}_ran(long __xcc_ticket, const {_OUTPUTS})"


def _declarations(launch: Launch, number: int) -> list[str]:
    return [
        f"extern {_HIDDEN} long {launch.symbol}[3];",
        *(f"{_HIDDEN} __attribute__((__cold__)) {head};" for head in (_launch_head(launch), _ran_head(launch))),
        f"{_enter_head(launch, number)};",
    ]


def _definitions(launch: Launch, number: int) -> str:
    plan = launch.plan
    values = _values(plan.inputs, number)
    gate = c_function(f"__xcc_gate_{number}", [port.var for port in plan.inputs], plan.gate, plan.gate_value)
    floor = f"__xcc_gate < {_LEAST_NESTED_GATE} || " if plan.is_nested and not launch.is_member else ""
    estimate = f"(long)__xcc_gate_{number}({', '.join(values)})"
    if launch.is_member and _follows_pointers(plan):
        # While a stay holds the gate open, memory may be stale, and a pointer read from it may lead nowhere.
        estimate = f"*(volatile long *){launch.symbol} == -0x7fffffffffffffffL - 1 ? 1L << 40 : {estimate}"
    return (
        f"{_INLINE} {gate}\n{_enter_head(launch, number)}\n{{\n"
        f"    long __xcc_gate = {estimate};\n"
        f"    if (__builtin_expect({floor}__xcc_gate < *(volatile long *){launch.symbol}, 1))\n"
        f"        return 0;\n"
        f"    return {launch.symbol}_launch({', '.join(['__xcc_gate', '__xcc_outputs', *values])});\n}}\n"
    )


def _follows_pointers(plan: Plan) -> bool:
    """Whether the gate may load from an address that depends on another load."""
    loads = [stmt for stmt in statements(plan.gate) if isinstance(stmt, Load)]
    inputs = {port.var for port in plan.inputs}
    return len(loads) > 1 and not all(inputs.issuperset(variables(load.address)) for load in loads)


def _stubs(launch: Launch) -> str:
    return (
        f"{_WEAK} long {launch.symbol}[3] = {{0x7fffffffffffffffL, 0, 0}};\n"
        f"{_WEAK} {_launch_head(launch)} {{ return 0; }}\n{_WEAK} {_ran_head(launch)} {{}}\n"
    )


def _around_stay(bracket: Bracket, number: int) -> tuple[str, str]:
    record, entered = f"__xcc_record_{number}", f"__xcc_entered_{number}"
    arguments = ", ".join([record, *_local_arguments(bracket.stay.inputs, number)])
    return (
        f"{{ long {record}[{_RECORD_WORDS}]; long {entered} = __xcc_stay_{number}({arguments}); ",
        f" if (__builtin_expect({entered} != 0, 0)) {bracket.symbol}_end({record}); }}",
    )


def _stay_head(bracket: Bracket, number: int) -> str:
    parameters = [_RECORD, *_local_parameters(bracket.stay.inputs)]
    return f"{_INLINE} long __xcc_stay_{number}({', '.join(parameters)})"


def _stay_entries(bracket: Bracket) -> tuple[str, str]:
    parameters = ", ".join([_RECORD, *_parameters(bracket.stay.inputs)])
    return f"long {bracket.symbol}_begin({parameters})", f"void {bracket.symbol}_end({_RECORD})"


def _stay_declarations(bracket: Bracket, number: int) -> list[str]:
    entries = (f"{_HIDDEN} __attribute__((__cold__)) {head};" for head in _stay_entries(bracket))
    return [f"extern {_HIDDEN} long {bracket.symbol}[3];", *entries, f"{_stay_head(bracket, number)};"]


def _stay_definitions(bracket: Bracket, number: int) -> str:
    ports = bracket.stay.inputs
    return (
        f"{_stay_head(bracket, number)}\n{{\n"
        f"    if (__builtin_expect(!*(volatile long *){bracket.symbol}, 1))\n"
        f"        return 0;\n"
        f"    return {bracket.symbol}_begin({', '.join(['__xcc_record', *_values(ports, number)])});\n}}\n"
    )


def _stay_stubs(bracket: Bracket) -> str:
    begin, end = _stay_entries(bracket)
    return f"{_WEAK} long {bracket.symbol}[3];\n{_WEAK} {begin} {{ return 0; }}\n{_WEAK} {end} {{}}\n"
