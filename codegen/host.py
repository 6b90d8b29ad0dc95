"""Writes the host C: the user's preprocessed text, with a launch before each proved loop.

The loop itself stays where it was, once, as the fallback:

    { long t = xcc_enter_3(...);  if (t == 1) { take the outputs } else { for (...) ...;  if (t) xcc_ran(t) } }

Variables are read and written as bytes, so their C types need not be known, and their
addresses go nowhere, so they stay in registers. The functions that this calls come at the
end of the file, where every global has been declared.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xcc.codegen.c_printer import c_function, c_string, c_type
from xcc.ir.nodes import Type
from xcc.ir.plan import Binding, Plan, Port

# Flag 3 says that a system header follows: our own lines draw no warning.
_OUR_LINES = '\n# 1 "<xcc>" 3\n'
_BYTES: dict[Type, str] = {kind: f"__xcc_{kind.value}" for kind in Type if kind is not Type.I1}
_HIDDEN = '__attribute__((__visibility__("hidden")))'
# An array whose address escaped would rule out tail calls in the user's function.
_OUTPUTS = "unsigned long *__xcc_outputs __attribute__((__noescape__))"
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


@dataclass(frozen=True, slots=True)
class Host:
    text: str
    stubs: str  # stand in for the kernel unit, so that the text links without it


def emit_host(source: str, launches: Sequence[Launch], patches: Sequence[tuple[int, str]]) -> Host:
    """`patches` overwrite the `register` keywords, which would forbid taking an address."""
    edits = [(start, 1, 0, start + len(text), text) for start, text in patches]
    for number, launch in enumerate(launches):
        opening, closing = _around(launch, number)
        if source[launch.start] == "#":  # a pragma must start its line, and the lines must keep their numbers
            line_start = source.rfind("\n", 0, launch.start) + 1
            edits.append((line_start, 2, number, line_start, f"{opening}\n{launch.resume}\n"))
        else:
            edits.append((launch.start, 2, number, launch.start, opening))
        edits.append((launch.end, 0, -number, launch.end, closing))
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
    ending = [_definitions(launch, number) for number, launch in enumerate(launches)]
    text = "".join(
        [first, _OUR_LINES, "\n".join(heading), "\n", first or '# 1 "<stdin>"', "\n", rest, _OUR_LINES, *ending]
    )
    return Host(text, "".join(map(_stubs, launches)))


def _is_local(port: Port) -> bool:
    return port.binding in (Binding.VALUE, Binding.ADDRESS)


def _bytes_of(port: Port) -> str:
    address = f"(char *)&{port.name} + {port.offset}" if port.offset else f"&{port.name}"
    return f"*({_BYTES[port.var.type]} *)({address})"


def _argument(port: Port, number: int, position: int) -> str:
    if port.binding in (Binding.VALUE, Binding.GLOBAL_VALUE):
        return _bytes_of(port)
    return f"(char *)&{f'__xcc_static_{number}_{position}' if port.binding is Binding.SYMBOL else port.name}"


def _around(launch: Launch, number: int) -> tuple[str, str]:
    plan = launch.plan
    ticket, outputs = f"__xcc_ticket_{number}", f"__xcc_outputs_{number}" if plan.outputs else "0"
    arguments = [_argument(port, number, at) for at, port in enumerate(plan.inputs) if _is_local(port)]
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
    # A variable may be passed before the program has given it a value.
    parameters = [
        f"{c_type(port.var.type)} __xcc_{at} __attribute__((__maybe_undef__))"
        for at, port in enumerate(launch.plan.inputs)
        if _is_local(port)
    ]
    return f"{_INLINE} long __xcc_enter_{number}({', '.join([_OUTPUTS, *parameters])})"


def _launch_head(launch: Launch) -> str:
    parameters = [f"{c_type(port.var.type)} __xcc_{at}" for at, port in enumerate(launch.plan.inputs)]
    return f"long {launch.symbol}_launch({', '.join(['long __xcc_gate', _OUTPUTS, *parameters])})"


def _ran_head(launch: Launch) -> str:
    return f"void {launch.symbol}_ran(long __xcc_ticket, const {_OUTPUTS})"


def _declarations(launch: Launch, number: int) -> list[str]:
    return [
        f"extern {_HIDDEN} long {launch.symbol}[3];",
        *(f"{_HIDDEN} __attribute__((__cold__)) {head};" for head in (_launch_head(launch), _ran_head(launch))),
        f"{_enter_head(launch, number)};",
    ]


def _definitions(launch: Launch, number: int) -> str:
    plan = launch.plan
    statics = "".join(
        f"extern char __xcc_static_{number}_{at} __asm__({c_string(port.name.encode('latin-1'))});\n"
        for at, port in enumerate(plan.inputs)
        if port.binding is Binding.SYMBOL
    )
    values = [f"__xcc_{at}" if _is_local(port) else _argument(port, number, at) for at, port in enumerate(plan.inputs)]
    gate = c_function(f"__xcc_gate_{number}", [port.var for port in plan.inputs], plan.gate, plan.gate_value)
    floor = f"__xcc_gate < {_LEAST_NESTED_GATE} || " if plan.is_nested else ""
    return (
        f"{statics}{_INLINE} {gate}\n{_enter_head(launch, number)}\n{{\n"
        f"    long __xcc_gate = (long)__xcc_gate_{number}({', '.join(values)});\n"
        f"    if (__builtin_expect({floor}__xcc_gate < *(volatile long *){launch.symbol}, 1))\n"
        f"        return 0;\n"
        f"    return {launch.symbol}_launch({', '.join(['__xcc_gate', '__xcc_outputs', *values])});\n}}\n"
    )


def _stubs(launch: Launch) -> str:
    weak = "__attribute__((__weak__))"
    return (
        f"{weak} long {launch.symbol}[3] = {{0x7fffffffffffffffL, 0, 0}};\n"
        f"{weak} {_launch_head(launch)} {{ return 0; }}\n{weak} {_ran_head(launch)} {{}}\n"
    )
