"""Times the programs of c_examples/ under xcc and under the other ways to speed them up.

Figures are speedups of the whole process over `clang -O2`, from the best of several runs.
The builds take turns, so that a slow spell of the machine hits them alike. Every run must
print what the baseline prints. A peer that is not installed is left out. The machine's own
limits are measured in the same run.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from benchmarks.chart import draw
from xcc.driver.toolchain import find_toolchain

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "c_examples"
XCC = [sys.executable, "-P", "-m", "xcc.driver"]
PEERS = ("native", "autopar", "polly", "openmp")
CORES = len(os.sched_getaffinity(0))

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
        "autopar": ["gcc", *native, f"-ftree-parallelize-loops={CORES}", source],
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


def measure_machine(scratch: Path) -> tuple[float, float]:
    """Gigabytes a second from main memory, and 10^9 separate multiplies and adds of doubles a second."""
    program = scratch / "machine"
    command = [*find_toolchain().command, "-O2", "-march=native", "-pthread", str(HERE / "machine.c"), *COMMON_FLAGS]
    subprocess.run([*command, "-o", program], check=True)
    bandwidth, peak = subprocess.run([program, str(CORES)], capture_output=True, check=True).stdout.split()
    return float(bandwidth), float(peak)


def product_rate(program: Path, scale: float, runs: int) -> float:
    """10^9 operations a second within the two products of matmul.c, by the run report."""
    rows = int(750 * scale ** (1 / 3) + 1e-9)
    report = program.with_suffix(".json")
    seconds = []
    for _ in range(runs):
        subprocess.run(
            [program, str(scale)], env={**os.environ, "XCC_REPORT": str(report)}, capture_output=True, check=True
        )
        loops = json.loads(report.read_bytes())["loops"]
        seconds.append(sum(loop["seconds"] for loop in loops if loop["function"].startswith("multiply")))
    return 4e-9 * rows * (rows - 21) * (rows - 50) / float(min(seconds))


def print_products(program: Path, runs: int, peak: float) -> None:
    for scale in (1, 10):
        rate = product_rate(program, scale, runs)
        print(f"matmul {scale}: {rate:.1f} GFLOP/s, {rate / peak:.0%} of the peak")


def mean_row(rows: dict[str, dict[str, float]], columns: list[str]) -> dict[str, float]:
    values = {name: [row[name] for row in rows.values() if name in row] for name in columns}
    return {name: geometric_mean(speedups) for name, speedups in values.items() if speedups}


def describe_machine(bandwidth: float, peak: float) -> str:
    return f"{CORES} cores: {bandwidth:.0f} GB/s from main memory; a peak of {peak:.0f} GFLOP/s in unfused doubles"


def main() -> int:
    known = sorted(path.stem for path in EXAMPLES.glob("*.c"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"default: {' '.join(known)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", default="1", help="the programs' argument, which scales their work")
    parser.add_argument("--chart", type=Path, help="where to draw the table as an SVG, if it has all the programs")
    options = parser.parse_args()
    chosen = options.programs or known
    if unknown := set(chosen) - set(known):
        parser.error(f"no such program in {EXAMPLES.name}: {', '.join(sorted(unknown))}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    columns = [*options.peers, "xcc"]
    rows: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XCC_STRICT="1", XCC_SETTINGS_DIR=scratch)
        bandwidth, peak = measure_machine(Path(scratch))
        print(machine := describe_machine(bandwidth, peak))
        print(f"{'':18}{'clang -O2':>10}" + "".join(f"{name:>9}" for name in columns))
        for program in chosen:
            programs = build(EXAMPLES / f"{program}.c", ["baseline", *columns], Path(scratch))
            best, wrong = race(programs, options.runs, options.scale)
            rows[program] = {name: best["baseline"] / best[name] for name in columns if name in best}
            cells = dict.fromkeys(columns, "-") | dict.fromkeys(wrong, "wrong")
            cells |= {name: f"{speedup:.2f}" for name, speedup in rows[program].items()}
            print(f"{program:18}{best['baseline']:8.2f} s" + "".join(f"{cells[n]:>9}" for n in columns), flush=True)
        means = mean_row(rows, columns)
        print(f"{'geometric mean':28}" + "".join(f"{means[n]:9.2f}" if n in means else f"{'-':>9}" for n in columns))
        if "xcc" in rows.get("matmul", ()):
            print_products(Path(scratch, "matmul-xcc"), options.runs, peak)
        if OVERHEAD_PROGRAM in chosen:
            print_overhead(Path(scratch))
    if options.chart and chosen == known:
        options.chart.write_text(draw(rows | {"geometric mean": means}, machine))
    return int(any("xcc" not in row for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
