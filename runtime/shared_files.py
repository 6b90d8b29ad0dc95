"""Files that several processes may make at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def write_whole(path: Path, contents: bytes, mode: int = 0o600) -> None:
    """The file has its old contents or its new ones, whenever this is cut short."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def turn_to_make(path: str) -> Iterator[None]:
    """Waits for whoever is making the file. That only saves work, so where there can be no lock, there is no wait."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            lock = Path(f"{path}.lock")
            with suppress(OSError):
                fcntl.flock(stack.enter_context(lock.open("ab")), fcntl.LOCK_EX)
                stack.callback(lock.unlink, missing_ok=True)
        yield
