"""A command that compiles C: xcc makes the objects that it can better, and clang does the rest as asked.

All diagnostics and the exit status are clang's (see `original`), and the analysis counts for nothing unless clang
accepts the file. A command that also links would delete its objects, so there xcc runs clang's jobs itself.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from xcc.driver.arguments import Arguments
from xcc.driver.errors import FaultError, UsageError, is_strict, tell
from xcc.driver.jobs import Job, JobList, list_jobs
from xcc.driver.linking import inputs_have_kernels, may_add_runtime, plain_command, runtime_flags
from xcc.driver.original import Original
from xcc.driver.session import Session, exit_status, is_plain_file, run_session
from xcc.driver.skim import may_gain_kernels
from xcc.driver.toolchain import Toolchain
from xcc.driver.unit import Result, Unit
from xcc.ir.par import has_errors


def build(toolchain: Toolchain, arguments: Arguments) -> NoReturn:
    status = run_session(lambda session: _Build(session, toolchain, arguments).run())
    os._exit(status)  # all that was written is flushed, and Python would now free the analysis piece by piece


def build_in(session: Session, toolchain: Toolchain, arguments: Arguments) -> int:
    """Runs any cc command."""
    if may_gain_kernels(toolchain, arguments):
        return _Build(session, toolchain, arguments).run()
    return session.show(plain_command(toolchain.command_for(arguments.words), toolchain, arguments))


class _Build:
    def __init__(self, session: Session, toolchain: Toolchain, arguments: Arguments) -> None:
        self.session = session
        self.toolchain = toolchain
        self.arguments = arguments
        self.as_given = toolchain.command + arguments.clang

    def run(self) -> int:
        if self.arguments.has("-") and self.session.stdin is None:
            self.session.stdin = sys.stdin.buffer.read()
        try:
            listing = list_jobs(self.session, self.toolchain.command, self.arguments.clang)
        except FaultError:
            if is_strict():
                raise
            listing = JobList((), warns=False)
        if not listing.units:
            return self.session.show(self.as_given)
        original = Original(self.session, self.as_given, self.arguments, listing)
        if original.links and any(job.source != "-" and not os.path.isfile(job.source) for job in listing.units):
            return original.show()  # a pipe can be read only once
        outputs = [job.output for job in (listing.jobs[-1:] if original.links else listing.units)]
        for output in outputs:
            self.session.begin(output)
        status = self._make(listing, original)
        for output in outputs:
            self.session.finish(output)
        return status

    def _make(self, listing: JobList, original: Original) -> int:
        results = [(job, self._improve(job, number, original)) for number, job in enumerate(listing.units)]
        if not original.finish():
            _print(original.stdout)
            return original.show()
        replaced = [job for job, result in results if self._publish(job, result, original)]
        status = self._link(listing, original, has_kernels=bool(replaced)) if original.links else original.status or 0
        if not original.links:
            original.tell()
            printed = (result.code.read_bytes() for job, result in results if result.code and job.output == "-")
            _print(next(printed, original.stdout))
        self._remark([result for _, result in results])
        return status

    def _improve(self, job: Job, number: int, original: Original) -> Result:
        """If clang's own compile fails, so may the analysis, and nobody is told."""
        hooks = (lambda: original.compiles(job), lambda: original.begin_check(job))
        unit = Unit(self.session, self.toolchain, self.arguments, job, number, *hooks)
        output = Path(job.output) if job.action == "-emit-obj" and job.output != "-" else None
        try:
            result = unit.improve(output, explain=self.arguments.remark_missed)
            if result.diagnostics and original.compiles(job):
                _report(result, job)
        except (FaultError, UsageError):
            if not original.compiles(job):
                return Result(())
            if is_plain_file(job.output):
                Path(job.output).unlink()  # as after any failed compile
            raise
        return result if (original.accepts if result.code else original.compiles)(job) else Result(())

    def _publish(self, job: Job, result: Result, original: Original) -> bool:
        if not result.code or job.output == "-" or (os.path.lexists(job.output) and not is_plain_file(job.output)):
            return False
        try:
            self.session.publish(job.output, result.code.read_bytes())
            if result.split_dwarf:
                self.session.publish(job.values("-split-dwarf-output")[-1], result.split_dwarf.read_bytes())
        except OSError as error:
            if original.compiles(job) and is_strict():
                raise FaultError(f"cannot replace '{job.output}': {error.strerror}") from None
            original.finish()
            return False
        return True

    def _remark(self, results: list[Result]) -> None:
        passed, missed = self.arguments.remark_passed, self.arguments.remark_missed
        if passed or missed:
            from xcc.audit.text import render_remarks

            tell("".join(render_remarks(result.verdicts, passed=passed, missed=missed) for result in results))

    def _link(self, listing: JobList, original: Original, *, has_kernels: bool) -> int:
        link, shown = listing.jobs[-1], original.status is not None
        if may_add_runtime(self.arguments) and (has_kernels or inputs_have_kernels(self.arguments)):
            link = self._link_with_runtime(listing)
        elif shown and not has_kernels:
            return 0
        done = self.session.run(link.words)
        if done.returncode:
            return self._after_failed_link(done, shown=shown)
        if not shown:
            original.tell()
            _print(done.stdout)
            tell(os.fsdecode(done.stderr))
        return next(filter(None, (self.session.show(job.words) for job in listing.after_link)), 0)

    def _link_with_runtime(self, listing: JobList) -> Job:
        arguments = self.arguments.plus(runtime_flags(self.toolchain, self.arguments))
        *compiles, link = list_jobs(self.session, self.toolchain.command, arguments).jobs or listing.jobs
        # Each listing invents new names for the objects.
        names = {new.output: old.output for new, old in zip(compiles, listing.jobs, strict=False)}
        return Job(tuple(names.get(word, word) for word in link.words))

    def _after_failed_link(self, failure: subprocess.CompletedProcess[bytes], *, shown: bool) -> int:
        """The command as given tells whose fault it was, and makes the plain program if it was ours."""
        status = exit_status(self.session.run(self.as_given, stdout=shown, stderr=shown))
        if status == 0 and is_strict():
            raise FaultError(f"linking with kernels failed:\n{failure.stderr.decode(errors='replace').rstrip()}")
        return status


def _report(result: Result, job: Job) -> None:
    """For a pragma that the first glance at the command missed."""
    from xcc.audit.diagnostics import render_diagnostics

    tell(render_diagnostics(result.diagnostics))
    if has_errors(result.diagnostics):
        raise UsageError(f"'{job.source}' does not keep to its `#pragma xcc`")


def _print(output: bytes) -> None:
    if output:
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
