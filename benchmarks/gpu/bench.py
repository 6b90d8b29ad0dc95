"""Times xcc's kernels beside the same work written in CUDA, on the first NVIDIA card.

It runs in the bundle that `make gpu-bench` builds, and needs numpy and cuda-python. Both sides start
and end with ordinary host arrays, and their results must agree. Without copies, a time is that of one
repeat's kernels, by CUDA events. With copies, it is that of a whole call, by the clock.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver

HERE = Path(__file__).resolve().parent
NAMES = ("mandelbrot", "nbody", "rk4", "stencil", "rmsnorm", "welford")
TARGET = 0.8
TIMEOUT_SECONDS = 45
WELFORD_BYTES = 20  # of a pixel: three floats read and two written

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Work:
    """Both the C function and the kernel take `arrays` and then `numbers`. The function also takes the repeats."""

    unit: str  # the stem of its sources
    arrays: Sequence[Array]
    numbers: Sequence[int]
    read: Sequence[int]  # the arrays that the card needs
    written: Sequence[int]
    grid: tuple[int, int]
    repeats: int  # without copies
    block: tuple[int, int] = (256, 1)
    repeats_with_copies: int = 1
    swaps: bool = False  # the first two arrays change places after each repeat
    counts: bool = False  # the kernel also takes the number of the repeat, from 1


def work_for(name: str, shrink: int) -> Work:
    """`shrink` divides each dimension."""
    random = np.random.default_rng(1)
    side, many = 8192 // shrink, max(40 // shrink, 3)
    cells = side * side

    def floats(count: int) -> Array:
        return random.random(count, np.float32)

    if name == "mandelbrot":
        arrays, numbers = [np.zeros(cells, np.int32)], [side, side, 1024 // shrink]
        return Work("exact", arrays, numbers, [], [0], (side // 16, side // 16), 3, (16, 16), counts=True)
    if name == "nbody":
        count = max(262144 // shrink**2, 256)
        return Work("fast", [floats(3 * count), floats(4 * count)], [count], [0, 1], [0], (count // 256, 1), 3)
    if name == "rk4":
        count = (1 << 20) // shrink**2
        return Work("exact", [random.random(3 * count)], [count, 2048 // shrink], [0], [0], (count // 256, 1), 3)
    if name == "rmsnorm":
        width = 4096
        arrays, rows = [floats(cells), floats(cells), 1 + floats(width) / 8], cells // width
        return Work("fast", arrays, [rows, width], [0, 2], [1], (rows, 1), many, swaps=True)
    if name == "stencil":
        arrays, grid = [floats(cells), floats(cells)], (side // 32, side // 8)
        return Work("exact", arrays, [side, side], [0, 1], [0, 1], grid, many, (32, 8), many, swaps=True)
    arrays = [floats(cells) for _ in range(3)]
    return Work("exact", arrays, [cells], [0, 1, 2], [0, 1], (cells // 1024, 1), many, (256, 1), many, counts=True)


def cuda(outcome: tuple[Any, ...]) -> Any:
    """The result of a call of the driver."""
    if outcome[0] != driver.CUresult.CUDA_SUCCESS:
        sys.exit(f"the CUDA driver says {outcome[0]!r}")
    return outcome[-1]


class Card:
    def __init__(self) -> None:
        cuda(driver.cuInit(0))
        self.device = cuda(driver.cuDeviceGet(0))
        self.name: str = cuda(driver.cuDeviceGetName(128, self.device)).partition(b"\0")[0].decode()
        cuda(driver.cuCtxPushCurrent(cuda(driver.cuDevicePrimaryCtxRetain(self.device))))
        self.stream = cuda(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))

    def seconds_of(self, enqueue: Callable[[], object]) -> float:
        start, end = (cuda(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC.value)) for _ in range(2))
        cuda(driver.cuEventRecord(start, self.stream))
        enqueue()
        cuda(driver.cuEventRecord(end, self.stream))
        cuda(driver.cuEventSynchronize(end))
        return float(cuda(driver.cuEventElapsedTime(start, end))) / 1e3

    def copy_bandwidth(self, size: int) -> float:
        """The bytes read and written in a second, by the driver's own copy within the card."""
        to, source = (cuda(driver.cuMemAlloc(size)) for _ in range(2))
        runs = [
            self.seconds_of(lambda: cuda(driver.cuMemcpyDtoDAsync(to, source, size, self.stream))) for _ in range(5)
        ]
        return 2 * size / min(runs)


class ByHand:
    def __init__(self, card: Card, name: str, work: Work) -> None:
        module = cuda(driver.cuModuleLoadData((HERE / f"{work.unit}.ptx").read_bytes() + b"\0"))
        self._function = cuda(driver.cuModuleGetFunction(module, name.encode()))
        self._places = [int(cuda(driver.cuMemAlloc(array.nbytes))) for array in work.arrays]
        self._card, self._work = card, work

    def _launch(self, repeats: int) -> None:
        work = self._work
        for repeat in range(repeats):
            places, numbers = list(self._places), [*work.numbers, *[repeat + 1] * work.counts]
            if work.swaps and repeat % 2:
                places[:2] = places[1::-1]
            parameters = ((*places, *numbers), (ctypes.c_uint64,) * len(places) + (ctypes.c_int,) * len(numbers))
            cuda(
                driver.cuLaunchKernel(
                    self._function, *work.grid, 1, *work.block, 1, 0, self._card.stream, parameters, 0
                )
            )

    def run(self, arrays: Sequence[Array], repeats: int) -> float:
        """The seconds of the kernels alone."""
        for k in self._work.read:
            cuda(driver.cuMemcpyHtoD(self._places[k], arrays[k].ctypes.data, arrays[k].nbytes))
        cuda(driver.cuCtxSynchronize())  # a copy from ordinary memory may return before it has ended
        seconds = self._card.seconds_of(lambda: self._launch(repeats))
        for k in self._work.written:
            cuda(driver.cuMemcpyDtoH(arrays[k].ctypes.data, self._places[k], arrays[k].nbytes))
        return seconds


