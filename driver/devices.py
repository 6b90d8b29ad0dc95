"""`xcc devices`: the workers that a program would find on this machine."""

import math
import os
from pathlib import Path

from xcc.audit.text import counted
from xcc.driver.errors import UsageError


def list_devices(argv: list[str]) -> int:
    if argv:
        raise UsageError(f"'xcc devices' takes no arguments, but was given '{argv[0]}'")
    print(f"cpu  {counted(_cpu_threads(), 'thread')}, {_cpu_kernels()} kernels")
    return 0


def _cpu_threads() -> int:
    """The runtime's default: the affinity mask, cut down to the cgroup's quota."""
    threads = len(os.sched_getaffinity(0))
    root = Path("/sys/fs/cgroup")
    groups = [line[3:] for line in _read(Path("/proc/self/cgroup")).splitlines() if line.startswith("0::")]
    folders = [root / part.relative_to("/") for group in map(Path, groups) for part in (group, *group.parents)]
    limits = [_read(folder / "cpu.max").split() for folder in folders]
    limits.append([_read(root / "cpu" / name).strip() for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")])
    for limit in limits:
        if limit and all(number.isdecimal() for number in limit):
            threads = min(threads, math.ceil(int(limit[0]) / int(limit[1])))
    return threads


def _cpu_kernels() -> str:
    if os.uname().machine != "x86_64":
        return "baseline"
    features = set(_read(Path("/proc/cpuinfo")).split())
    if not {"avx2", "fma", "bmi1", "bmi2"} <= features:
        return "SSE2"
    return "AVX-512" if {"avx512f", "avx512vl", "avx512bw", "avx512dq"} <= features else "AVX2"


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
