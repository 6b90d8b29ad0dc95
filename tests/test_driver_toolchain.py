"""Which compiler xcc runs, and how little it does on the way there."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.driving import runs_in_parallel
from tests.support import BUNDLED, XCC, audit_file, call, reference, succeeds, xcc
from xcc.driver.arguments import expand
from xcc.driver.toolchain import find_toolchain

pytestmark = pytest.mark.usefixtures("project")


def script(name, body):
    path = Path("bin", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def stand_in(name, version):
    script(name, f'echo "$*" >> {name}.log; echo "{name}: clang version {version}.0.1"')


def imported_by(*arguments):
    log = succeeds(call([sys.executable, "-X", "importtime", *arguments])).stderr.decode()
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def chosen(**env):
    done = succeeds(xcc("--version", env={"PATH": str(Path("bin").absolute()), "XCC_CLANG": "", **env}))
    return "bundled" if b"ziglang" in done.stdout else done.stdout.decode().partition(":")[0]


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [
        ({"clang-9": 9, "clang-18": 18, "clang-21": 21, "clang": 19}, "clang-21"),
        ({"clang-18": 18, "clang": 19}, "clang"),
        ({"clang-16": 16, "clang": 14, "clang-tidy": 22}, "bundled"),
    ],
)
def test_newest_usable_clang_is_chosen(installed, wanted):
    for name, version in installed.items():
        stand_in(name, version)
    assert chosen() == wanted


def test_named_clang_wins():
    stand_in("clang-21", 21)
    stand_in("mine", 18)
    assert chosen(XCC_CLANG="mine") == "mine"
    assert chosen(XCC_CLANG="bundled") == "bundled"


@pytest.mark.parametrize(("name", "cause"), [("absent", "not a program"), ("true", "not clang 17 or later")])
def test_bad_named_clang(name, cause):
    done = xcc("-c", "scale.c", env={"XCC_CLANG": name})
    assert (done.returncode, done.stderr.decode()) == (1, f"xcc: error: XCC_CLANG names '{name}', which is {cause}\n")


def test_xcc_posing_as_clang_is_passed_over():
    script("clang", f'exec {shlex.join(XCC)} "$@"')
    script("xcc", "echo clang version 99")
    Path("bin/clang-99").symlink_to("xcc")
    stand_in("clang-18", 18)
    assert chosen() == "clang-18"


def test_version_is_asked_once_until_clang_changes():
    stand_in("clang", 18)
    for _ in range(2):
        succeeds(xcc("-E", env={"XCC_CLANG": "bin/clang"}))
    assert Path("clang.log").read_text().split() == ["--version", "-E", "-E"]
    stand_in("clang", 9)
    assert xcc("-E", env={"XCC_CLANG": "bin/clang"}).returncode == 1


@pytest.mark.parametrize(
    "command", ["--version", "-O2 -E scale.c", "-c scale.c", "-O2 main.o scale.o", "-O2 conftest.c"]
)
def test_probes_and_links_import_nothing_heavy(command):
    succeeds(xcc("-O2", "-c", "main.c", "scale.c"))
    succeeds(xcc("--libs"))
    Path("conftest.c").write_text("#include <stdio.h>\nint main(void) { return 0; }\n")
    imported = imported_by(*XCC[1:], *command.split()) - imported_by("-c", "import runpy")
    assert "xcc.driver.main" in imported
    assert not imported & {"islpy", "subprocess", "dataclasses", "pathlib", "re", "xcc.ir"}


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a system compiler")
def test_bundled_clang_leaves_coverage_to_the_systems_cc():
    succeeds(xcc("-O2", "--coverage", "main.c", "scale.c", env=BUNDLED))
    assert not runs_in_parallel()
    assert list(Path().glob("*.gcda"))
    (loop,) = audit_file("scale.c", "--coverage", env=BUNDLED)
    assert loop["reason"]["code"] == "unsupported-build"
    assert "the system's cc" in loop["reason"]["text"]


def test_response_file_that_includes_itself_is_left_to_clang():
    Path("loop").write_text("-c @loop")
    assert expand("@loop") == ["-c", "@loop"]
    assert b"recursive expansion" in xcc("@loop").stderr


def test_devices_lists_the_cpu():
    assert succeeds(call(["taskset", "-c", str(min(os.sched_getaffinity(0))), *XCC, "devices"])).stdout.startswith(
        b"cpu  1 thread,"
    )


@pytest.mark.parametrize("flag", ["-flto", "-fopenmp", "-fsanitize=undefined", "--coverage"])
def test_program_that_needs_a_library_of_clangs_works(flag):
    if reference("-O2", flag, "main.c", "scale.c", "-o", "theirs").returncode:
        pytest.skip(f"clang is installed without what {flag} needs")
    succeeds(xcc("-O2", flag, "main.c", "scale.c"))
    assert runs_in_parallel() == (flag == "-fopenmp" and not find_toolchain().bundled)
