"""`xcc audit`: judges each file as a build would, and writes nothing but the report."""

import os
import sys
from pathlib import Path

from xcc.audit.json_report import render_json
from xcc.audit.report import Report, Skipped
from xcc.audit.text import render_text
from xcc.driver import pipeline
from xcc.driver.arguments import Arguments
from xcc.driver.errors import UsageError, tell
from xcc.driver.fallback import verdicts_under_gcc
from xcc.driver.jobs import list_jobs
from xcc.driver.session import Session, is_plain_file, run_session
from xcc.driver.toolchain import Toolchain, find_toolchain
from xcc.driver.unit import Unit
from xcc.ir.verdict import Reason, Refusal, Verdict

_RENDERERS = {"text": render_text, "json": render_json}
_AUDIT_USAGE = "usage: xcc audit FILE.c... [cc flags] [--format text|json] [--output FILE]"


def run_audit(argv: list[str]) -> int:
    if "--help" in argv or "-h" in argv:
        print(_AUDIT_USAGE)
        return 0
    settings = {"--format": "text", "--output": "-"}
    rest = []
    words = iter(argv)
    for word in words:
        name, joined, value = word.partition("=")
        if name in settings:
            settings[name] = value if joined else next(words, "")
            if not settings[name]:
                raise UsageError(f"'{name}' needs a value\n{_AUDIT_USAGE}")
        else:
            rest.append(word)
    if settings["--format"] not in _RENDERERS:
        raise UsageError(f"unknown format '{settings['--format']}': expected 'text' or 'json'")
    toolchain = find_toolchain()
    files, flags = _files_and_flags(Arguments(rest))

    def work(session: Session) -> int:
        if "-" in files:
            session.stdin = sys.stdin.buffer.read()
        verdicts: list[Verdict] = []
        skipped = []
        for file in files:
            found = _audit_file(session, toolchain, Arguments(["-O2", *flags, "-c", file]), file)
            if isinstance(found, Skipped):
                skipped.append(found)
            else:
                # A header's loop has one entry for each verdict that it gets, not for each file.
                known = set(verdicts)
                verdicts += [verdict for verdict in found if verdict not in known]
        _write(session, settings["--output"], _RENDERERS[settings["--format"]](Report(tuple(verdicts), tuple(skipped))))
        return int(bool(skipped))

    return run_session(work)


def _files_and_flags(arguments: Arguments) -> tuple[list[str], list[str]]:
    """Splits a cc command line into its C files and the flags to judge each with."""
    named_c = "c" in arguments.values("-x")
    files = [
        option
        for option, _ in arguments.options
        if option == "-"
        or (not option.startswith("-") and (option.endswith((".c", ".i")) or (named_c and os.path.isfile(option))))
    ]
    if not files:
        raise UsageError(f"no C file to audit\n{_AUDIT_USAGE}")
    flags = [
        word
        for pair in Arguments(arguments.gcc).options
        if pair[0] not in (*files, "-o", "-S")
        for word in pair
        if word
    ]
    return list(dict.fromkeys(files)), flags + arguments.own


def _audit_file(
    session: Session, toolchain: Toolchain, arguments: Arguments, file: str
) -> tuple[Verdict, ...] | Skipped:
    """Does all that a build would, in the scratch directory, so that the verdicts are the build's."""
    flag = toolchain.lacks(arguments.words)
    if flag:
        text = session.temporary(".i")
        done = session.run(toolchain.command_for(arguments.words) + arguments.plus(["-E", "-o", str(text)]))
        if done.returncode:
            return _rejected(file, done.stderr)
        why = f"the bundled clang has no library for {flag}, so the system's cc compiles this file"
        return pipeline.refuse_all(text.read_bytes(), Refusal(Reason.UNSUPPORTED_BUILD, why))
    units = list_jobs(session, toolchain.command, arguments.clang).units
    if not units:
        said = session.run(toolchain.command + arguments.plus(["-fsyntax-only", "-w"])).stderr
        if (verdicts := verdicts_under_gcc(session, arguments, file, said)) is not None:
            return verdicts
        return _rejected(file, said or os.fsencode(f"xcc: error: with these flags, '{file}' is not compiled as C\n"))
    original = session.temporary(".o")
    done = session.run(units[0].compile_original(original))
    if done.returncode:
        verdicts = verdicts_under_gcc(session, arguments, file, done.stderr)
        return _rejected(file, done.stderr) if verdicts is None else verdicts
    return Unit(session, toolchain, arguments, units[0], 0).improve(original, explain=True).verdicts


def _rejected(file: str, diagnostics: bytes) -> Skipped:
    text = os.fsdecode(diagnostics)
    tell(text)
    lines = text.splitlines() or ["the compiler failed"]
    return Skipped(file, next((line for line in lines if "error: " in line), lines[0]))


def _write(session: Session, output: str, text: str) -> None:
    content = os.fsencode(text)
    try:
        if output == "-":
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        elif is_plain_file(output) or not os.path.lexists(output):
            session.publish(output, content)
        else:
            Path(output).write_bytes(content)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the reader, such as `head`, has seen enough
    except OSError as error:
        raise UsageError(f"cannot write '{output}': {error.strerror}") from None
