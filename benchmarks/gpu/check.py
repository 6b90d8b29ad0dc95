"""Runs xcc's test programs on every GPU worker of this machine, against clang's builds of them.

It runs in the bundle that `make gpu-check` builds, and needs only Python and a card's driver. A run
is a fault if its output differs, if a device fails, or if a loop marked for a device runs elsewhere.
"""

import argparse
import ctypes
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
APIS = ("cuda", "vulkan", "webgpu")
PROBE = "programs/ahead"
LONGEST_RUN_SECONDS = 60
CANNOT_START = 127  # a program's status when the machine lacks one of its libraries
ORDINARY_FAULTS = {"gave-up", "unsuited", "forked"}  # which say nothing against the device
RUNS_AT_EXIT = "cases/hazard_before_and_after_main"  # when the devices are closed, and so count as lost
NEVER_FORCED = "workloads/tiny_loops"  # millions of launches

# Where containers mount the driver, out of the Vulkan loader's sight.
MOUNTED_MANIFEST = Path("/usr/local/nvidia/share/vulkan/icd.d/nvidia_icd.json")


@dataclass(frozen=True)
class Run:
    result: tuple[int, bytes]
    errors: str
    loops: Sequence[Any]
    seconds: float

    def tiles(self, line: int | None = None) -> Counter[str]:
        """By kind of worker."""
        found: Counter[str] = Counter()
        for loop in self.loops:
            for worker, count in loop["tiles"].items() if line in (None, loop["line"]) else ():
                found[worker.partition(":")[0]] += count
        return found


class Checker:
    def __init__(self, seconds: float, scale: str, settings: str) -> None:
        self._deadline, self._scale = time.monotonic() + seconds, scale
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("XCC_")}
        self._environment |= {"XCC_SETTINGS_DIR": settings, **library_environment()}
        self.wanted = functools.cache(lambda name: self.run(f"{name}.plain", {}))

    def run(self, name: str, own: Mapping[str, str]) -> Run | None:
        """None if time is up."""
        start = time.monotonic()
        allowed = min(self._deadline - start, LONGEST_RUN_SECONDS)
        if allowed <= 0:
            return None
        command = [str(HERE / name), *[self._scale] * name.startswith("workloads/")]
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            environment = {**self._environment, **own, "XCC_REPORT": str(report)}
            try:
                done = subprocess.run(
                    command, env=environment, cwd=scratch, input=b"", capture_output=True, timeout=allowed, check=False
                )
            except subprocess.TimeoutExpired:
                return Run((-1, b""), f"no end in {allowed} s", (), allowed) if allowed == LONGEST_RUN_SECONDS else None
            loops = json.loads(report.read_bytes())["loops"] if report.exists() else []
        return Run(
            (done.returncode, done.stdout), done.stderr.decode(errors="replace"), loops, time.monotonic() - start
        )

    def check(self, name: str, marks: Mapping[str, list[int]], workers: str, mode: str) -> tuple[str, str]:
        """The outcome, and a remark."""
        wanted = self.wanted(name)
        ran = wanted and self.run(name, {"XCC_WORKERS": workers, "XCC_CHECK": mode})
        if not wanted or not ran:
            return "not run", ""
        if wanted.result[0] == CANNOT_START:
            return "not run", wanted.errors.strip()
        if ran.result != wanted.result:
            return "FAULT", f"{ran.result!r:.100} for {wanted.result!r:.100} {ran.errors[-300:]}"
        faults = {fault for loop in ran.loops for named in loop["faults"].values() for fault in named}
        if faults := faults - ORDINARY_FAULTS - ({"lost"} if name == RUNS_AT_EXIT else set()):
            return "FAULT", f"the right answer, but the device reports {', '.join(sorted(faults))}"
        # Only CUDA must take them all: the others may lack a type, or exact arithmetic.
        elsewhere = [line for line in marks["device"] if set(ran.tiles(line)) != {workers}]
        if workers == "cuda" and elsewhere:
            return "FAULT", f"the loops of lines {elsewhere} did not stay on the device"
        tiles = ran.tiles()
        remark = f"{ran.seconds:.2f} s for clang's {wanted.seconds:.2f}, tiles {dict(tiles)}"
        outcome = "right, on a device" if set(tiles) - {"cpu"} else "right, without one"
        return outcome, remark * (name.startswith("workloads/") and mode == "none")


def library_environment() -> dict[str, str]:
    """The bundle's own Vulkan loader serves where the machine has none."""
    environment = {"XCC_WEBGPU_LIBRARY": str(HERE / "libwgpu_native.so")}
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        folders = (os.environ.get("LD_LIBRARY_PATH"), str(HERE / "loaders"))
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    if MOUNTED_MANIFEST.exists() and not {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"} & os.environ.keys():
        environment["VK_ICD_FILENAMES"] = str(MOUNTED_MANIFEST)
    return environment


def is_in_round(name: str, workers: str, mode: str) -> bool:
    if not name.startswith("workloads/"):
        return workers != "auto"
    return mode == "none" and (workers == "auto" or name != NEVER_FORCED)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", nargs="+", choices=APIS, default=APIS)
    parser.add_argument("--seconds", type=float, default=280, help="what has not run by then is counted")
    parser.add_argument("--scale", default="1", help="the workloads' argument")
    options = parser.parse_args()
    programs: dict[str, dict[str, list[int]]] = json.loads((HERE / "programs.json").read_text())["programs"]

    with tempfile.TemporaryDirectory() as settings:
        checker = Checker(options.seconds, options.scale, settings)
        listed = checker.run("devices", {})
        print(listed.result[1].decode() if listed else "", end="")
        found = [
            api for api in options.workers if (ran := checker.run(PROBE, {"XCC_WORKERS": api})) and ran.tiles()[api]
        ]
        if not found:
            sys.exit(f"no device ran a kernel through {' or '.join(options.workers)}")
        # The most telling come first, in case time runs out.
        rounds = [(api, "none") for api in found] + [
            (found[0], "shuffle"),
            (f"cpu,{found[0]}", "none"),
            ("auto", "none"),
        ]
        rounds += [(api, "shuffle") for api in found[1:]]
        totals: Counter[str] = Counter()
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
            for workers, mode in rounds:
                names = [name for name in programs if is_in_round(name, workers, mode)]
                checks = [pool.submit(checker.check, name, programs[name], workers, mode) for name in names]
                outcomes: Counter[str] = Counter()
                for name, check in zip(names, checks, strict=True):
                    outcome, remark = check.result()
                    outcomes[outcome] += 1
                    if remark:
                        print(f"    {outcome}: {name}: {remark}", flush=True)
                summary = "; ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
                print(f"XCC_WORKERS={workers} XCC_CHECK={mode}: {summary}", flush=True)
                totals += outcomes
    print(f"{totals['FAULT']} faults in {totals.total() - totals['not run']} runs; {totals['not run']} not run")
    return int(totals["FAULT"] > 0)


if __name__ == "__main__":
    sys.exit(main())
