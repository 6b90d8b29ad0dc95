"""What the driver's tests ask of the small program in project/."""

import sys
from pathlib import Path

from tests.support import SHUFFLED, reference, run, succeeds

LOOP_LINE = 3  # of scale.c


def has_kernels(path):
    return b"xcc_launch" in Path(path).read_bytes()


def files():
    return {str(path) for path in Path().rglob("*") if path.is_file()}


def runs_in_parallel(program="./a.out"):
    """Fails unless the program prints what the reference does."""
    succeeds(reference("-O2", "main.c", "scale.c", "-o", "wanted"))
    wanted = run("./wanted")
    Path("wanted").unlink()
    got = run(program, env=SHUFFLED)
    assert got.result == wanted.result
    return LOOP_LINE in got.parallel_lines


def patched_xcc(patch):
    """The command of an xcc whose `translate` is as `patch` defines it. There, `real` is the true one."""
    script = (
        "import dataclasses, sys\nfrom xcc.driver import main, pipeline\nreal = pipeline.translate\n"
        f"{patch}\npipeline.translate = translate\nsys.exit(main.main())"
    )
    return [sys.executable, "-P", "-c", script]
