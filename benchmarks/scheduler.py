"""How well the scheduler chooses.

simulated  `auto` against the best fixed arrangement, on modelled machines.
stand-in   A real program on two stand-in CUDA devices of speeds 2:1. Their times are modelled and slept, and they skip
           most of the work, so this shows how work is shared and says nothing of any GPU's speed.
auto       `auto` against the best forced choice on this machine, for the programs of c_examples/.
crowd      Four copies of each of those at once, against four of clang's build.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from xcc.driver.toolchain import find_toolchain

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
XCC = [sys.executable, "-P", "-m", "xcc.driver"]
COPIES = 4
FORCED = {
    "none": {"XCC_WORKERS": "none"},
    "1 thread": {"XCC_WORKERS": "cpu", "XCC_THREADS": "1"},
    "cpu": {"XCC_WORKERS": "cpu"},
}


def build(compiler: list[str], source: Path, program: Path, *flags: str) -> Path:
    """A program that is there already is kept, so that building and timing can be done apart."""
    if not program.exists():
        subprocess.run([*compiler, "-O2", "-w", *flags, source, "-o", program, "-lm"], check=True)
    return program


@contextlib.contextmanager
def fresh_settings() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        yield {"XCC_SETTINGS_DIR": folder}


def seconds(command: list[str | Path], env: dict[str, str], copies: int = 1) -> float:
    start = time.perf_counter()
    running = [subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) for _ in range(copies)]
    if any([process.wait() for process in running]):  # noqa: C419 - each must be waited for
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start


def simulated(options: argparse.Namespace) -> None:
    source = HERE / "simulator" / "simulate.c"
    program = build(list(find_toolchain().command), source, options.folder / "simulate", f"-I{ROOT / 'runtime'}")
    subprocess.run([program, str(options.pairs)], check=True)


def stand_in(options: argparse.Namespace) -> None:
    program = build(XCC, HERE / "simulator" / "two_loops.c", options.folder / "two_loops")
    subprocess.run([sys.executable, "-m", "tests.gpu.cuda.stand_in"], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    devices = {"LD_LIBRARY_PATH": str(ROOT / "build" / "stand-in")}
    settings = {"DEVICES": "2", "SPEED": "400,200", "LINK": "8", "SAMPLE": "1021"}
    devices |= {f"CUDA_STAND_IN_{name}": value for name, value in settings.items()}

    def run(function: str, runs: int, env: dict[str, str]) -> Any:
        report = options.folder / "report.json"
        seconds([program, function, str(runs)], devices | env | {"XCC_REPORT": str(report)})
        loops = [loop for loop in json.loads(report.read_bytes())["loops"] if loop["function"] == function]
        return max(loops, key=lambda loop: loop["seconds"])

    print("Mandelbrot, forced")
    loops = {}
    for workers in ("cuda:0", "cuda:1", "cuda"):
        with fresh_settings() as store:
            run("mandelbrot", 4, store | {"XCC_WORKERS": workers})
            loops[workers] = run("mandelbrot", 8, store | {"XCC_WORKERS": workers})
        print(f"  {workers:8}{loops[workers]['seconds']:7.3f} s, tiles {loops[workers]['tiles']}")
    rates = {workers: 1 / loop["seconds"] for workers, loop in loops.items()}
    iterations = loops["cuda"]["iterations"]
    print(f"  iterations split {iterations['cuda:0'] / iterations['cuda:1']:.2f}:1", end="; ")
    print(f"{rates['cuda'] / (rates['cuda:0'] + rates['cuda:1']):.0%} of their summed throughput")
    for function, runs in (("mandelbrot", 12), ("saxpy", 2500)):
        with fresh_settings() as store:
            for number in (1, 2):
                loop = run(function, runs, store)
                moved = sum(count for worker, count in loop["iterations"].items() if worker != "cpu")
                print(f"{function}, auto, run {number}: {loop['seconds']:.2f} s, {moved:,} iterations on devices")
                print(f"  {loop['why']}", flush=True)


def examples(options: argparse.Namespace) -> Iterator[tuple[str, Path, Path]]:
    for name in options.programs or sorted(path.stem for path in (ROOT / "c_examples").glob("*.c")):
        source = ROOT / "c_examples" / f"{name}.c"
        baseline = build(list(find_toolchain().command), source, options.folder / f"{name}-clang")
        program = build(XCC, source, options.folder / f"{name}-xcc")
        if options.runs:
            yield name, baseline, program


def auto(options: argparse.Namespace) -> None:
    """The choices take turns, and each counts by its best run."""
    print(f"{'':18}" + "".join(f"{name:>10}" for name in [*FORCED, "first run", "later"]) + "  later / best forced")
    for name, _, program in examples(options):
        times: dict[str, list[float]] = {choice: [] for choice in [*FORCED, "first", "later"]}
        for _ in range(options.runs):
            with fresh_settings() as store:
                for choice, found in times.items():
                    hopeless = choice in FORCED and len(found) > 1 and min(found) > 2 * min(times["later"])
                    if not hopeless:
                        found.append(seconds([program, options.scale], store | FORCED.get(choice, {})))
        ratio = min(times["later"]) / min(min(times[choice]) for choice in FORCED)
        print(f"{name:18}" + "".join(f"{min(found):10.3f}" for found in times.values()) + f"{ratio:10.2f}", flush=True)


def crowd(options: argparse.Namespace) -> None:
    print(f"{f'{COPIES} copies':18}{'clang':>10}{'xcc':>10}{'ratio':>10}")
    for name, baseline, program in examples(options):
        pairs = []
        for _ in range(options.runs):
            with fresh_settings() as store:
                pairs.append([seconds([build, options.scale], store, COPIES) for build in (baseline, program)])
        before, after = (median(column) for column in zip(*pairs, strict=True))
        print(f"{name:18}{before:10.3f}{after:10.3f}{after / before:10.2f}", flush=True)


def main() -> None:
    parts = {"simulated": simulated, "stand-in": stand_in, "auto": auto, "crowd": crowd}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help="of c_examples/; default: all")
    parser.add_argument("--pairs", type=int, default=320, help="of machine and loop to simulate")
    parser.add_argument("--runs", type=int, default=3, help="0 only builds")
    parser.add_argument("--scale", default="1", help="the programs' argument, which scales their work")
    parser.add_argument("--folder", type=Path, help="keep the built programs here")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.programs if not (ROOT / "c_examples" / f"{name}.c").is_file()]:
        parser.error(f"no such program in c_examples: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = (options.folder or Path(scratch)).resolve()
        options.folder.mkdir(parents=True, exist_ok=True)
        parts[options.part](options)


if __name__ == "__main__":
    main()
