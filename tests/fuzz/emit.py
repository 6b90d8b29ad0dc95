"""Prints programs as C and as scripts: many in one unit, or one as a file that stands alone."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import layout
from .model import Input, Program
from .tree import indent, render

HEADER = Path(__file__).with_name("harness.h")
HARNESS = Path(__file__).with_name("harness.c")


@dataclass(frozen=True)
class Unit:
    source: str
    lines: tuple[range, ...]  # of each program in the source
    scripts: tuple[str, ...]


def _declaration(input: Input, name: str) -> str:
    return f"{input.type}{'' if input.type.endswith('*') else ' '}{name}"


def _program(program: Program) -> tuple[str, set[str]]:
    """Its text, with `@` for its prefix, and the inputs that the text uses."""
    (helpers, body, enter, leave), names = render(
        [program.helpers, program.body, program.enter, program.leave], program.cuts
    )
    homes: dict[str, list[tuple[Input, str]]] = {"parameter": [], "field": [], "global": []}
    for position, input in enumerate(program.inputs):
        if str(input).removeprefix("job->") in names:
            member = "pointer" if input.type.endswith("*") else "real" if input.name == "alpha" else "integer"
            homes[input.home].append((input, f"arg[{position}].{member}"))
    parameters = [_declaration(input, input.name) for input, _ in homes["parameter"]]
    arguments = [value for _, value in homes["parameter"]]
    top = "".join(f"static {_declaration(input, str(input))};\n" for input, _ in homes["global"])
    enter += "".join(f"{input} = {value};\n" for input, value in homes["global"])
    if fields := homes["field"]:
        top += "struct @job {\n" + "".join(f"{_declaration(input, input.name)};\n" for input, _ in fields) + "};\n"
        enter += f"struct @job job = {{{', '.join(value for _, value in fields)}}};\n"
        parameters.append("struct @job *job")
        arguments.append("&job")
    text = (
        f"\n/* Seed {program.seed}. */\n{top}{helpers}\n"
        f"__attribute__((noinline)) void @kernel({', '.join([*parameters, 'struct results *out'])}) {{\n{body}}}\n\n"
        "static void @enter(const union argument *arg, struct results *out) {\n"
        f"{enter}@kernel({', '.join([*arguments, 'out'])});\n}}\n\n"
        f"static void @leave(struct results *out) {{\n{leave}}}\n"
    )
    return indent(text), {input.name for inputs in homes.values() for input, _ in inputs}


def unit(programs: Sequence[Program]) -> Unit:
    source, lines, scripts = HEADER.read_text(), [], []
    for number, program in enumerate(programs):
        text, used = _program(program)
        first = source.count("\n") + 1
        source += text.replace("@", f"p{number}_")
        lines.append(range(first, first + text.count("\n")))
        steps = [step for call in program.calls for step in layout.script(program, call, used)]
        scripts.append("\n".join([f"K {number}", *steps, "E\n"]))
    entries = "".join(f"    {{p{number}_enter, p{number}_leave}},\n" for number in range(len(programs)))
    return Unit(f"{source}\nconst struct program fuzz_programs[] = {{\n{entries}}};\n", tuple(lines), tuple(scripts))


def stand_alone(program: Program, note: str) -> str:
    """The kernel, its script and the harness, under a comment."""
    single = unit([program])
    rows = [row for step in single.scripts[0].splitlines() for row in textwrap.wrap(step, 100, break_on_hyphens=False)]
    script = " \\\n".join(f'    "{row} "' for row in rows)
    harness = HARNESS.read_text().replace('#include "harness.h"\n', "")
    comment = textwrap.indent(note.replace("*/", "* /").replace("/*", "/ *"), " * ", lambda _: True)
    return f"/*\n{comment}\n */\n{single.source}\n#define FUZZ_SCRIPT \\\n{script}\n\n{harness}"
