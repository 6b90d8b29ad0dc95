"""`xcc audit`: gathers the verdicts of files, compilation databases or a build, and writes the report."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from xcc.audit.baseline import find_regressions
from xcc.audit.documents import BadDocumentError
from xcc.audit.json_report import render_json
from xcc.audit.measured import read_run
from xcc.audit.page import render_page
from xcc.audit.report import Report, one_for_each_loop
from xcc.audit.sarif import render_sarif
from xcc.audit.sources import Sources
from xcc.audit.text import printable, render_regressions, render_text
from xcc.audit.wording import counted
from xcc.driver.arguments import Arguments
from xcc.driver.audit_build import run_build
from xcc.driver.audit_database import judge_database
from xcc.driver.audit_files import Judged, c_files, judge_command, read_records
from xcc.driver.audit_folder import folder_of_build, has_commands
from xcc.driver.errors import UsageError, tell
from xcc.driver.progress import Progress
from xcc.driver.session import Session, is_plain_file, run_session
from xcc.ir.records import dataclass, field, replace

_RENDERERS: dict[str, Callable[[Report], str]] = {
    "text": render_text, "json": render_json, "html": render_page, "sarif": render_sarif,
}  # fmt: skip
_USAGE = """\
usage: xcc audit FILE.c... [cc flags] [options]
       xcc audit compile_commands.json|BUILD_FOLDER [cc flags] [options]
       xcc audit [options] -- BUILD COMMAND
options: --format text|json|html|sarif   --output FILE   --run REPORT.json   --baseline OLD.json"""


@dataclass(slots=True)
class _Request:
    settings: dict[str, str] = field(
        default_factory=lambda: {"--format": "", "--output": "-", "--run": "", "--baseline": ""}
    )
    words: list[str] = field(default_factory=list)  # files and cc flags
    build: list[str] = field(default_factory=list)


def run_audit(argv: list[str]) -> int:
    own = argv[: argv.index("--")] if "--" in argv else argv
    if "--help" in own or "-h" in own:
        print(_USAGE)
        return 0
    request = _parse(own, argv[len(own) + 1 :])
    return run_session(lambda session: _Audit(session, request).run())


def _parse(argv: list[str], build: list[str]) -> _Request:
    request = _Request(build=build)
    words = iter(argv)
    for word in words:
        name, joined, value = word.partition("=")
        if name in request.settings:
            request.settings[name] = value if joined else next(words, "")
            if not request.settings[name]:
                raise UsageError(f"'{name}' needs a value\n{_USAGE}")
        else:
            request.words.append(word)
    output = request.settings["--output"]
    if not request.settings["--format"]:
        suffix = os.path.splitext(output)[1][1:]
        request.settings["--format"] = suffix if suffix in _RENDERERS else "text"
    if request.settings["--format"] not in _RENDERERS:
        raise UsageError(f"unknown format '{request.settings['--format']}': expected one of {', '.join(_RENDERERS)}")
    if output != "-" and not os.path.isdir(os.path.dirname(output) or "."):  # before the work, not after it
        raise UsageError(f"cannot write '{output}': its directory does not exist")
    if output != "-" and os.path.isdir(output):
        raise UsageError(f"cannot write '{output}': it is a directory")
    if build and request.words:
        raise UsageError(f"'{request.words[0]}' cannot go with a build command, which has its own files and flags")
    return request


class _Audit:
    """A bad input is named, makes the exit status 1, and does not stop the rest."""

    def __init__(self, session: Session, request: _Request) -> None:
        self._session, self._request = session, request
        self._has_failed = False

    def run(self) -> int:
        settings = self._request.settings
        found = self._build() if self._request.build else self._files()
        self._has_failed |= any(it.has_errors for it in found)
        sources = Sources()
        verdicts = one_for_each_loop((it.verdicts for it in found), sources)
        skipped = tuple(dict.fromkeys(it.skipped for it in found if it.skipped))
        report = self._with_baseline(self._with_run(Report(verdicts, skipped, sources=sources)))
        _write(self._session, settings["--output"], _RENDERERS[settings["--format"]](report))
        tell(render_regressions(report.regressions))
        return int(self._has_failed or bool(report.regressions) or any(it.is_error for it in skipped))

    def _fail(self, text: str) -> None:
        tell(printable([f"xcc: error: {text}"]))
        self._has_failed = True

    def _files(self) -> list[Judged]:
        given = Arguments(self._request.words)
        databases = [word for word in given.inputs if word.endswith(".json") or os.path.isdir(word)]
        files = c_files(given)
        if not files and not databases:
            raise UsageError(f"no C file to audit{_why_not_c(given.inputs)}\n{_USAGE}")
        if "-" in files:
            self._session.stdin = sys.stdin.buffer.read()
        found = []
        progress = Progress(len(files))
        for file, judged in judge_command(self._session, Arguments(["-O2", *given.without(*databases)])):
            progress.finish()
            tell(judged.said)
            progress.advance(file, steps=file in files)
            found.append(judged)
        progress.finish()
        return found + [it for database in databases for it in self._database(database, given.without(*given.inputs))]

    def _database(self, path: str, flags: list[str]) -> list[Judged]:
        found = judge_database(self._session, path, flags)
        tell("".join(dict.fromkeys(judged.said for judged in found)))
        return found

    def _build(self) -> list[Judged]:
        """The build has shown its own errors."""
        command, records = self._request.build, self._session.temporary(".records")
        records.mkdir()
        status = run_build(self._session, command, records)
        found, folder = read_records(records), folder_of_build(command)
        if not found and has_commands(folder):
            if status:
                self._fail(f"`{shlex.join(command)}` failed with status {status}")
            tell(printable([f"xcc audit: no compile was seen, so the commands are read from the folder '{folder}'"]))
            return self._database(folder, [])
        if status:
            self._fail(f"`{shlex.join(command)}` failed with status {status}, so the audit has only what it compiled")
        elif not found:
            self._fail(
                f"`{shlex.join(command)}` compiled no C with xcc or a compiler on the PATH: clean the build first, "
                "or audit its compile_commands.json"
            )
        return found

    def _with_run(self, report: Report) -> Report:
        path = self._request.settings["--run"]
        try:
            measured, strangers = read_run(path, report.verdicts) if path else ({}, 0)
        except BadDocumentError as error:
            self._fail(f"{path}: {error}")
            return report
        if strangers:
            why = "they are in other files, or the source has changed"
            tell(printable([f"xcc: warning: {path} has {counted(strangers, 'loop')} that the audit lacks: {why}"]))
        return replace(report, measured=measured)

    def _with_baseline(self, report: Report) -> Report:
        path = self._request.settings["--baseline"]
        try:
            regressions, lost = find_regressions(path, report.verdicts, report.sources) if path else ((), 0)
        except BadDocumentError as error:
            self._fail(f"{path}: {error}")
            return report
        if lost:
            what = f"{counted(lost, 'parallel loop')} in functions that the audit lacks"
            tell(printable([f"xcc: warning: {path} has {what}: they are gone, or their files were not audited"]))
        return replace(report, regressions=regressions)


def _why_not_c(inputs: list[str]) -> str:
    if not inputs:
        return ""
    if inputs[0].endswith(".h"):
        return f": name a file that includes '{inputs[0]}', since a header's loops are judged where they are used"
    if not os.path.exists(inputs[0]) and shutil.which(inputs[0]):
        return f": put `--` before a build command such as '{inputs[0]}'"
    return f": '{inputs[0]}' does not end in .c, and there is no `-x c`"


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
