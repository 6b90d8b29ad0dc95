"""The two ways in which the driver itself fails. Errors in the user's C are clang's to report."""

import os
import sys


class UsageError(Exception):
    """A bad flag, setting or installation. The message says what to change."""


class FaultError(Exception):
    """A step of xcc's own failed on input that clang accepts."""


def is_strict() -> bool:
    """Whether a fault stops the build, instead of leaving it as clang made it."""
    return os.environ.get("XCC_STRICT", "") not in ("", "0")


def tell(text: str) -> None:
    """Writes to stderr, with file names as the bytes that the user gave."""
    if sys.stderr:  # None if the command was started with it closed
        sys.stderr.buffer.write(os.fsencode(text))
        sys.stderr.buffer.flush()
