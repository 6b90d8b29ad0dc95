"""Times the programs of c_examples/ under xcc and under the other ways to speed them up.

Figures are speedups of the whole process over `clang -O2`, from the best of several runs.
The builds take turns, so that a slow spell of the machine hits them alike. Every run must
print what the baseline prints. A peer that is not installed is left out.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from xcc.driver.toolchain import find_toolchain

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "c_examples"
XCC = [sys.executable, "-P", "-m", "xcc.driver"]
PEERS = ("native", "autopar", "polly", "openmp")

# Where a multiply and an add are fused depends on the target, which would change the peers' checksums.
COMMON_FLAGS = ["-ffp-contract=off", "-w", "-lm"]
TIMEOUT_SECONDS = 60
OVERHEAD_PROGRAM, OVERHEAD_SCALE = "tiny_loops", "0.05"


def recipes(source: Path) -> dict[str, list[str | Path]]:
    clang = find_toolchain().command
    native = ["-O3", "-march=native"]
    return {
        "baseline": [*clang, "-O2", source],
        "native": [*clang, *native, source],
        "autopar": ["gcc", *native, f"-ftree-parallelize-loops={len(os.sched_getaffinity(0))}", source],
        "polly": [*clang, *native, "-mllvm", "-polly", "-mllvm", "-polly-parallel", source, "-lgomp"],
        "openmp": [*clang, *native, "-fopenmp", HERE / "openmp" / source.name],
        "xcc": [*XCC, "-O2", source],
    }


def build(source: Path, names: list[str], scratch: Path) -> dict[str, Path]:
    programs = {}
    for name in names:
        program = scratch / f"{source.stem}-{name}"
        command = [*recipes(source)[name], *COMMON_FLAGS, "-o", program]
        if shutil.which(command[0]):
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode == 0:
                programs[name] = program
            elif name not in PEERS:
                sys.exit(f"the {name} build of {source.name} failed:\n{done.stderr}")
    return programs


def timed_run(program: Path, scale: str) -> tuple[float, bytes | None]:
    """Seconds and output. A run that fails or takes too long has no output."""
    start = time.perf_counter()
    try:
        output = subprocess.run([program, scale], capture_output=True, timeout=TIMEOUT_SECONDS, check=True).stdout
    except subprocess.SubprocessError:
        output = None
    return time.perf_counter() - start, output


def race(programs: dict[str, Path], runs: int, scale: str) -> tuple[dict[str, float], set[str]]:
    """The best time of each build, and the builds that went wrong."""
    best: dict[str, float] = {}
    wrong: set[str] = set()
    for _ in range(runs):
        results = {name: timed_run(program, scale) for name, program in programs.items() if name not in wrong}
        wanted = results["baseline"][1]
        if wanted is None:
            sys.exit(f"{programs['baseline'].name} fails at scale {scale}")
        for name, (seconds, output) in results.items():
            best[name] = min(seconds, best.get(name, seconds))
            if output != wanted:
                wrong.add(name)
    return {name: seconds for name, seconds in best.items() if name not in wrong}, wrong


def instructions(program: Path) -> int:
    tool = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={program}.counts"]
    done = subprocess.run([*tool, program, OVERHEAD_SCALE], capture_output=True, text=True, check=False)
    found = re.search(r"Collected : (\d+)", done.stderr)
    if done.returncode or not found:
        sys.exit(f"valgrind cannot run {program.name}:\n{done.stderr}")
    return int(found[1])


def print_overhead(scratch: Path) -> None:
    """Loops too short to gain must cost nothing, and a clock is too noisy to show that."""
    if not shutil.which("valgrind"):
        print(f"{OVERHEAD_PROGRAM}: install valgrind to count its instructions")
        return
    programs = build(EXAMPLES / f"{OVERHEAD_PROGRAM}.c", ["baseline", "xcc"], scratch)
    before, after = instructions(programs["baseline"]), instructions(programs["xcc"])
    print(f"{OVERHEAD_PROGRAM} {OVERHEAD_SCALE}: {after:,} instructions for clang's {before:,}: {after / before:.4f}x")


def main() -> int:
    known = sorted(path.stem for path in EXAMPLES.glob("*.c"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"default: {' '.join(known)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", default="1", help="the programs' argument, which scales their work")
    options = parser.parse_args()
    chosen = options.programs or known
    if unknown := set(chosen) - set(known):
        parser.error(f"no such program in {EXAMPLES.name}: {', '.join(sorted(unknown))}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    columns = [*options.peers, "xcc"]
    speedups: dict[str, list[float]] = {name: [] for name in columns}
    print(f"{'':18}{'clang -O2':>10}" + "".join(f"{name:>9}" for name in columns))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XCC_STRICT="1", XCC_SETTINGS_DIR=scratch)
        for program in chosen:
            programs = build(EXAMPLES / f"{program}.c", ["baseline", *columns], Path(scratch))
            best, wrong = race(programs, options.runs, options.scale)
            cells = dict.fromkeys(columns, "-") | dict.fromkeys(wrong, "wrong")
            for name in best.keys() & speedups.keys():
                speedups[name].append(best["baseline"] / best[name])
                cells[name] = f"{speedups[name][-1]:.2f}"
            print(f"{program:18}{best['baseline']:8.2f} s" + "".join(f"{cells[n]:>9}" for n in columns), flush=True)
        means = [f"{geometric_mean(values):.2f}" if values else "-" for values in speedups.values()]
        print(f"{'geometric mean':28}" + "".join(f"{mean:>9}" for mean in means))
        if OVERHEAD_PROGRAM in chosen:
            print_overhead(Path(scratch))
    return int(len(speedups["xcc"]) < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
