"""Finds the loops that have stopped being parallel since an earlier audit.

Lines move as code is edited, so the loops of each function are lined up by their text and depth.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from xcc.audit.documents import field_of, read_loops
from xcc.audit.report import Regression
from xcc.audit.sources import Sources
from xcc.ir.verdict import Outcome, Verdict


def find_regressions(path: str, verdicts: Sequence[Verdict], sources: Sources) -> tuple[Regression, ...]:
    """A loop that is gone, or that is now inside another's kernel, is none. Raises `BadDocumentError`."""
    before: dict[tuple[str, str], list[Mapping[str, object]]] = defaultdict(list)
    for loop in read_loops(path, "an audit in JSON", "verdict"):
        before[os.path.normpath(field_of(loop, "file", "")), field_of(loop, "function", "")].append(loop)
    now: dict[tuple[str, str], list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        now[os.path.normpath(verdict.loc.file), verdict.function].append(verdict)
    return tuple(
        Regression(new, field_of(old, "line", 0))
        for key, loops in now.items()
        for old, new in _lined_up(before.get(key, []), loops, sources)
        if old["verdict"] == Outcome.PARALLEL.value and new.outcome is Outcome.SERIAL
    )


def _lined_up(
    old: Sequence[Mapping[str, object]], new: Sequence[Verdict], sources: Sources
) -> Iterator[tuple[Mapping[str, object], Verdict]]:
    if len(old) == len(new) and not all("text" in loop for loop in old):
        yield from zip(old, new, strict=True)
        return
    # Of loops with one text, those with the same verdict are likeliest to be the same loop.
    has_text = all("text" in loop for loop in old)
    first = [(field_of(it, "text", "") * has_text, field_of(it, "depth", 0), field_of(it, "verdict", "")) for it in old]
    second = [(sources.line(it.loc).strip() * has_text, it.depth, it.outcome.value) for it in new]
    for change, start, end, new_start, new_end in SequenceMatcher(None, first, second, False).get_opcodes():
        if change != "replace":
            continue
        texts = [key[:2] for key in first[start:end]], [key[:2] for key in second[new_start:new_end]]
        for _, low, high, new_low, new_high in SequenceMatcher(None, *texts, autojunk=False).get_opcodes():
            yield from zip(
                old[start + low : start + high], new[new_start + new_low : new_start + new_high], strict=False
            )
