"""`-fxcc-fallback=gcc`: what clang rejects goes to GCC, with the flags as they were given.

clang tries first, and what it prints is held back until it has succeeded. Of a command with
several files, only those that clang rejects go to GCC, and the others keep their kernels.
"""

import os
import sys

from xcc.audit.text import render_remarks
from xcc.driver.arguments import Arguments
from xcc.driver.build import build_in
from xcc.driver.errors import tell
from xcc.driver.linking import plain_command
from xcc.driver.session import Session, run_session
from xcc.driver.toolchain import Toolchain, find_gcc
from xcc.ir.verdict import Reason, Refusal, Verdict


def build_with_fallback(toolchain: Toolchain, arguments: Arguments) -> int:
    return run_session(lambda session: _build(session, toolchain, arguments))


def verdicts_under_gcc(session: Session, arguments: Arguments, source: str, said: bytes) -> tuple[Verdict, ...] | None:
    """For a file of which clang `said` that it is wrong. None unless the build would give it to GCC, with success."""
    if not arguments.falls_back:
        return None
    from xcc.driver.pipeline import refuse_all

    command = [find_gcc(), *_flags(arguments.gcc), source]
    text = session.temporary(".i")
    for step in (["-c", "-o", str(session.temporary(".o"))], ["-E", "-o", str(text)]):
        if session.run(command + step).returncode:
            return None
    error = os.fsdecode(said).partition("error: ")[2].partition("\n")[0]
    return refuse_all(text.read_bytes(), Refusal(Reason.UNSUPPORTED_BUILD, f"only GCC accepts this file: {error}"))


def _build(session: Session, toolchain: Toolchain, arguments: Arguments) -> int:
    if arguments.has("-"):
        session.stdin = sys.stdin.buffer.read()
    if _clang_builds(session, toolchain, arguments):
        return 0
    links = arguments.may_link
    sources = [name for name in arguments.inputs if name.endswith(".c")]
    # Compiled apart, the sources of a link would give their dependency files other names.
    if arguments.is_probe or arguments.values("-x") or (links and arguments.has("-MD", "-MMD")):
        sources = []

    replaced: dict[str, list[str]] = {}
    for source in sources:
        alone = Arguments([*arguments.own, *_flags(arguments.gcc), source])
        trial = alone.plus(["-Qunused-arguments", "-c", "-o", str(session.temporary(".o"))])
        done = session.run(toolchain.command_for(alone.words) + trial)
        if done.returncode == 0:
            continue
        replaced[source] = [str(session.temporary(".o"))] if links else []
        output = ["-c", "-o", *replaced[source]] if links else [f"-o{name}" for name in arguments.values("-o")]
        # The link may be clang's, which cannot read the objects of GCC's -flto.
        if status := session.show([find_gcc(), *alone.gcc, "-fno-lto", *output]):
            return status
        if arguments.remark_missed:
            verdicts = verdicts_under_gcc(session, alone, source, done.stderr)
            tell(render_remarks(verdicts or (), passed=False, missed=True))

    if replaced:
        words = (new for word in Arguments(arguments.gcc).words for new in replaced.get(word, [word]))
        arguments = Arguments([*arguments.own, *words])
        if not arguments.inputs or _clang_builds(session, toolchain, arguments):
            return 0
    return session.show(plain_command([find_gcc()], toolchain, Arguments(arguments.gcc)))


def _flags(words: list[str]) -> list[str]:
    """A command without its inputs and its output."""
    options = (pair for pair in Arguments(words).options if pair[0].startswith("-") and pair[0][:2] not in ("-", "-o"))
    return [word for pair in options for word in pair if word]


def _clang_builds(session: Session, toolchain: Toolchain, arguments: Arguments) -> bool:
    """If it does not, nothing is printed."""
    held = {stream: session.temporary(".txt", b"") for stream in (1, 2)}
    saved = {stream: os.dup(stream) for stream in held}
    try:
        for stream, path in held.items():
            with path.open("ab") as file:
                os.dup2(file.fileno(), stream)
        status = build_in(session, toolchain, arguments)
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
    if status == 0:
        for stream, path in held.items():
            with open(stream, "wb", closefd=False) as file:
                file.write(path.read_bytes())
    return status == 0
