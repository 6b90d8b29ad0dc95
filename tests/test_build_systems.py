"""Each build system takes xcc for the clang that it runs, and what it builds runs in parallel."""

import array
import importlib.util
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.driving import LOOP_LINE, runs_in_parallel
from tests.support import ROOT, SHUFFLED, XCC, call, reference_command, run, succeeds

pytestmark = pytest.mark.usefixtures("project")


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def compiler(name, command):
    """An environment whose CC is one program, as users have it."""
    path = Path("bin", name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
    return {"CC": str(path)}


def set_up(system):
    shutil.copytree(ROOT / "tests" / "builds" / system, ".", dirs_exist_ok=True)
    return compiler("xcc", XCC), compiler("reference", reference_command())


def sh(command, env, cwd=None):
    return succeeds(call(command.split(), env=env, cwd=cwd))


@needs("make")
def test_make_rebuilds_what_a_header_changes():
    ours, _ = set_up("make")
    assert sh("make -j2", ours).stderr == b""
    assert runs_in_parallel("./program")
    sh("make --question", ours)
    assert sh("make --dry-run --assume-new=scale.h", ours).stdout.count(b" -c ") == 2


@needs("make", "ccache")
def test_ccache_keeps_objects_with_and_without_kernels_apart():
    ours, _ = set_up("make")
    env = {"CC": f"ccache {ours['CC']}", "CCACHE_DIR": str(Path("cache").absolute())}
    env["CCACHE_TEMPDIR"] = env["CCACHE_DIR"]
    for flags, is_parallel in [("", True), ("-fno-xcc", False), ("", True)]:
        sh(f"make --always-make CPPFLAGS={flags}", env)
        assert runs_in_parallel("./program") == is_parallel
    counts = dict(line.split() for line in sh("ccache --print-stats", env).stdout.decode().splitlines())
    assert int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"]) == 2


@needs("make", "autoreconf", "automake", "libtoolize")
def test_autotools():
    ours, theirs = set_up("autotools")
    sh("autoreconf --install", ours)
    answers = []
    for folder, env in [("ours", ours), ("theirs", theirs)]:
        Path(folder).mkdir()
        said = sh("../configure", env, cwd=folder).stdout.replace(env["CC"].encode(), b"CC")
        answers.append((said, Path(folder, "config.h").read_text()))
    assert answers[0] == answers[1]
    sh("make -j2 -C ours", ours)
    assert runs_in_parallel("ours/program")


@needs("make", "cmake")
def test_cmake():
    ours, theirs = set_up("cmake")
    for folder, env in [("ours", ours), ("theirs", theirs)]:
        sh(f"cmake -B {folder} -DCMAKE_BUILD_TYPE=RelWithDebInfo", env)
    assert Path("ours/found.txt").read_text() == Path("theirs/found.txt").read_text()
    sh("cmake --build ours", ours)
    assert runs_in_parallel("ours/program")


@needs("meson", "ninja")
def test_meson():
    ours, theirs = set_up("meson")
    for folder, env in [("ours", ours), ("theirs", theirs)]:
        sh(f"meson setup {folder} --buildtype=release", env)
    assert Path("ours/found.h").read_text() == Path("theirs/found.h").read_text()
    sh("ninja -C ours", ours)
    assert runs_in_parallel("ours/program")


@pytest.mark.skipif(
    not (importlib.util.find_spec("setuptools") and Path(sysconfig.get_path("include"), "Python.h").exists()),
    reason="needs setuptools and Python's headers",
)
def test_setuptools_extension():
    ours, _ = set_up("setuptools")
    succeeds(call([sys.executable, "setup.py", "build_ext", "--inplace"], env=ours))
    script = "import array, scaling, sys; a = array.array('f', [0, 3, 6] * 9999); scaling.scale(a, a[:])"
    done = run(sys.executable, "-c", f"{script}; sys.stdout.buffer.write(a)", env=SHUFFLED)
    assert done.result == (0, array.array("f", [1, 4, 13] * 9999).tobytes())
    assert done.parallel_lines == {LOOP_LINE}
