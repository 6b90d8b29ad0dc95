"""The audit as text, and the -Rpass remarks.

Every line about a loop starts with its place, as a compiler's diagnostic does, so that editors
can jump to it. The tree of loops is drawn to the right of that.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from xcc.audit.report import Report
from xcc.ir.verdict import Outcome, Verdict

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), 127)}


def render_text(report: Report) -> str:
    lines = []
    for (file, function), group in groupby(report.verdicts, lambda verdict: (verdict.loc.file, verdict.function)):
        rows = [row for verdict in group for row in _rows(verdict)]
        width = max(len(place) for place, _ in rows)
        lines.append(f"{file}: in function `{function}`:")
        lines += [f"{place:{width}} {text}" for place, text in rows]
        lines.append("")
    lines += [f"{skipped.file}: not analysed: {skipped.why}" for skipped in report.skipped]
    return _join([*lines, *_summary(report)])


def render_remarks(verdicts: Iterable[Verdict], *, passed: bool, missed: bool) -> str:
    lines = []
    for verdict in verdicts:
        if passed and verdict.outcome is Outcome.PARALLEL:
            lines.append(f"{verdict.loc}: remark: {_headline(verdict)} [-Rpass=xcc]")
        elif missed and verdict.outcome is Outcome.SERIAL:
            lines.append(f"{verdict.loc}: remark: {_headline(verdict)} [-Rpass-missed=xcc]")
    return _join(lines)


def _join(lines: list[str]) -> str:
    """A file name may hold a newline or a terminal's escape sequence; it stays text."""
    return "".join(line.translate(_CONTROLS) + "\n" for line in lines)


def _headline(verdict: Verdict) -> str:
    if verdict.outcome is Outcome.PARALLEL:
        return f"parallel on {', '.join(verdict.workers)}" if verdict.workers else "parallel"
    head = "inside the enclosing kernel" if verdict.outcome is Outcome.INSIDE else "stays sequential"
    refusal = verdict.refusal
    return f"{head}: {refusal.text} [{refusal.reason.value}]" if refusal else head


def _rows(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Pairs of a place, which may be empty, and what to say there."""
    indent = "| " * verdict.depth
    yield f"{verdict.loc}:", indent + _headline(verdict)
    refusal = verdict.refusal
    if refusal and refusal.loc.line and refusal.loc != verdict.loc:
        yield f"{refusal.loc}:", f"{indent}  note: the cause is here"
    private = (", ".join(verdict.private),) if verdict.private else ()
    details = {"guard": verdict.guards, "reduces": verdict.reductions, "private": private, "kernel": verdict.kernels}
    for label, items in {"schedule": verdict.schedule, **details}.items():
        for item in items:
            yield "", f"{indent}  {label}: {item}"
    for loc in verdict.stays:
        yield "", f"{indent}  data may stay on a device throughout the statements at line {loc.line}"
    for why, group in groupby(verdict.excluded, lambda pair: pair[1]):
        yield "", f"{indent}  not on {', '.join(worker for worker, _ in group)}: {why}"


def _summary(report: Report) -> Iterator[str]:
    yield (
        f"{counted(len(report.verdicts), 'loop')}: {report.count(Outcome.PARALLEL)} parallel, "
        f"{report.count(Outcome.INSIDE)} inside a parallel loop, {report.count(Outcome.SERIAL)} sequential"
        + (f"; {counted(len(report.skipped), 'file')} not analysed" if report.skipped else "")
    )
    reasons = Counter(
        verdict.refusal.reason.value
        for verdict in report.verdicts
        if verdict.refusal and verdict.outcome is Outcome.SERIAL
    )
    for code, count in reasons.most_common():
        yield f"{count:6} {code}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