def measure(name: str, shrink: int, runs: int) -> dict[str, Any]:
    """Runs in a process of its own, whose trace then gives the time of xcc's kernels in each of `spans`."""
    card, work = Card(), work_for(name, shrink)
    by_hand, function = ByHand(card, name, work), ctypes.CDLL(str(HERE / f"{work.unit}.so"))[name]
    found: dict[str, Any] = {"card": card.name, "repeats": work.repeats, "agree": True}
    found |= {"spans": [], "our_calls": [], "their_calls": [], "their_kernels": []}
    for repeats in (work.repeats_with_copies, work.repeats):
        for _ in range(runs):
            ours, theirs = ([array.copy() for array in work.arrays] for _ in range(2))
            start = time.monotonic()
            function(*(ctypes.c_void_p(array.ctypes.data) for array in ours), *work.numbers, repeats)
            middle = time.monotonic()
            kernels = by_hand.run(theirs, repeats)
            if repeats == work.repeats_with_copies:
                found["our_calls"].append(middle - start)
                found["their_calls"].append(time.monotonic() - middle)
            if repeats == work.repeats:
                found["spans"].append((start, middle))
                found["their_kernels"].append(kernels)
        found["agree"] &= all(agree(ours[k], theirs[k], work.unit) for k in work.written)
    if name == "welford":
        found |= {"bytes": WELFORD_BYTES * work.numbers[0], "bandwidth": card.copy_bandwidth((1 << 30) // shrink**2)}
    return found


def agree(ours: Array, theirs: Array, unit: str) -> bool:
    if unit == "exact":
        return ours.tobytes() == theirs.tobytes()
    return bool(np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max())


def report(name: str, shrink: int, runs: int) -> tuple[dict[str, Any], list[str]]:
    """The figures, and what was wrong."""
    with tempfile.TemporaryDirectory() as scratch:
        trace, summary = Path(scratch, "trace.json"), Path(scratch, "report.json")
        own = {
            "XCC_WORKERS": "cuda:0",
            "XCC_TRACE": str(trace),
            "XCC_REPORT": str(summary),
            "XCC_SETTINGS_DIR": scratch,
        }
        command = [sys.executable, __file__, "--measure", f"--shrink={shrink}", f"--runs={runs}", name]
        try:
            done = subprocess.run(
                command, env=os.environ | own, stdout=subprocess.PIPE, timeout=TIMEOUT_SECONDS, check=True
            )
        except subprocess.SubprocessError as error:
            return {}, [str(error)]
        found = json.loads(done.stdout)
        events, loops = json.loads(trace.read_text())["traceEvents"], json.loads(summary.read_text())["loops"]
    batches = [(event["ts"] / 1e6, event["args"]["compute"] / 1e6) for event in events if "compute" in event["args"]]
    found["our_kernels"] = [
        sum(seconds for at, seconds in batches if start <= at <= end) for start, end in found["spans"]
    ]
    problems = [f"faults: {loop['faults']}" for loop in loops if loop["faults"]]
    problems += ["the results differ"] * (not found["agree"])
    problems += ["the CPU ran some of it"] * any(loop["tiles"].get("cpu") for loop in loops)
    problems += ["it did not stay on the card"] * (not any(loop["resident_runs"] for loop in loops))
    return (found, problems) if min(found["our_kernels"]) > 0 else ({}, [*problems, "no kernel ran"])


def show(name: str, found: dict[str, Any]) -> str:
    ours, theirs = (min(found[f"{side}_kernels"]) / found["repeats"] for side in ("our", "their"))
    our_call, their_call = min(found["our_calls"]), min(found["their_calls"])
    pairs = ((ours, theirs), (our_call, their_call))
    line = f"{name:11}" + "".join(f"{1e3 * a:12.3f}{1e3 * b:10.3f}{b / a:7.0%}" for a, b in pairs)
    share: float = theirs / ours
    if "bandwidth" in found:
        share = found["bytes"] / ours / found["bandwidth"]
        line += f"   {found['bytes'] / ours / 1e9:.1f} GB/s, {share:.0%} of a copy's {found['bandwidth'] / 1e9:.1f}"
    return line + f"   under {TARGET:.0%}" * (share < TARGET)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--shrink", type=int, default=1, choices=(1, 2, 4, 8, 16, 32), help="divides each dimension")
    parser.add_argument("--runs", type=int, default=4, choices=range(1, 21), metavar="N", help="the best counts")
    parser.add_argument("--json", type=Path, help="a file for every measurement")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if options.measure:
        print(json.dumps(measure(options.names[0], options.shrink, options.runs)))
        return 0

    card = Card().name
    print(card + ": SIMULATED, so these times say nothing of any GPU" * card.startswith("Simulated"))
    print(
        f"{'':11}{'ms without copies':>29}{'ms with copies':>29}\n{'':11}" + f"{'xcc':>12}{'CUDA':>10}{'speed':>7}" * 2
    )
    results, failed = {}, False
    for name in options.names or NAMES:
        results[name], problems = report(name, options.shrink, options.runs)
        print(show(name, results[name]) if results[name] else name, *problems, sep="\n    FAULT: ", flush=True)
        failed |= bool(problems)
    if options.json:
        options.json.write_text(json.dumps({"version": 1, "benchmarks": results}))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
