"""Every program of programs/ must print what clang's build does, on each device.

A loop marked `expect: device` must run there and nowhere else. Of one marked `expect: redone`,
the device must give some tile up to the CPU.
"""

import re

import pytest

from tests.gpu.cuda.assembly import check_ptx
from tests.gpu.support import PROGRAMS, every_device, on_worker, tiles_by_line
from tests.support import build_reference, build_xcc, marked, run


@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAMS.glob("*.c")))
def test_program(name, tmp_path, common_folder):
    source = PROGRAMS / f"{name}.c"
    own = re.search(r"/\* flags: (.*?) \*/", source.read_text())
    flags = ["-O1", *(own[1].split() if own else [])]  # -O1 spares the time of the SIMD kernels
    wanted = run(build_reference(source, tmp_path / "plain", flags))
    assert wanted.status == 0
    program = build_xcc(source, tmp_path / "program", [*flags, f"-fxcc-emit={tmp_path}"])
    check_ptx(source, tmp_path, exact={"-fxcc-math=fast", "-ffast-math"}.isdisjoint(flags))
    on_device, redone = ({line for _, line in marked(source, mark)} for mark in ("device", "redone"))
    assert on_device | redone

    settings = {"XCC_SETTINGS_DIR": str(common_folder / "self-tests")}  # so that each device takes its self-test once
    for worker, manifest in every_device():
        checks = ("none", "shuffle") if worker == "cuda" else ("none",)
        for check in checks:
            where = f"on {worker} {manifest or ''} with XCC_CHECK={check}"
            ran = run(program, env={**on_worker(worker, manifest), "XCC_CHECK": check, **settings})
            assert (ran.result, ran.stderr) == (wanted.result, b""), where
            device, cpu = tiles_by_line(ran, worker), tiles_by_line(ran, "cpu")
            assert {line for line in on_device if not device.get(line) or cpu[line]} == set(), where
            assert {line for line in redone if not cpu.get(line)} == set(), where
