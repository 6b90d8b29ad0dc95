"""Says on stderr how far long work has come. Quick work says nothing."""

import sys
import threading
import time

from xcc.audit.text import printable
from xcc.audit.wording import counted
from xcc.driver.errors import tell

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES = 5.0  # where they pile up, as in a log


class Progress:
    def __init__(self, total: int | None) -> None:
        self._total, self._done = total, 0
        self._rewrites = sys.stderr.isatty() and total is not None  # with no total, a build is printing too
        self._due = time.monotonic() + _QUIET_SECONDS
        self._has_spoken = False
        self._lock = threading.Lock()

    def advance(self, what: str = "", steps: int = 1) -> None:
        with self._lock:
            self._done += steps
            if time.monotonic() < self._due or self._done == self._total:
                return
            count = (
                f"{self._done} of {self._total} files" if self._total else f"{counted(self._done, 'compile')} so far"
            )
            line = printable([f"xcc audit: {count}" + f", the last {what[-40:]}" * bool(what)])
            tell(f"\r{line[:-1]}\x1b[K" if self._rewrites else line)
            self._due, self._has_spoken = time.monotonic() + _SECONDS_BETWEEN_LINES * (not self._rewrites), True

    def finish(self) -> None:
        """Leaves the line clear for other output."""
        if self._rewrites and self._has_spoken:
            tell("\r\x1b[K")
