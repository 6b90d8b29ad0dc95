"""Builds an ordinary Makefile project with clang and with xcc, runs both, and shows the audit."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from xcc.driver.toolchain import find_toolchain

PROJECT = Path(__file__).resolve().parent.parent / "c_examples" / "demo"
XCC = [sys.executable, "-P", "-m", "xcc.driver"]


def build_and_run(compiler: list[str], folder: Path, side: int) -> tuple[dict[str, str], dict[str, float]]:
    """Each stage's checksum and seconds, from the program's first run."""
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns("*.o", "picture"))
    subprocess.run(["make", "--silent", f"CC={shlex.join(compiler)}"], cwd=folder, check=True)
    settings = {**os.environ, "XCC_SETTINGS_DIR": str(folder)}
    done = subprocess.run([folder / "picture", str(side)], env=settings, capture_output=True, text=True, check=True)
    checksums = dict(line.split() for line in done.stdout.splitlines())
    rows = [words for words in map(str.split, done.stderr.splitlines()) if words and words[0] in checksums]
    return checksums, {stage: float(seconds) for stage, seconds in rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1200, help="the picture's width and height")
    side = parser.parse_args().side
    sources = sorted(path.name for path in PROJECT.glob("*.c"))
    print(f"$ xcc audit {' '.join(sources)}", flush=True)
    subprocess.run([*XCC, "audit", *sources], cwd=PROJECT, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        print("\n$ make CC=clang && ./picture", flush=True)
        wanted, before = build_and_run(find_toolchain().command, Path(scratch, "clang"), side)
        print("$ make CC=xcc && ./picture\n", flush=True)
        got, after = build_and_run(XCC, Path(scratch, "xcc"), side)
    before["total"], after["total"] = sum(before.values()), sum(after.values())
    print(f"{'':12}{'clang':>9}{'xcc':>10}{'speedup':>9}   checksums")
    for stage in before:
        checksums = f"{wanted[stage]} {got[stage]}" if stage in wanted else ""
        speedup = before[stage] / max(after[stage], 1e-6)
        print(f"{stage:12}{before[stage]:7.3f} s{after[stage]:8.3f} s{speedup:8.1f}x   {checksums}".rstrip())
    print("\nThe results are equal." if got == wanted else "\nThe results DIFFER.")
    return int(got != wanted)


if __name__ == "__main__":
    sys.exit(main())
