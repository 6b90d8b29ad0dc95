"""Shows how a compile's time and memory grow with the number of loops in a file, beside clang's."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from xcc.driver.toolchain import find_toolchain

XCC = [sys.executable, "-P", "-m", "xcc.driver"]

# A map, a reduction, a recurrence and a loop with an unknown call. `{k}` keeps clang from merging them.
LOOPS = (
    "for (int i = 0; i < n; i++) a[i] = b[i] * {k} + i;",
    "for (int i = 0; i < n; i++) s += b[i] ^ {k};",
    "for (int i = 1; i < n; i++) a[i] = a[i - 1] * {k} + b[i];",
    "for (int i = 0; i < n; i++) a[i] = other(b[i], {k});",
)


def source(loops: int) -> str:
    functions = (
        f"int f{k}(int *a, const int *b, int n) {{ int s = 0; {LOOPS[k % len(LOOPS)].format(k=k + 3)} return s; }}\n"
        for k in range(loops)
    )
    return "int other(int, int);\n" + "".join(functions)


def cost(command: list[str]) -> tuple[float, float]:
    """CPU seconds, and the megabytes of the largest process."""
    child = subprocess.Popen(command, env={**os.environ, "XCC_STRICT": "1"})
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[200, 2000], help="numbers of loops")
    print(f"{'loops':>6}{'xcc s':>9}{'clang s':>9}{'xcc MB':>9}{'clang MB':>10}")
    with tempfile.TemporaryDirectory() as scratch:
        for size in parser.parse_args().sizes:
            path = Path(scratch, "loops.c")
            path.write_text(source(size))
            arguments = ["-O2", "-c", str(path), "-o", str(path.with_suffix(".o"))]
            ours, theirs = (cost([*compiler, *arguments]) for compiler in (XCC, find_toolchain().command))
            print(f"{size:6}{ours[0]:9.1f}{theirs[0]:9.1f}{ours[1]:9.0f}{theirs[1]:10.0f}")


if __name__ == "__main__":
    main()
