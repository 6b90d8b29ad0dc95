"""The XCC_ variables and the run report."""

import json
import platform
from pathlib import Path

import pytest

from tests.support import succeeds

FORCED = {"XCC_WORKERS": "cpu"}


@pytest.fixture
def report(builder, tmp_path):
    """Runs a scenario, and returns its report's loops and the lines on stderr."""

    def run(scenario, name="launches", **settings):
        done = succeeds(builder.run(name, scenario, cwd=tmp_path, XCC_REPORT="report.json", **settings))
        assert [path.name for path in tmp_path.iterdir()] == ["report.json"]
        contents = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
        assert contents["version"] == 1
        return contents["loops"], done.stderr.decode().splitlines()

    return run


def test_report_names_the_loop_whatever_its_bytes(report):
    (loop,), _ = report("once", **FORCED)
    assert loop["file"] == 'a "b"\\\né' + "\ufffd" * 4 + ".c"
    assert (loop["line"], loop["column"], loop["function"]) == (12, 5, "count")
    assert (loop["parallel_runs"], loop["guard_failures"]) == (1, 0)
    assert loop["tiles"]["cpu"] == sum(kernel["tiles"] for kernel in loop["kernels"])


def test_report_counts_guard_failures(report):
    (loop,), _ = report("scatter", **FORCED)
    assert (loop["parallel_runs"], loop["guard_failures"], loop["declined_runs"]) == (1, 1, 1)


@pytest.mark.parametrize("threads", ["1", "4"])
@pytest.mark.parametrize("mode", [FORCED, {"XCC_CHECK": "shuffle"}], ids=["forced", "shuffle"])
def test_two_iterations_make_two_tiles(report, mode, threads):
    (loop,), _ = report("two_iterations", XCC_THREADS=threads, **mode)
    assert loop["tiles"] == {"cpu": 2}


def test_shuffle_uses_every_usable_kernel(report):
    wide = platform.machine() == "x86_64" and {"avx2", "fma", "bmi2"} <= set(Path("/proc/cpuinfo").read_text().split())
    (loop,), _ = report("once", XCC_CHECK="shuffle")
    assert [kernel["name"] for kernel in loop["kernels"]] == ["plain", "lanes", "wide"][: 2 + wide]
    assert loop["tiles"]["cpu"] > 50
    (loop,), _ = report("once", XCC_CHECK="shuffle", XCC_ISA="base")
    assert [kernel["name"] for kernel in loop["kernels"]] == ["plain", "lanes"]


def test_verify_is_counted(report):
    (loop,), _ = report("every_size", XCC_CHECK="verify")
    assert loop["verified_runs"] == loop["parallel_runs"] == 400


@pytest.mark.parametrize(
    ("workers", "forced", "complaints"),
    [
        ("none", False, []),
        ("cpu", True, []),
        ("cuda", False, ["'cuda' finds no device"]),
        ("vulkan:1,cpu,vulkan:1", True, ["'vulkan:1' finds no device"]),
        ("cpu,abacus", True, ["'abacus' is not a worker"]),
    ],
)
def test_workers(report, workers, forced, complaints):
    loops, lines = report("once", XCC_WORKERS=workers, XCC_CHECK="shuffle")
    assert sum(loop["parallel_runs"] for loop in loops) == forced
    assert lines == [f"xcc: XCC_WORKERS: {complaint}" for complaint in complaints]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("XCC_THREADS", value) for value in ["0", "-1", "2x", "257", "9" * 400]),
        ("XCC_WORKERS", "fast,\nest"),
        ("XCC_WORKERS", "cuda:x"),
        ("XCC_CHECK", "shufle"),
        ("XCC_ISA", "sse9"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_value_gets_one_line_and_the_default(report, name, value):
    (loop,), (line,) = report("failing_guard_backs_off", **{name: value})
    assert line.startswith(f"xcc: {name}: '") and len(line) < 200
    assert loop["parallel_runs"] == 1


def test_summary(builder):
    (line,) = succeeds(builder.run("launches", "once", XCC_REPORT="1", **FORCED)).stderr.splitlines()
    assert b".c:12:5: parallel runs 1 " in line


def test_unwritable_report_is_only_a_message(builder, tmp_path):
    done = succeeds(builder.run("launches", "once", XCC_REPORT=str(tmp_path / "absent" / "report.json")))
    assert done.stderr == f"xcc: XCC_REPORT: cannot write '{tmp_path}/absent/report.json'\n".encode()


def test_report_goes_through_a_link(builder, tmp_path):
    (tmp_path / "link").symlink_to("target")
    succeeds(builder.run("launches", "once", XCC_REPORT=str(tmp_path / "link")))
    assert (tmp_path / "link").is_symlink() and len(json.loads((tmp_path / "target").read_bytes())["loops"]) == 1


def test_report_covers_constructors_atexit_and_destructors(report):
    (loop,), _ = report("change_folder_and_exit", "process", OUTSIDE_MAIN="1", **FORCED)
    assert loop["threaded_runs"] == 3


def test_forked_child_leaves_the_report_alone(report):
    (loop,), _ = report("child_outlives_parent", "process", **FORCED)
    assert loop["parallel_runs"] == 1


def test_copies_of_the_runtime_share_a_report_but_processes_do_not(builder, report):
    library = builder.program("library", flags=("-shared", "-fPIC", "-Wl,-z,defs"))
    for _ in range(2):
        loops, _ = report("libraries_come_and_go", "process", LIBRARY=str(library), **FORCED)
        assert [loop["file"] for loop in loops] == ["library.c"] * 3 + ["counting.c"]
