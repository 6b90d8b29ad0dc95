"""Ties the kernels' text to the user's lines, for debuggers and profilers.

The printers note the place that a statement came from in a comment (`line_note`), which helps readers too.
Only a build with debug information turns those comments into line markers.
"""

from __future__ import annotations

import re

_OWN_FILE = '1 "<xcc>"'
_NOTE = re.compile(r'// (the loop at )?line (\d+ "(?:[^"\\]|\\.)*")$', re.MULTILINE)


def without_notes(text: str) -> str:
    return _NOTE.sub("", text).replace("  \n", "\n")


def with_line_markers(text: str) -> str:
    """Each line gets a marker, since the lines after one would count on from it."""
    lines = [f"# {_OWN_FILE}"]
    loop = here = ""
    for line in text.split("\n"):
        if found := _NOTE.search(line):
            loop, here = found[2] if found[1] else loop, found[2]
        if here and not lines[-1].endswith("\\"):
            lines.append(f"# {here}")
        lines.append(line)
        if line == "}":
            here = loop
    return "\n".join(lines)
