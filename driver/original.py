"""clang's own part of a command: its diagnostics, its exit status, its side files, and the objects without kernels.

Optimising a file twice would be most of the cost of a kernel, so this waits for the analysis. Where xcc has an object,
a run of clang's front end gives all the rest. Jobs are run silently, and what they say is passed on at the end. If one
fails, or the driver itself has something to say or to write, the command is run as it was given.
"""

import os
from subprocess import CompletedProcess

from xcc.driver.arguments import Arguments
from xcc.driver.errors import tell
from xcc.driver.jobs import DRIVER_OUTPUTS, Job, JobList
from xcc.driver.session import Session, Task, exit_status, is_plain_file


class Original:
    def __init__(self, session: Session, as_given: list[str], arguments: Arguments, listing: JobList) -> None:
        self._session, self._as_given = session, as_given
        self.links = arguments.may_link and not listing.jobs[-1].compiles_c
        self._jobs = listing.jobs[:-1] if self.links else listing.jobs
        self._done: dict[Job, bool] = {}  # whether each job that has run made its output
        self._checks: dict[Job, Task[CompletedProcess[bytes]]] = {}  # begun ahead of `accepts`
        self._said: dict[Job, bytes] = {}  # by the fullest run of each
        self._failed = False
        self.status: int | None = None  # of the command as given, once that has run on the user's streams
        self.stdout = b""  # of that run, if an output goes there
        self._is_loud = (
            listing.warns
            or arguments.has("-v", "--verbose")
            or any(word.startswith(DRIVER_OUTPUTS) for word in arguments.words)
        )
        self._is_whole = not self.links and (self._is_loud or not all(map(_is_ordinary, self._jobs)))

    def compiles(self, job: Job) -> bool:
        """Has clang make the job's output, unless it has. False if the command fails."""
        if self._is_whole or (len(self._jobs) == 1 and not self.links):
            return self.show() == 0
        self._end_checks()
        if (self.status is None or self.links) and not self._failed and not self._done.get(job):
            self._note(job, self._session.run(job.words), made_output=True)
        return not self._failed

    def accepts(self, job: Job) -> bool:
        """The same, for a job whose output xcc has made: it need only have its diagnostics and its side files."""
        if self._is_whole or job.reports_on_code or self.status is not None:
            return self.compiles(job)
        self.begin_check(job)
        self._end_checks()
        return not self._failed

    def begin_check(self, job: Job) -> None:
        """Starts what `accepts` will need, to run beside the compiling of the kernels."""
        is_needless = self._is_whole or job.reports_on_code or self.status is not None or self._failed
        if not is_needless and job not in self._done and job not in self._checks:
            self._checks[job] = Task(lambda: self._session.run(job.check()))

    def _end_checks(self) -> None:
        """Must come before any other run of a job, which would write the same side files."""
        while self._checks:
            job, check = self._checks.popitem()
            self._note(job, check.result(), made_output=False)

    def _note(self, job: Job, done: CompletedProcess[bytes], *, made_output: bool) -> None:
        self._said[job] = done.stderr
        self._done[job] = made_output
        self._is_loud |= bool(done.stdout)
        self._failed |= done.returncode != 0

    def finish(self) -> bool:
        """Runs the jobs that xcc has had no part in. False if the command fails, and the user has then been told."""
        if self.status is None:
            for job in self._jobs:
                if job not in self._done:
                    self.compiles(job)
        # A terminal gets colours, and lines of its own width.
        if self._failed or self._is_loud or (any(self._said.values()) and os.isatty(2)):
            self.show()
        return not self.status and not self._failed

    def show(self) -> int:
        """Runs the command as given, once."""
        if self.status is None:
            self._end_checks()
            done = self._session.run(self._as_given, stdout=any(job.output == "-" for job in self._jobs), stderr=False)
            self.status, self.stdout, self._said = exit_status(done), done.stdout, {}
        return self.status

    def tell(self) -> None:
        """Passes on what the jobs have said."""
        tell(os.fsdecode(b"".join(self._said.get(job, b"") for job in self._jobs)))


def _is_ordinary(job: Job) -> bool:
    """Whether it takes C from a file that can be read twice, to one that xcc can write in its place."""
    is_writable = is_plain_file(job.output) or not os.path.lexists(job.output)
    can_replace = job.output != "-" and is_writable and os.access(os.path.dirname(job.output) or ".", os.W_OK)
    return job.compiles_c and can_replace and (job.source == "-" or os.path.isfile(job.source))
