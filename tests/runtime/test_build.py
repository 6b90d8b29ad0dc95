"""The archive and its cache."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import BUNDLED, call, reference_command, succeeds
from xcc.runtime.build import ANCHOR, RuntimeBuildError, abi_header, runtime_archive

ENTRY_POINTS = (
    "xcc_launch",
    "xcc_ran",
    "xcc_stay_begin",
    "xcc_stay_end",
    "xcc_time_begin",
    "xcc_time_end",
    "xcc_list_workers",
    "xcc_workers_used",
)

needs_nm = pytest.mark.skipif(not shutil.which("nm"), reason="nm is not installed")


def quick_compiler(output):
    """Stands in for clang where only the cache matters."""
    return [sys.executable, "-c", f"print({output!r})"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / "cache" / "xcc"


def test_builds_at_once_agree_and_are_then_reused(cache):
    with ThreadPoolExecutor(4) as pool:
        (archive,) = set(pool.map(runtime_archive, [quick_compiler("one")] * 4))
    assert list(cache.iterdir()) == [Path(archive)]
    inode = Path(archive).stat().st_ino
    assert Path(runtime_archive(quick_compiler("one"))).stat().st_ino == inode
    assert runtime_archive(quick_compiler("two")) != archive


def test_builds_at_once_compile_once(cache, tmp_path):
    cache.mkdir(parents=True)
    log = tmp_path / "log"
    compiler = [sys.executable, "-c", f"import time; open({str(log)!r}, 'a').write('x'); time.sleep(0.2); print(1)"]
    with ThreadPoolExecutor(4) as pool:
        (archive,) = set(pool.map(runtime_archive, [compiler] * 4))
    assert (log.read_text(), list(cache.iterdir())) == ("x", [Path(archive)])


def test_failed_build_says_why_and_leaves_nothing(cache, tmp_path):
    with pytest.raises(RuntimeBuildError, match="no headers"):
        runtime_archive([sys.executable, "-c", "raise SystemExit('no headers')"])
    with pytest.raises(RuntimeBuildError, match="cannot run"):
        runtime_archive([str(tmp_path / "absent")])
    assert list(tmp_path.iterdir()) == []


def test_unusable_cache_falls_back_to_a_private_folder(cache, tmp_path):
    cache.parent.write_text("a file")
    archive = Path(runtime_archive(quick_compiler("one")))
    assert archive.parent.parent == tmp_path and archive.parent.stat().st_mode & 0o777 == 0o700
    archive.parent.chmod(0o777)
    with pytest.raises(RuntimeBuildError, match="not private"):
        runtime_archive(quick_compiler("one"))


@pytest.mark.parametrize("env", [{}, BUNDLED], ids=["default", "bundled"])
def test_anchor_pulls_in_the_runtime_without_libm(tmp_path, env):
    compiler = reference_command(env=env)
    source = abi_header() + "int main(void) { return 0; }"
    link = [*compiler, "-u", ANCHOR, runtime_archive(compiler), "-xc", "-", "-pthread", "-o", tmp_path / "program"]
    succeeds(call(link, stdin=source.encode()))
    assert succeeds(call([tmp_path / "program"], env={"XCC_REPORT": "1"})).stderr == b"xcc: no loop was launched\n"


@needs_nm
def test_only_the_entry_points_are_global():
    symbols = succeeds(call(["nm", "-gj", "--defined-only", runtime_archive(reference_command())])).stdout.split()
    assert {name.decode() for name in symbols if not name.endswith(b":")} == {ANCHOR, *ENTRY_POINTS}


@needs_nm
def test_library_exports_nothing_of_the_runtime(builder):
    library = builder.program("library", flags=("-shared", "-fPIC", "-Wl,-z,defs"))
    assert succeeds(call(["nm", "-Dj", "--defined-only", library])).stdout.split() == [
        b"count_in_library",
        b"count_in_library_with",
    ]
