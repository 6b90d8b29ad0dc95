"""The kernels that peers have sent, and the libraries compiled from them, kept on disk by their SHA-256."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from xcc.runtime.shared_files import write_whole
from xcc.xcd.limits import Limits
from xcc.xcd.messages import LARGEST_PAYLOAD, printable
from xcc.xcd.portable import ENTRY, KernelError, Processor, check_same_bits, library_source, read_portable

_FLAGS = (
    *("-std=gnu17", "-O2", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-stack-protector", "-w"),
    *("-fPIC", "-shared", "-nostartfiles", "-s", f"-Wl,-e,{ENTRY}", "-xc", "-"),
)
SYSTEM_CODE = ("/usr", "/lib", "/lib64", "/bin", "/etc/ld.so.cache", "/etc/alternatives", "/nix/store")
_COMPILER_BYTES = 4 << 30
_COMPILES_AT_ONCE = 2
_LOCKS = 64
_MOST_REFUSALS = 1024
_REFUSAL_SECONDS = 600  # a compile may have failed only for lack of time, memory or disk


def _compiler_folders(program: str) -> list[Path]:
    """The bundled compiler has all in its own folder. An installed one may be in a home, which must stay hidden."""
    folder = Path(program).resolve().parent
    return [folder, *(folder.parent / name for name in ("lib", "lib64", "libexec") if folder.name == "bin")]


class Kernels:
    """`confine` is the start of a command that runs another in a sandbox."""

    def __init__(
        self, folder: Path, compiler: Sequence[str], processor: Processor, confine: Sequence[str], limits: Limits
    ) -> None:
        self._folder, self._processor, self._limits = folder, processor, limits
        self._confine, self._compiler = confine, compiler
        linker = shutil.which("ld") or compiler[0]
        self.readable = [*map(Path, SYSTEM_CODE), *_compiler_folders(compiler[0]), *_compiler_folders(linker)]
        self._recipe = repr((compiler, os.stat(compiler[0]).st_mtime_ns, processor, _FLAGS, confine[0])).encode()
        self._compiling: dict[str, asyncio.Task[bytes]] = {}
        self._refused: dict[str, KernelError] = {}
        self._turns = asyncio.Semaphore(_COMPILES_AT_ONCE)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def recall(self, digest: bytes) -> bytes | None:
        code = self._read(f"{digest.hex()}.code")
        return code if code is not None and hashlib.sha256(code).digest() == digest else None

    def keep(self, code: bytes) -> bytes:
        self._write(f"{hashlib.sha256(code).hexdigest()}.code", code)
        return code

    def _read(self, name: str) -> bytes | None:
        try:
            os.utime(self._folder / name)
            return (self._folder / name).read_bytes()
        except OSError:
            return None

    def _write(self, name: str, contents: bytes) -> None:
        """Those that were used longest ago make room. A full disk costs only time."""
        with contextlib.suppress(OSError):
            write_whole(self._folder / name, contents)
            entries = [
                (it.stat(), it.path) for it in os.scandir(self._folder) if it.name.endswith((".code", ".library"))
            ]
            room = self._limits.cache
            for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                room -= max(status.st_size, 16 << 10)  # which also bounds their number
                if room < 0:
                    os.unlink(path)

    async def compiled(self, code: bytes) -> bytes:
        """What the runner takes for portable code. The compile goes on even if the program that asked has gone."""
        name = f"{hashlib.sha256(self._recipe + code).hexdigest()}.library"
        if name in self._refused:
            raise self._refused[name].with_traceback(None)
        if library := self._recall_library(name):
            return library
        if name not in self._compiling:
            self._compiling[name] = asyncio.create_task(self._compile_in_turn(name, code))
            self._compiling[name].add_done_callback(lambda task: self._note_end(name, task))
        return await asyncio.shield(self._compiling[name])

    def _note_end(self, name: str, task: asyncio.Task[bytes]) -> None:
        del self._compiling[name]
        if not task.cancelled() and isinstance(error := task.exception(), KernelError):
            self._refused = dict([*self._refused.items(), (name, error)][-_MOST_REFUSALS:])
            asyncio.get_running_loop().call_later(_REFUSAL_SECONDS, lambda: self._refused.pop(name, None))

    def _recall_library(self, name: str) -> bytes | None:
        """Damaged code could give wrong results, so it is sealed."""
        stored = self._read(name) or b""
        return stored[32:] if stored[:32] == hashlib.sha256(stored[32:]).digest() else None

    async def _compile_in_turn(self, name: str, code: bytes) -> bytes:
        async with self._turns:
            return await asyncio.to_thread(self._compile_once, name, code)

    def _compile_once(self, name: str, code: bytes) -> bytes:
        """Several daemons may share the folder, as the ranks of an MPI job do."""
        portable = read_portable(code)
        check_same_bits(portable, self._processor)
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                lock = held.enter_context((self._folder / f"lock-{int(name[:4], 16) % _LOCKS}").open("wb"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            if library := self._recall_library(name):
                return library
            try:
                library = self._compile(library_source(portable, self._processor, plain_only=False))
            except KernelError:  # an older clang lacks some of the builtins for vectors
                library = self._compile(library_source(portable, self._processor, plain_only=True))
            library = portable.calls + b"\n" + library
            self._write(name, hashlib.sha256(library).digest() + library)
            return library

    def _compile(self, source: str) -> bytes:
        """In a sandbox, since C can name any file to be included."""
        with tempfile.TemporaryDirectory(prefix="xcd-") as scratch:
            rules = [*(f"r{path}" for path in self.readable), f"w{scratch}", "w/dev/null"]
            output = Path(scratch, "kernel.so")
            command = [*self._compiler, *self._processor.flags, *_FLAGS, "-o", str(output), "-lm"]
            with tempfile.TemporaryFile() as errors:
                status = self._run(
                    [*self._confine, str(_COMPILER_BYTES), *rules, "--", *command], source, scratch, errors.fileno()
                )
                errors.seek(0)
                lines = errors.read(1 << 16).splitlines() or [b"%d" % status]
            if status:
                raise KernelError(
                    f"it does not compile: {printable(next((it for it in lines if b'error' in it), lines[0]))}"
                )
            if output.is_symlink() or not output.is_file() or output.stat().st_size > LARGEST_PAYLOAD:
                raise KernelError(f"it compiles to over {LARGEST_PAYLOAD >> 20} MiB")
            return output.read_bytes()

    def _run(self, command: list[str], source: str, scratch: str, errors: int) -> int:
        environment = {"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": scratch}
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=errors,
            stderr=errors,
            cwd=scratch,
            env=environment,
            start_new_session=True,
        ) as process:
            try:
                process.communicate(source.encode(errors="replace"), timeout=self._limits.time)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise KernelError(f"it takes over {self._limits.time:g} s to compile") from None
        return process.returncode
