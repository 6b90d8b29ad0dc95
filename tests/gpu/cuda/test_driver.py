"""runtime/cuda.c, through whole programs: each fault ends in the right answer, and shows in the run report."""

import json
import re
from collections import Counter

import pytest

from tests.gpu.cuda.stand_in import HERE, header_flags, link_flags, stand_in
from tests.support import ROOT, build_reference, build_xcc, reference, run, succeeds, xcc

SOURCE = HERE / "relax.c"
FLAGS = ["-O1", "-fxcc-workers=cpu,cuda"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relax")
    build_reference(SOURCE, folder / "plain", [*FLAGS, *header_flags()])
    build_xcc(SOURCE, folder / "program", [*FLAGS, *header_flags()])
    return folder


def outcome(folder, *arguments, workers="cuda", program="program", env):
    """The tiles of each worker, and the (worker, fault) pairs, of a run that must give the right answer."""
    ran = run(folder / program, *arguments, env={**env, "XCC_WORKERS": workers})
    assert ran.result == run(folder / "plain", *arguments).result
    assert b"stand-in" not in ran.stderr
    tiles = sum((Counter(loop["tiles"]) for loop in ran.loops), Counter())
    faults = {(worker, name) for loop in ran.loops for worker, names in loop["faults"].items() for name in names}
    return tiles, faults


def test_without_a_fault_the_device_does_it_all(folder):
    tiles, faults = outcome(folder, env=stand_in())
    assert (set(tiles), faults) == ({"cuda:0"}, set())


@pytest.mark.parametrize(
    ("planted", "reported", "has_worked"),
    [
        ("old-driver", "old-driver", False),
        ("old-compiler", "old-driver", False),
        ("rejected", "rejected", False),
        ("no-memory", "no-memory", False),
        ("no-pinned-memory", "no-memory", False),
        ("no-resources:4", "rejected", True),
        ("lost:1", "lost", False),
        ("lost:4", "lost", True),
        ("watchdog:4", "watchdog", True),
    ],
)
@pytest.mark.parametrize("speed", [0, 100])  # work is late, or in the background
def test_fault(folder, planted, reported, has_worked, speed):
    tiles, faults = outcome(folder, env=stand_in(fault=planted, speed=speed))
    assert {name for _, name in faults} == {reported}
    assert has_worked or not tiles["cuda:0"]


def test_no_device(folder):
    tiles, _ = outcome(folder, env=stand_in(fault="no-device"))
    assert not tiles["cuda:0"]


def test_library_that_is_no_driver(folder, tmp_path):
    (tmp_path / "empty.c").write_text("int cuInit;")
    succeeds(reference("-shared", tmp_path / "empty.c", "-o", tmp_path / "libcuda.so.1"))
    _, faults = outcome(folder, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert {name for _, name in faults} == {"old-driver"}


def test_one_of_two_devices_is_lost(folder):
    tiles, faults = outcome(folder, env=stand_in(devices=2, fault="lost:1@0"))
    assert faults == {("cuda:0", "lost")}
    assert tiles["cuda:1"]


def test_array_larger_than_the_memory(folder):
    tiles, faults = outcome(folder, env=stand_in(memory=0.125))
    assert (set(tiles), faults) == ({"cuda:0"}, set())


def test_child_of_fork_leaves_the_driver_alone(folder):
    tiles, faults = outcome(folder, "fork", env=stand_in())
    assert tiles["cuda:0"]
    assert {name for _, name in faults} <= {"forked"}


def test_programs_own_context_stays_current(folder, tmp_path):
    succeeds(xcc(*FLAGS, "-DWITH_CUDA", SOURCE, "-o", folder / "with_cuda", *link_flags()))
    log = tmp_path / "log.json"
    outcome(folder, workers="cuda:0", program="with_cuda", env=stand_in(devices=2, log=log))
    assert [device["launches"] > 0 for device in json.loads(log.read_text())] == [True, False]


def test_constants_are_those_of_the_header(tmp_path):
    """The stand-in is built on that header, so the other tests check the entry points."""
    theirs = {
        "ATTRIBUTE_PCI_NUMBERS": "CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID",
        "STREAM_NON_BLOCKING": "CU_STREAM_NON_BLOCKING",
        "EVENT_BLOCKING_SYNC": "CU_EVENT_BLOCKING_SYNC",
        "REQUIRES_NEWER_DRIVER": "CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER",
    }
    ours = dict(re.findall(r"CUDA_(\w+) = (\d+),", (ROOT / "runtime" / "cuda.c").read_text()))
    del ours["LEAST_VERSION"]
    assert len(ours) > len(theirs)
    checks = [f'_Static_assert({theirs.get(it, f"CUDA_ERROR_{it}")} == {value}, "");' for it, value in ours.items()]
    (tmp_path / "check.c").write_text("\n".join(["#include <cuda.h>", *checks]))
    succeeds(reference("-fsyntax-only", *header_flags(), tmp_path / "check.c"))
