"""Audits the commands of a compile_commands.json or a build folder, as many at once as there are cores."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from xcc.audit.documents import BadDocumentError, field_of, read_json
from xcc.audit.report import Skipped
from xcc.driver.arguments import Arguments
from xcc.driver.audit_files import C_SUFFIXES, Judged, flags_for, named_here, not_c, read_records
from xcc.driver.audit_folder import commands_in
from xcc.driver.errors import UsageError
from xcc.driver.progress import Progress
from xcc.driver.session import Session
from xcc.driver.system import usable_cores
from xcc.ir.records import dataclass

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_COMPILER = re.compile(r"cc|clang|c89|c99")
_JUDGE = (
    "import os, sys; from xcc.driver.audit_files import write_record; "
    "os.chdir(sys.argv[1]); sys.exit(write_record(sys.argv[2], sys.argv[3:]))"
)


@dataclass(frozen=True, slots=True)
class _Command:
    directory: str
    file: str  # as the audit names it
    arguments: tuple[str, ...]


def judge_database(session: Session, path: str, extra_flags: list[str]) -> list[Judged]:
    found: list[Judged] = []
    commands: dict[_Command, None] = {}
    for entry in _entries(session, path):
        if isinstance(entry, Judged):
            found.append(entry)
        elif entry:
            commands[entry] = None
    if not found and not commands:
        return [_problem(path, "it has no command that compiles C")]
    folder = session.temporary(".records")
    folder.mkdir()
    progress = Progress(len(commands))

    def judge(command: _Command) -> None:
        done = session.run(
            [sys.executable, "-P", "-c", _JUDGE, command.directory, str(folder), *command.arguments, *extra_flags]
        )
        if done.returncode:
            why = (
                os.fsdecode(done.stderr).strip().splitlines() or [f"its analysis ended with status {done.returncode}"]
            )[-1]
            found.append(_problem(command.file, why))
        progress.advance(command.file)

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(judge, commands))
    progress.finish()
    return found + read_records(folder)


def _problem(file: str, why: str) -> Judged:
    return Judged(skipped=Skipped(file, why), said=f"xcc: error: {file}: {why}\n")


def _entries(session: Session, path: str) -> Iterator[_Command | Judged | None]:
    is_folder = os.path.isdir(path)
    try:
        entries = commands_in(session, path) if is_folder else read_json(path)
        if not isinstance(entries, list):
            raise BadDocumentError("it is not a list of compile commands")
    except BadDocumentError as error:
        yield _problem(path, str(error))
        return
    for number, entry in enumerate(entries, 1):
        try:
            yield _command(entry, os.path.abspath(path if is_folder else os.path.dirname(path)))
        except (BadDocumentError, UsageError, ValueError) as error:
            yield _problem(path, f"entry {number}: {error}")


def _command(entry: object, base: str) -> _Command | Judged | None:
    """None for the links, copies and phony targets that Ninja lists too."""
    if not isinstance(entry, dict) or not field_of(entry, "file", ""):
        raise BadDocumentError('it has no "file"')
    directory = os.path.join(base, field_of(entry, "directory", "."))
    file = named_here(directory, field_of(entry, "file", ""))
    words: list[str] = field_of(entry, "arguments", []) or shlex.split(field_of(entry, "command", ""))
    if not words and entry.get("command") == "":
        return None
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise BadDocumentError('it has neither a "command" nor a list of "arguments"')
    compiler, *arguments = words[1:] if os.path.basename(words[0]) in _LAUNCHERS and words[1:] else words
    if "-c" not in arguments and not _COMPILER.search(os.path.basename(compiler)):
        return None
    if not file.endswith(C_SUFFIXES) and "c" not in Arguments(arguments).values("-x"):
        return not_c(file)
    if not os.path.isdir(directory):
        return _problem(file, f"the database is out of date: there is no directory '{directory}'")
    if not os.path.isfile(file):
        return _problem(file, "the database is out of date: the file is gone, or the build has yet to make it")
    return _Command(directory, file, (*arguments, *flags_for(compiler)))
