"""The runtime's system layers: Windows' under Wine, AArch64's under qemu-user, and macOS's on Linux behind a stand-in.

The scenarios are those of tests/runtime/, where they make sense, and those of systems/.
"""

import functools
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.gpu.cuda import stand_in as cuda
from tests.runtime.conftest import RUNTIME
from tests.support import ROOT, call, reference, succeeds, xcc
from tests.targets import support
from tests.targets.support import ARM, MACS, WINDOWS
from tests.targets.systems import winreg
from xcc.driver import settings_command
from xcc.driver.settings_shelves import find_shelf
from xcc.driver.toolchain import zig_program

HERE, SCENARIOS = Path(__file__).with_name("systems"), ROOT / "tests" / "runtime"
FLAGS = ["-D_GNU_SOURCE=", "-Wall", "-Wextra", "-Werror", f"-I{RUNTIME}", f"-I{SCENARIOS}"]
FORCED = {"XCC_WORKERS": "cpu"}
STORED = "began with stored settings"


def source_of(name):
    return HERE / f"{name}.c" if (HERE / f"{name}.c").exists() else SCENARIOS / f"{name}.c"


def empty_headers(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return f"-I{folder}"


class System:
    """Builds each program once in a test run. `layer` has the runtime inside it, and the others link it."""

    def __init__(self, folder):
        self.folder = folder

    def program(self, name):
        folder = support.once(f"{type(self).__name__}-{name}", lambda folder: self.build(name, folder))
        return folder / "program.exe"

    def run(self, name, scenario, cwd=None, **settings):
        env = {"XCC_THREADS": "4", "XCC_SETTINGS_DIR": "", **self.variables(), **settings}
        return call([*self.emulator(), self.program(name), scenario], env=env, cwd=cwd)

    def learn(self, **settings):
        """Runs a heavy loop, and gives its entry in the report."""
        report = self.folder / "report"
        assert succeeds(self.run("guest", "long_run", XCC_REPORT=str(report), **settings)).stderr == b""
        return json.loads(report.read_bytes())["loops"][0]

    def variables(self):
        return {}


class Cross(System):
    def cross_build(self, source, folder, *flags):
        asking = ["--libs", f"--target={self.target}"]
        runtime = [] if source.stem == "layer" else succeeds(xcc(*asking)).stdout.decode().split()
        command = ["-fno-xcc", *FLAGS, *flags, source, *runtime, "-o", folder / "program.exe", "-lm"]
        succeeds(support.xcc(self.target, *command))

    def emulator(self):
        return support.emulator(self.target)


class Arm(Cross):
    target = ARM

    def build(self, name, folder):
        self.cross_build(source_of(name), folder)


class Windows(Cross):
    """The Registry is a test's own, since the prefix is."""

    target, platform = WINDOWS, "win32"

    def build(self, name, folder):
        flags = [empty_headers(folder, "sys/mman.h sys/resource.h dlfcn.h")]
        flags += [] if name == "layer" else ["-include", HERE / "on_windows.h"]
        flags += ["-shared", "-DLIBRARY"] if name == "library" else []
        self.cross_build(source_of("windows" if name == "library" else name), folder, *flags)

    @functools.cached_property
    def prefix(self):
        prefix = self.folder / "prefix"
        support.make_wine_prefix(prefix)
        return prefix

    def emulator(self):
        *before, wine = super().emulator()
        return [*before, f"WINEPREFIX={self.prefix}", "LC_ALL=C.UTF-8", wine]

    def reg(self, *words):
        return call([*self.emulator(), "reg", *words])

    def lend_store(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "winreg", winreg)
        monkeypatch.setattr(winreg, "reg", self.reg)

    def spoil(self, name):
        succeeds(self.reg("add", r"HKCU\Software\xcc", "/v", name, "/t", "REG_SZ", "/d", "text", "/f"))


class MacOS(System):
    platform = "darwin"

    def __init__(self, folder):
        super().__init__(folder)
        self.defaults = folder / "defaults"
        self.defaults.mkdir()

    @staticmethod
    def _make_stand_in(folder):
        succeeds(reference(*FLAGS, "-std=gnu2x", "-shared", "-fPIC", HERE / "macos.c", "-o", folder / "CoreFoundation"))
        headers = "mach/mach.h mach/machine.h mach/vm_prot.h mach/machine/thread_status.h architecture/byte_order.h"
        empty_headers(folder, f"{headers} sys/sysctl.h sys/stdio.h")
        (folder / "mach-o").symlink_to(Path(zig_program()).parent / "lib/libc/include/any-darwin-any/mach-o")
        flags = ["-fPIC", "-fvisibility=hidden", "-c", RUNTIME / "unity.c", "-o", folder / "runtime.o"]
        succeeds(reference(*MacOS._disguise(folder), *flags))
        (folder / "defaults").write_text(f"#!{sys.executable} -S\n" + (HERE / "defaults.py").read_text())
        (folder / "defaults").chmod(0o755)

    @staticmethod
    def _disguise(folder):
        return [*FLAGS, "-D__APPLE__", "-U__linux__", "-isystem", folder, "-include", HERE / "on_macos.h"]

    @property
    def stand_in(self):
        return support.once("macos", self._make_stand_in)

    def build(self, name, folder):
        flags = self._disguise(self.stand_in) if name == "layer" else [*FLAGS, self.stand_in / "runtime.o"]
        flags += ["-shared", "-fPIC"] if name == "library" else []
        libraries = [self.stand_in / "CoreFoundation", "-pthread", "-lm"]
        succeeds(reference(source_of(name), *flags, *libraries, "-o", folder / "program.exe"))

    def emulator(self):
        return []

    def variables(self):
        return {"STAND_IN_DEFAULTS": str(self.defaults), "DYLD_LIBRARY_PATH": str(self.stand_in)}

    def lend_store(self, monkeypatch):
        monkeypatch.setenv("STAND_IN_DEFAULTS", str(self.defaults))
        monkeypatch.setenv("PATH", str(self.stand_in), prepend=os.pathsep)

    def spoil(self, name):
        (self.defaults / name).write_bytes(b"")


@pytest.fixture
def windows(tmp_path):
    return Windows(tmp_path) if not support.missing(WINDOWS) else pytest.skip(f"needs {support.missing(WINDOWS)}")


@pytest.fixture
def arm(tmp_path):
    return Arm(tmp_path) if not support.missing(ARM) else pytest.skip(f"needs {support.missing(ARM)}")


@pytest.fixture
def macos(tmp_path):
    return MacOS(tmp_path)


@pytest.fixture(params=["windows", "macos"])
def system(request):
    return request.getfixturevalue(request.param)


def all_succeed(system, name, scenarios, **settings):
    for scenario in scenarios.split():
        assert succeeds(system.run(name, scenario, **settings)).stderr == b""


@pytest.mark.parametrize("system", ["windows", "macos", "arm"], indirect=True)
def test_launches(system):
    forced = """all_threads_work stalled_share_is_stolen no_memory_declines errno_is_the_last rounding_goes_in
    flush_to_zero_goes_in flags_come_out traps_decline recursion large_stack several_callers"""
    all_succeed(system, "launches", forced, **FORCED)
    all_succeed(system, "launches", "heavy_first_run_is_shared failing_guard_backs_off")
    all_succeed(system, "launches", "verify_excuses_nan", XCC_CHECK="verify")
    stopped = system.run("launches", "verify_missing_write", XCC_CHECK="verify")
    assert stopped.returncode and b"is 0x0 after the kernels, but 0x9" in stopped.stderr


def test_layer(system):
    all_succeed(system, "layer", "peek_lists_holes no_waking_is_lost waits_end_at_their_deadline")


def test_libraries_share_the_cores(system):
    all_succeed(system, "guest", "libraries_share_the_cores", LIBRARY=str(system.program("library")))


def test_second_run_reads_what_the_first_learned(system):
    assert [STORED in system.learn(XCC_THREADS=threads)["why"] for threads in "443"] == [False, True, False]
    elsewhere = {"XCC_SETTINGS_DIR": str(system.folder / "zoë 日本" / ("long " * 40).strip() / "settings")}
    assert [STORED in system.learn(**elsewhere)["why"] for _ in range(2)] == [False, True]
    assert b"counting.c:12:5" in succeeds(xcc("settings", env=elsewhere)).stdout


def test_settings_command_shows_pins_and_forgets(system, monkeypatch, capsys):
    def settings(*words):
        assert settings_command.run_settings(list(words)) == 0
        return capsys.readouterr().out

    system.lend_store(monkeypatch)
    monkeypatch.delenv("XCC_SETTINGS_DIR", raising=False)
    monkeypatch.setattr(settings_command, "find_shelf", lambda: find_shelf(system.platform))
    assert settings().startswith("nothing has been learned in ")
    system.learn()
    (record,) = find_shelf(system.platform).names()
    system.spoil("notes")
    assert "counting.c:12:5" in settings()
    settings("--pin", "none", "counting.c:12")
    assert system.learn()["parallel_runs"] == 0
    system.spoil(record)
    assert "1 record left out" in settings()
    settings("--pin", "auto", "counting.c:12")
    assert STORED not in system.learn()["why"]
    settings("--forget")
    assert find_shelf(system.platform).names() == ["notes"]


@pytest.mark.parametrize("place", ["", "folder"], ids=["native", "folder"])
def test_store_is_bounded_and_stays_whole_among_writers(system, place):
    settings = {"XCC_SETTINGS_DIR": place and str(system.folder / place)}
    all_succeed(system, "layer", "oldest_are_dropped several_processes_write", **settings)


def test_windows_threads_and_exits(windows):
    scenarios = """last_error_survives library_launches_under_the_loaders_lock exit_with_library_loaded
    callers_come_and_go main_thread_exits helpers_end_with_success exit_during_other_launch"""
    library = {"LIBRARY": str(windows.program("library"))}
    all_succeed(windows, "windows", scenarios, **FORCED, **library)
    all_succeed(windows, "windows", "last_error_survives")
    rounds = (windows.run("windows", "library_comes_and_goes", **FORCED, **library) for _ in range(5))
    assert any(int(succeeds(done).stdout) > 0 for done in rounds)


def test_windows_report_holds_every_library_and_stays_where_it_was_asked_for(windows, tmp_path):
    settings = {**FORCED, "LIBRARY": str(windows.program("library")), "XCC_REPORT": "Ω report.json"}
    for scenario, loops in (("exit_with_library_loaded", 2), ("change_folder_and_exit", 1)):
        all_succeed(windows, "windows", scenario, cwd=tmp_path, **settings)
        assert len(json.loads((tmp_path / "Ω report.json").read_bytes())["loops"]) == loops
    all_succeed(windows, "windows", "change_folder_and_exit", **FORCED, XCC_REPORT="NUL")
    complaint = succeeds(windows.run("launches", "once", XCC_WORKERS="Ω")).stderr.decode()
    assert complaint.startswith("xcc: XCC_WORKERS: 'Ω' is not")


def test_windows_layer(windows):
    scenarios = "wire_carries_both_ways imports_are_diverted only_the_users_own_folders_are_trusted cards_are_noticed"
    all_succeed(windows, "layer", scenarios, XCD_SOCKET=r"\\.\pipe\xcc-test")


def test_cuda_serves_as_nvcuda_dll(windows, tmp_path):
    flags = ["-w", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-include", HERE / "as_nvcuda.h"]
    flags += [*cuda.header_flags(), empty_headers(tmp_path, "sys/mman.h dlfcn.h")]
    succeeds(support.xcc(WINDOWS, "-fno-xcc", *flags, *cuda.SOURCES, "-o", tmp_path / "nvcuda.dll"))
    program = support.build(WINDOWS, HERE / "drivers.c", tmp_path / "drivers", "-fxcc-workers=cpu,cuda")
    plain = support.run(WINDOWS, program, env={"XCC_WORKERS": "none"})
    for planted, reported in (("", []), ("lost:3", ["lost"])):
        ran = support.run(WINDOWS, program, env={"XCC_WORKERS": "cuda", "CUDA_STAND_IN_FAULT": planted})
        assert (ran.result, ran.stderr) == (plain.result, b"")
        assert sorted({name for loop in ran.loops for name in loop["faults"].get("cuda:0", ())}) == reported
        assert [list(loop["tiles"]) for loop in ran.loops if loop["function"] == "shade"] == [["cuda:0"]]


def test_macos_forks_and_signals(macos):
    scenarios = """fork_between_launches fork_during_other_launch handler_interrupts_launch handler_starts_no_thread
    helpers_block_signals main_thread_exits exit_during_other_launch"""
    all_succeed(macos, "process", scenarios, **FORCED)
    all_succeed(macos, "layer", "only_plain_code_uses_the_defaults child_starts_no_driver stack_follows_the_link")


@pytest.mark.skipif(not shutil.which("llvm-nm-22"), reason="llvm-nm-22 is not installed")
def test_runtime_avoids_calls_that_only_fail_on_the_real_systems(macos, windows):
    """Programs define `time` and Mach's names for themselves. A `longjmp` on macOS sets every thread's signal mask, and
    `atexit` on Windows waits for a running `exit`."""

    def imports(path):
        return set(
            succeeds(call(["llvm-nm-22", "--undefined-only", "--just-symbol-name", path])).stdout.decode().split()
        )

    on_macos = imports(macos.stand_in / "runtime.o")
    assert "_longjmp" in on_macos
    assert not [name for name in on_macos if re.fullmatch(r"time|longjmp|(semaphore|vm)_\w+", name)]
    (archive,) = (
        word for word in succeeds(xcc("--libs", f"--target={WINDOWS}")).stdout.decode().split() if word.endswith(".a")
    )
    assert imports(archive) & {"atexit", "calloc"} == {"calloc"}


def test_privileged_program_on_macos_reads_no_variable_and_keeps_nothing(macos):
    all_succeed(macos, "guest", "long_run", STAND_IN_SETUID="1", XCC_REPORT="1")
    assert list(macos.defaults.iterdir()) == []


@pytest.mark.skipif(not shutil.which("llvm-objdump-22"), reason="llvm-objdump-22 is not installed")
def test_imports_of_a_mach_o_library_are_diverted(macos, tmp_path):
    source = b"void abort(void), write(void), writev(void); void *f(void) { write(); writev(); return abort; }"
    library = tmp_path / "library.dylib"
    succeeds(support.xcc(MACS[0], "-w", "-shared", "-xc", "-", "-o", library, stdin=source))
    listing = succeeds(call(["llvm-objdump-22", "--macho", "--bind", "--lazy-bind", library])).stdout.decode()
    bound = {(int(at, 16), name) for at, name in re.findall(r" (0x\w+) .* (_abort|_write)$", listing, re.M)}
    lines = succeeds(macos.run("layer", "imports_are_diverted", LIBRARY=str(library))).stdout.decode().splitlines()
    assert {(int(at, 16), name) for at, name in map(str.split, lines)} == bound and len(bound) == 2


@pytest.mark.parametrize("name", ["libvulkan.1.dylib", "libMoltenVK.dylib"])
def test_vulkan_is_found_under_the_names_of_macos(macos, tmp_path, name):
    """Lavapipe conforms in full, so this takes the way round the extension for devices that do not."""
    loader = Path("/usr/lib/x86_64-linux-gnu/libvulkan.so.1")
    if not loader.exists() or not list(Path("/usr/share/vulkan/icd.d").glob("lvp*")):
        pytest.skip("lavapipe is not installed")
    (tmp_path / name).symlink_to(loader)
    listing = succeeds(macos.run("layer", "list_workers", DYLD_LIBRARY_PATH=str(tmp_path))).stdout.decode()
    assert re.search(r"^vulkan:\d+  llvmpipe.*\n.*software.*\n +exact: ", listing, re.M), listing
