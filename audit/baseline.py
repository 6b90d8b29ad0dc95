"""Finds the loops that have stopped being parallel since an earlier audit.

Lines move as code is edited, so the loops of each function are lined up by their text and depth.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from xcc.audit.documents import field_of, read_loops
from xcc.audit.report import Regression
from xcc.audit.sources import Sources
from xcc.ir.verdict import Outcome, Verdict

_Old = Mapping[str, object]
_Function = tuple[str, str]  # its file, and its name


def find_regressions(path: str, verdicts: Sequence[Verdict], sources: Sources) -> tuple[tuple[Regression, ...], int]:
    """Those, and the number of parallel loops whose function is not in this audit. Raises `BadDocumentError`.

    A loop that is gone, or that is now inside another's kernel, is no regression.
    """
    before: dict[_Function, list[_Old]] = defaultdict(list)
    for loop in read_loops(path, "an audit in JSON", "verdict"):
        before[os.path.normpath(field_of(loop, "file", "")), field_of(loop, "function", "")].append(loop)
    now: dict[_Function, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        now[os.path.normpath(verdict.loc.file), verdict.function].append(verdict)
    earlier = _earlier_names(before, now, sources)
    regressions = tuple(
        Regression(new, field_of(old, "line", 0))
        for function, loops in now.items()
        if function in earlier
        for old, new in _lined_up(before[earlier[function]], loops, sources)
        if old["verdict"] == Outcome.PARALLEL.value and new.outcome is Outcome.SERIAL
    )
    lost = (loop for function in before.keys() - earlier.values() for loop in before[function])
    return regressions, sum(loop["verdict"] == Outcome.PARALLEL.value for loop in lost)


def _earlier_names(
    before: Mapping[_Function, Sequence[_Old]], now: Mapping[_Function, Sequence[Verdict]], sources: Sources
) -> dict[_Function, _Function]:
    """The audit may have run in another folder, and a function may have moved to another file, or have a new name."""
    old_texts = {key: tuple(field_of(it, "text", "") for it in loops) for key, loops in before.items()}
    new_texts = {key: tuple(sources.line(it.loc).strip() for it in loops) for key, loops in now.items()}
    likenesses: tuple[Callable[[str, str, tuple[str, ...]], object], ...] = (
        lambda file, name, _: (file, name),
        lambda file, name, _: (*Path(file).parts[-2:], name),
        lambda file, name, _: (os.path.basename(file), name),
        lambda _, name, texts: (name, texts),
        lambda file, _, texts: (file, texts),
    )
    earlier: dict[_Function, _Function] = {}
    for likeness in likenesses:
        alike: dict[object, tuple[list[_Function], list[_Function]]] = defaultdict(lambda: ([], []))
        for side, texts in enumerate((old_texts, new_texts)):
            for function, text in texts.items():
                alike[likeness(*function, text)][side].append(function)
        for old, new in alike.values():
            if len(old) == len(new) == 1:
                earlier[new[0]] = old[0]
                del old_texts[old[0]], new_texts[new[0]]
    return earlier


def _lined_up(old: Sequence[_Old], new: Sequence[Verdict], sources: Sources) -> Iterator[tuple[_Old, Verdict]]:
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
