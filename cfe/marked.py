"""The copy of a file that is compiled for analysis.

Each loop stands between two calls that name it, so that its blocks can be found in the
LLVM IR. Line markers are blanked, so that a debug location is a place in this very text.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable

from xcc.cfe.loops import SourceLoop
from xcc.cfe.tokens import LINE_MARKER, Source, line_starts

BEGIN, END = "__xcc_begin", "__xcc_end"

# For `clang -cc1`. Without lifetime markers, `continue` and `break` are plain branches.
FLAGS = ("-debug-info-kind=constructor", "-dwarf-version=5", "-disable-llvm-passes", "-disable-lifetime-markers")

# Flag 3 makes it all a system header, where no warning is an error. The next line is line 2.
_PREAMBLE = f'# 2 "xcc" 3\nvoid {BEGIN}(int); void {END}(int);\n'

_POSITION = re.compile(r"__builtin_(LINE|COLUMN|FILE|FILE_NAME)\b")
_RAW_STRING = r"""\b(u8|[uUL])?R"[^\s()]{0,16}\([^"]*\n# """


def depends_on_lines(text: str) -> bool:
    """Whether the copy would differ: in those builtins, or in a raw string with a line like a line marker."""
    return bool(_POSITION.search(text) or ('R"' in text and re.search(_RAW_STRING, text)))


class MarkedCopy:
    def __init__(self, source: Source, loops: Iterable[SourceLoop]) -> None:
        blanked = LINE_MARKER.sub(lambda marker: " " * len(marker[0]), source.text)
        insertions = [(0, 0, 0, _PREAMBLE)]
        for loop in loops:
            # At one offset, loops close before others open, and inner ones close first.
            insertions.append((loop.start, 2, -loop.end, f"{{ {BEGIN}({loop.number});\n"))
            insertions.append((loop.end, 1, -loop.start, f" {END}({loop.number}); }}"))
        pieces = []
        self._resumes: list[tuple[int, int]] = []  # (offset here, offset in the source)
        done = added = 0
        for offset, _, _, text in sorted(insertions):
            pieces += [blanked[done:offset], text]
            done, added = offset, added + len(text)
            self._resumes.append((offset + added, offset))
        self.text = "".join([*pieces, blanked[done:]])
        self._line_starts = line_starts(self.text)

    def source_offset(self, line: int, column: int) -> int | None:
        """Where a debug location is in the preprocessed source."""
        if not 2 < line <= len(self._line_starts) or column < 1:
            return None
        here = self._line_starts[line - 1] + column - 1
        resumed_here, resumed_there = self._resumes[bisect_right(self._resumes, here, key=lambda pair: pair[0]) - 1]
        return resumed_there + here - resumed_here
