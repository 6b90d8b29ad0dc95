"""What this machine needs in order to lend: the runner, built from xcd/runner and the runtime, and a compiler."""

from __future__ import annotations

import asyncio
import contextlib
import glob
import hashlib
import json
import os
import platform
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from xcc.driver.errors import UsageError
from xcc.driver.toolchain import cache_folder, find_toolchain
from xcc.runtime import build
from xcc.runtime.shared_files import write_whole
from xcc.xcd.home import check_private
from xcc.xcd.kernels import SYSTEM_CODE, Kernels
from xcc.xcd.limits import Limits
from xcc.xcd.messages import Format, Worker, printable
from xcc.xcd.portable import Processor
from xcc.xcd.stream import Stream

_SOURCES = Path(__file__).with_name("runner")
_RUNTIME = Path(build.__file__).parent
_RUNNER_FLAGS = ("-std=c11", "-w", "-fPIE", "-pie", f"-I{_RUNTIME}", str(_SOURCES / "main.c"))  # none of it is hot
_RUNNER_LIBRARIES = ("-pthread", "-Wl,--no-as-needed", "-lm", "-ldl")

_AVX2 = ("-mavx2", "-mfma", "-mbmi", "-mbmi2")
_ISAS = (
    ("baseline", 16, ()),
    ("AVX2", 32, _AVX2),
    ("AVX-512", 64, (*_AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq")),
)
_EVERY_ABILITY = 31  # of enum xcc_ability
_LARGEST_ARENA = (4 << 30) - (1 << 16)
_CARD_NODES = (
    "/dev/nvidia*",
    "/dev/dri",
    "/dev/dxg",
    "/dev/kfd",
    "/dev/nvmap",
    "/dev/nvhost*",
    "/dev/mali0",
    "/dev/kgsl*",
    "/dev/null",
)
_DRIVER_VARIABLES = ("LD_LIBRARY_PATH", "VK_DRIVER_FILES", "VK_ICD_FILENAMES", "XCC_WEBGPU_LIBRARY")


class Runner:
    def __init__(self, process: asyncio.subprocess.Process, stream: Stream, *, is_cpu: bool) -> None:
        self.stream = stream
        self._process, self._is_cpu = process, is_cpu
        self._ticks = -1

    def is_working(self) -> bool:
        """Since the last call. One that waits for a card uses no time, so only its being stopped shows."""
        try:
            state, *fields = Path(f"/proc/{self._process.pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return True
        before, self._ticks = self._ticks, int(fields[10]) + int(fields[11])
        return state not in b"Tt" and (state == b"R" or self._ticks != before or not self._is_cpu)

    async def fate(self) -> str:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 1)
        status = self._process.returncode or 0
        return (
            f"the runner has ended by {signal.strsignal(-status)}" if status < 0 else "the runner has refused a message"
        )


def _output_of(command: Sequence[str], environment: dict[str, str] | None = None, text: bytes = b"") -> bytes:
    done = subprocess.run(command, env=environment, input=text, capture_output=True, check=False)
    if done.returncode:
        raise UsageError(
            done.stderr.decode(errors="replace").strip() or f"{command[0]} has failed with {done.returncode}"
        )
    return done.stdout


def _build_runner(compiler: Sequence[str], folder: Path) -> Path:
    digest = hashlib.sha256(repr((compiler, os.stat(compiler[0]).st_mtime_ns, platform.machine())).encode())
    for source in sorted((*_RUNTIME.rglob("*.[ch]"), *_SOURCES.glob("*.[ch]"))):
        digest.update(source.read_bytes())
    runner = folder / f"runner-{digest.hexdigest()[:32]}"
    if not runner.exists():
        with tempfile.TemporaryDirectory(prefix="xcd-") as scratch:
            _output_of([*compiler, *_RUNNER_FLAGS, "-o", f"{scratch}/runner", *_RUNNER_LIBRARIES])
            write_whole(runner, Path(scratch, "runner").read_bytes(), 0o700)
    return runner


class Workshop:
    """`names` are the workers to lend; none means the CPU and every card. Raises UsageError if it cannot lend.

    Unless it `is_strict`, it does without any part of the sandbox that the system lacks.
    """

    def __init__(self, names: Sequence[str], limits: Limits, *, is_strict: bool = True) -> None:
        if sys.platform != "linux":
            raise UsageError("only Linux has the sandbox")
        compiler = find_toolchain().command
        folder = Path(cache_folder(), "xcd")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        check_private(folder)
        self._limits, self._manner = limits, "strict" if is_strict else "lenient"
        self._runner = str(_build_runner(compiler, folder))
        self._for_cards = {"XCC_WEBGPU_LIBRARY": build.webgpu_library() or "", **os.environ}
        self._for_cpu = {name: os.environ[name] for name in ("XCC_ISA", "GLIBC_TUNABLES") if name in os.environ}
        self._for_cpu |= {"XCC_THREADS": str(limits.threads)} if limits.threads else {}

        confine = [self._runner, "confine", self._manner]
        _output_of([*confine, str(limits.memory), "r/", "--", self._runner, "list", "cpu"])
        cpu = self._list(["cpu"], self._for_cpu)[0]
        macros = _output_of([*compiler, "-xc", "-E", "-dM", "-"]).decode(errors="replace")
        clang = int(re.findall(r"__clang_major__ (\d+)", macros)[0])
        isa, width, flags = _ISAS[cpu["isa"]]
        processor = Processor("x86_64" if "__x86_64__" in macros else "aarch64", width, flags, clang)
        self.kernels = Kernels(folder / "kernels", compiler, processor, confine, limits)

        arena = min(limits.memory // 8 * 3, _LARGEST_ARENA)  # as the runner divides it
        threads = f"{cpu['threads']} thread{'s' * (cpu['threads'] > 1)}"
        own_cpu = Worker("cpu", f"cpu, {threads}", f"{processor.name} {isa}", Format.CPU, _EVERY_ABILITY)
        own_cpu = own_cpu._replace(threads=cpu["threads"], page=cpu["page"], largest_arena=arena)
        self.workers = [own_cpu if it["id"] == "cpu" else _card(it, arena) for it in self._list(names, self._for_cards)]

    def _list(self, names: Sequence[str], environment: dict[str, str]) -> list[dict[str, Any]]:
        """A driver may print lines of its own."""
        lines = _output_of([self._runner, "list", *names], environment).splitlines()
        return [json.loads(line) for line in lines if line.startswith(b'{"id": ')]

    def check_hides(self, folder: Path) -> None:
        """A peer could have the compiler, or a faulty driver, read whatever the sandbox shows."""
        has_cards = any(it.format != Format.CPU for it in self.workers)
        for shown in (*self.kernels.readable, *(self._readable_for_cards() if has_cards else ())):
            if folder.resolve().is_relative_to(shown.resolve()):
                raise UsageError(f"the sandbox must show {shown}, which holds the key in {folder}; use another --home")

    def _readable_for_cards(self) -> list[Path]:
        """Drivers load their parts late, and read much about the system. They need nothing of the user's.

        A runner's folder is the root, so there a relative path such as "." would show everything."""
        listed = (it for name in _DRIVER_VARIABLES for it in self._for_cards.get(name, "").split(":"))
        named = [Path(it) for it in listed if os.path.isabs(it)]
        # A Vulkan manifest is in PREFIX/share/vulkan/icd.d, and its driver in PREFIX/lib.
        beside = [it.parents[3] / "lib" for it in named if it.suffix == ".json" and len(it.parents) > 3]
        return [*map(Path, (*SYSTEM_CODE, "/etc", "/opt", "/sys", "/proc", "/dev/urandom")), *named, *beside]

    def _rules_for_cards(self) -> list[str]:
        nodes = (node for pattern in _CARD_NODES for node in glob.glob(pattern))
        return [*(f"r{path}" for path in self._readable_for_cards()), *(f"w{node}" for node in nodes)]

    @contextlib.asynccontextmanager
    async def runner(self, worker: Worker) -> AsyncIterator[Runner]:
        """A CPU's kernels could read the environment, so theirs is all but empty."""
        is_cpu = worker.format == Format.CPU
        arguments = [
            "serve",
            self._manner,
            worker.id,
            str(self._limits.memory),
            *(() if is_cpu else self._rules_for_cards()),
        ]
        ours, theirs = socket.socketpair()
        process = stream = None
        try:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    self._runner,
                    *arguments,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.DEVNULL,
                    env=self._for_cpu if is_cpu else self._for_cards,
                    cwd="/",
                    start_new_session=True,
                )
            stream = await Stream.over(ours, None)
            yield Runner(process, stream, is_cpu=is_cpu)
        finally:
            (stream or ours).close()
            if process and process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()


def _card(facts: dict[str, Any], arena: int) -> Worker:
    name = f"{facts['id']}, {printable(facts['name'])}"
    card = Worker(facts["id"], name, printable(facts["driver"]), Format[facts["id"].partition(":")[0].upper()])
    return card._replace(
        abilities=facts["abilities"], software=facts["software"], largest_arena=min(facts["arena"], arena)
    )
