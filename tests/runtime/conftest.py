import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT, call, reference_command, succeeds
from xcc.runtime.build import ANCHOR, runtime_archive

HERE = Path(__file__).parent
RUNTIME = ROOT / "runtime"
FLAGS = ["-O1", "-g", "-D_GNU_SOURCE=", "-Wall", "-Wextra", "-Werror", f"-I{RUNTIME}"]
STORE_FIXTURE = HERE / "store-v1"
SIMULATED = (
    "-Wno-missing-field-initializers",
    "-fsanitize=signed-integer-overflow,shift,bounds,integer-divide-by-zero",
    "-fsanitize-trap=all",
)
SANITIZERS = {"tsan": "-fsanitize=thread", "asan": "-fsanitize=address,undefined"}


class Builder:
    """Builds each C test once: against the shipped archive, or with the runtime under a sanitizer."""

    def __init__(self, folder):
        self.folder = folder
        self.program = functools.cache(self._program)
        self._runtime = functools.cache(self._build_runtime)
        self._sanitizing = functools.cache(self._find_sanitizing)

    def _find_sanitizing(self, variant):
        probe = self.folder / f"probe-{os.getpid()}"
        for clang in filter(shutil.which, ["clang", *(f"clang-{version}" for version in range(30, 14, -1))]):
            command = [clang, SANITIZERS[variant], "-fno-sanitize-recover"]
            built = call([*command, "-xc", "-", "-o", probe], stdin=b"int main(void) { return 0; }")
            if built.returncode == 0 and call([probe]).returncode == 0:
                return command
        return None

    def _compiler(self, variant):
        if variant == "plain":
            return reference_command()
        return self._sanitizing(variant) or pytest.skip(f"no installed clang can build with {SANITIZERS[variant]}")

    def _build_runtime(self, variant):
        if variant == "plain":
            return ["-u", ANCHOR, runtime_archive(reference_command())]
        return [
            self._built(f"runtime-{variant}.o", [*self._compiler(variant), *FLAGS, "-O0", "-c", RUNTIME / "unity.c"])
        ]

    def _built(self, name, command):
        """Another process of the test run may have built it, or be doing so."""
        with (self.folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.folder / name).exists():
                succeeds(call([*command, "-o", self.folder / name]))
        return self.folder / name

    def _program(self, name, variant="plain", flags=(), parts=None):
        """`parts` names files of the runtime to compile in, for a test of their internal functions."""
        runtime = [RUNTIME / f"{part}.c" for part in parts] if parts is not None else self._runtime(variant)
        sources = [HERE / f"{name}.c", *runtime]
        command = [*self._compiler(variant), *FLAGS, *flags, *sources, "-pthread", "-lm"]
        return self._built("-".join([name, variant, *flags]), command)

    def run(self, name, scenario, variant="plain", flags=(), parts=None, cwd=None, **settings):
        """Keywords are environment variables. A scenario that hangs fails."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("XCC_")}
        env |= {"TSAN_OPTIONS": "atexit_sleep_ms=0 halt_on_error=1", "XCC_THREADS": "4"}
        # ASan's own handlers have SA_NODEFER, so a thread could seem to be in one, and then start no others.
        env |= {"ASAN_OPTIONS": "handle_segv=0:handle_sigbus=0:handle_sigfpe=0"}
        env |= {"XCC_SETTINGS_DIR": tempfile.mkdtemp(dir=self.folder), **settings}
        command = [self.program(name, variant, flags, parts), scenario]
        return subprocess.run(command, env=env, cwd=cwd, capture_output=True, timeout=60, check=False)


@pytest.fixture(scope="session")
def builder(common_folder):
    (common_folder / "runtime").mkdir(exist_ok=True)
    return Builder(common_folder / "runtime")


@pytest.fixture(params=["plain", *SANITIZERS])
def variant(request):
    return request.param
