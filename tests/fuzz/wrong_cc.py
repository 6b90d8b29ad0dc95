"""A compiler with a planted fault, to show that the runner and the shrinker can fail.

    python wrong_cc.py FAULT COMPILER... ARGUMENTS...

It rewrites kernels.c, and hands the copy to the real compiler.
"""

import os
import re
import sys
from pathlib import Path

OUTER_LOOP = r"^    for \((int|long) (i\d+) = 0; \2 < ([\w>-]+); \2\+\+\) \{$"
FAULTS = {
    # What a parallelizer with no proof and no guard might do.
    "reverse": (OUTER_LOOP, r"    for (\1 \2 = (\1)\3 - 1; \2 >= 0; \2--) {"),
    "crash": (r"^.* void p1_kernel.*", r"\g<0> __builtin_trap();"),
    "hang": (r"^.* void p1_kernel.*", r"\g<0> for (;;) {}"),
    "reject": (r"^ *switch \(", "#error no switch\n"),
}

if __name__ == "__main__":
    fault, *command = sys.argv[1:]
    Path("wrong.c").write_text(re.sub(*FAULTS[fault], Path("kernels.c").read_text(), flags=re.MULTILINE))
    os.execvp(command[0], ["wrong.c" if word == "kernels.c" else word for word in command])
