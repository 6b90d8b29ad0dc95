"""Runs the front end and the proof in this process, which is far quicker than a build."""

import sys

from tests.support import reference, succeeds
from xcc.cfe.front_end import FrontEnd
from xcc.cfe.loops import find_loops
from xcc.cfe.tokens import Source
from xcc.ir.options import Options
from xcc.ir.plan import Plan, Region
from xcc.ir.verify import verify_plan, verify_region
from xcc.polyhedral.prove import prove

sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("assert", "math", "stdio", "stdlib", "string")) + "#line 1\n"


def preprocess(text, *flags):
    return succeeds(reference("-E", "-w", *flags, "-x", "c", "-", stdin=text.encode("latin-1"))).stdout


def to_llvm(*flags):
    """The front end's way to clang."""

    def compile_marked(marked, own):
        own = ["-fno-discard-value-names", *(word for flag in own for word in ("-Xclang", flag))]
        command = ("-O2", "-w", *flags, "-x", "cpp-output", "-", "-S", "-emit-llvm", "-o", "-", *own)
        return succeeds(reference(*command, stdin=marked)).stdout.decode("latin-1")

    return compile_marked


def regions(text, *flags, options=None):
    """(loop, region or refusal) for each loop of the C text."""
    source = Source(preprocess(text, "-O2", *flags))
    loops = find_loops(source, openmp=False)
    front_end = FrontEnd(source, loops, to_llvm(*flags), options or Options())
    found = [(loop, loop.refusal or front_end.region(loop)) for loop in loops]
    for _, region in found:
        if isinstance(region, Region):
            verify_region(region)
    return found


def judge(text, *flags, fast_math=False, may_reschedule=True):
    """The plan or the refusal of the text's first loop, or of the one after `/*here*/`."""
    options = Options(fast_math=fast_math)
    line = text.partition("/*here*/")[0].count("\n") + 1 if "/*here*/" in text else 0
    region = next(found for loop, found in regions(HEADERS + text, *flags, options=options) if loop.loc.line >= line)
    result = prove(region, options, is_nested=not may_reschedule) if isinstance(region, Region) else region
    if isinstance(result, Plan):
        verify_plan(result)
    return result
