"""Judges the C files of one cc command as a build would, and writes nothing outside the scratch folder.

Where that happens in another process, it leaves a record in the folder of the audit that started it.
"""

import os
import pickle
from collections.abc import Iterator
from pathlib import Path

from xcc.audit.diagnostics import render_diagnostics
from xcc.audit.report import Skipped
from xcc.driver.arguments import Arguments
from xcc.driver.dialect import for_clang, xc_files
from xcc.driver.dialect_unit import DialectUnit
from xcc.driver.errors import FaultError, UsageError
from xcc.driver.fallback import verdicts_under_gcc
from xcc.driver.glance import may_have_blocks
from xcc.driver.jobs import Job, list_jobs
from xcc.driver.session import Session, run_session
from xcc.driver.toolchain import Toolchain, find_toolchain
from xcc.driver.unit import Result, Unit
from xcc.ir.par import has_errors
from xcc.ir.records import dataclass, replace
from xcc.ir.verdict import Loc, Reason, Refusal, Verdict

C_SUFFIXES = (".c", ".i", ".xc")
_OTHER_LANGUAGES = tuple(".cc .cpp .cxx .c++ .C .m .mm .s .S .asm .cu .f .F .f90 .F90".split())


@dataclass(frozen=True, slots=True)
class Judged:
    """What became of one file. `said` is what the compiler printed of a file that it rejects."""

    verdicts: tuple[Verdict, ...] = ()
    skipped: Skipped | None = None
    said: str = ""
    has_errors: bool = False  # in its par blocks, though it has verdicts


def c_files(arguments: Arguments) -> list[str]:
    named_c = not {"c", "xc"}.isdisjoint(arguments.values("-x"))
    return list(
        dict.fromkeys(
            it for it in arguments.inputs if it == "-" or it.endswith(C_SUFFIXES) or (named_c and os.path.isfile(it))
        )
    )


def not_c(file: str) -> Judged | None:
    return Judged(skipped=Skipped(file, "it is not C", is_error=False)) if file.endswith(_OTHER_LANGUAGES) else None


def judge_command(session: Session, arguments: Arguments) -> Iterator[tuple[str, Judged]]:
    toolchain, files = find_toolchain(arguments), c_files(arguments)
    flags = arguments.without(*arguments.inputs, "-o", "-S")
    for file in arguments.inputs:
        if file in files:
            files.remove(file)
            yield file, _judge_file(session, toolchain, Arguments([*flags, "-c", file]), file)
        elif other := not_c(file):
            yield file, other


def _judge_file(session: Session, toolchain: Toolchain, arguments: Arguments, file: str) -> Judged:
    flag = toolchain.lacks(arguments.words)
    if may_have_blocks(arguments) and (not flag or xc_files(arguments)):
        return _judge_dialect(session, toolchain, arguments, file)
    if flag:
        from xcc.driver.pipeline import refuse_all

        text = session.temporary(".i")
        done = session.run(toolchain.command_for(arguments.words) + arguments.plus(["-E", "-o", str(text)]))
        if done.returncode:
            return _rejected(file, done.stderr)
        why = f"the bundled clang has no library for {flag}, so the system's cc compiles this file"
        return Judged(refuse_all(text.read_bytes(), Refusal(Reason.UNSUPPORTED_BUILD, why)))
    units = list_jobs(session, toolchain.command, arguments.plus(["-Qunused-arguments"])).units
    if units:
        original = session.temporary(".o")
        done = session.run(units[0].compile_original(original))
        if done.returncode == 0:
            return _judged(Unit(session, toolchain, arguments, units[0], 0).improve(original, explain=True))
    else:
        done = session.run(toolchain.command + arguments.plus(["-fsyntax-only", "-w"]))
    if (verdicts := verdicts_under_gcc(session, arguments, file, done.stderr)) is not None:
        return Judged(verdicts)
    return _rejected(file, done.stderr or os.fsencode(f"xcc: error: with these flags, '{file}' is not compiled as C\n"))


def _judge_dialect(session: Session, toolchain: Toolchain, arguments: Arguments, file: str) -> Judged:
    words = ["-Qunused-arguments", *for_clang(arguments)]
    units = list_jobs(session, toolchain.command, words).units
    if not units:
        return _rejected(file, session.run([*toolchain.command, "-fsyntax-only", *words]).stderr)
    job = Job(tuple(units[0].compile_original(session.temporary(".o"))))
    unit = DialectUnit(session, toolchain, arguments, job, 0, is_xc=bool(xc_files(arguments)), may_colour=False)
    if (result := unit.compile(explain=True)) is None:
        return _rejected(file, os.fsencode(unit.said))
    return _judged(result)


def _judged(result: Result) -> Judged:
    return Judged(
        result.verdicts, said=render_diagnostics(result.diagnostics), has_errors=has_errors(result.diagnostics)
    )


def _rejected(file: str, diagnostics: bytes) -> Judged:
    text = os.fsdecode(diagnostics)
    lines = text.splitlines() or ["the compiler failed"]
    return Judged(skipped=Skipped(file, next((line for line in lines if "error: " in line), lines[0])), said=text)


def flags_for(compiler: str) -> list[str]:
    """What xcc needs to take over a command that was written for this compiler."""
    name = os.path.basename(compiler)
    return [] if "clang" in name or "xcc" in name else ["-fxcc-fallback=gcc"]


def write_record(folder: str, arguments: list[str]) -> int:
    """Judges a command in the current directory."""

    def work(session: Session) -> int:
        try:
            found = [judged for _, judged in judge_command(session, Arguments(arguments))]
        except (UsageError, FaultError) as error:
            files = [word for word in arguments if word.endswith(C_SUFFIXES)] or [" ".join(arguments)]
            found = [
                Judged(skipped=Skipped(file, str(error).partition("\n")[0]), said=f"xcc: {error}\n") for file in files
            ]
        session.publish(Path(folder, f"{os.urandom(8).hex()}.record"), pickle.dumps((os.getcwd(), found)))
        return 0

    return run_session(work)


def read_records(folder: Path) -> list[Judged]:
    """In order of their files, with names that hold in the current directory. The folder is this user's alone."""
    found = []
    for path in folder.glob("*.record"):
        directory, records = pickle.loads(path.read_bytes())
        found += [_from(directory, judged) for judged in records]
    return sorted(found, key=lambda it: (it.skipped.file if it.skipped else "", repr(it.verdicts)))


def named_here(directory: str, file: str) -> str:
    path, here = os.path.normpath(os.path.join(directory, file)), os.getcwd()
    return os.path.relpath(path) if os.path.commonpath([here, path]) == here else path


def _from(directory: str, judged: Judged) -> Judged:
    def moved(loc: Loc) -> Loc:
        return replace(loc, file=named_here(directory, loc.file)) if loc.line else loc

    def verdict(it: Verdict) -> Verdict:
        refusal = it.refusal and replace(it.refusal, loc=moved(it.refusal.loc), write=moved(it.refusal.write))
        par = it.par and replace(it.par, loc=moved(it.par.loc))
        return replace(it, loc=moved(it.loc), par=par, refusal=refusal, stays=tuple(map(moved, it.stays)))

    skipped = judged.skipped and replace(judged.skipped, file=named_here(directory, judged.skipped.file))
    return replace(judged, verdicts=tuple(map(verdict, judged.verdicts)), skipped=skipped)
