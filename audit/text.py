"""The audit as text, and the -Rpass remarks.

Every line about a loop starts with its place, as a compiler's diagnostic does, so that editors
can jump to it. The tree of loops is drawn to the right of that.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from xcc.audit.report import Regression, Report
from xcc.audit.sources import Sources
from xcc.audit.wording import (
    MEANINGS,
    causes,
    details,
    duration,
    headline,
    not_analysed,
    quoted,
    reasons,
    totals,
    what_to_fix,
    where_time_went,
)
from xcc.ir.verdict import Outcome, Verdict

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
_MOST_RANKED = 20


def render_text(report: Report) -> str:
    lines = list(_ranking(report))
    for (file, function), group in groupby(report.verdicts, lambda verdict: (verdict.loc.file, verdict.function)):
        lines.append(f"{file}: in function `{function}`:")
        lines += (*_aligned([row for verdict in group for row in _rows(verdict, report.sources)]), "")
    return printable([*lines, *not_analysed(report), *_summary(report)])


def render_remarks(verdicts: Iterable[Verdict], *, passed: bool, missed: bool) -> str:
    lines = []
    for verdict in verdicts:
        if passed and verdict.outcome is Outcome.PARALLEL:
            lines.append(f"{verdict.loc}: remark: {headline(verdict)} [-Rpass=xcc]")
        elif missed and verdict.outcome is Outcome.SERIAL:
            lines.append(f"{verdict.loc}: remark: {headline(verdict)} [-Rpass-missed=xcc]")
    return printable(lines)


def render_regressions(regressions: Iterable[Regression]) -> str:
    return printable(
        f"{it.verdict.loc}: error: it was parallel (at line {it.old_line}), and now {headline(it.verdict)}"
        for it in regressions
    )


def printable(lines: Iterable[str]) -> str:
    """A file name may hold a newline or a terminal's escape sequence; it stays text."""
    return "".join(line.translate(_CONTROLS) + "\n" for line in lines)


def _aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    width = max((len(place) for place, _ in rows), default=0)
    return [f"{place:{width}} {text}" for place, text in rows]


def _ranking(report: Report) -> Iterator[str]:
    if not report.measured:
        return
    ranked = report.by_time()
    rows = [
        (
            f"{verdict.loc}:",
            f"{duration(it.seconds):>9} {report.share(it.seconds):4.0%}  {where_time_went(verdict, it)}",
        )
        for verdict, it in ranked[:_MOST_RANKED]
    ]
    yield from (what_to_fix(report), "", "Loops by time:", *_aligned(rows))
    yield from [f"and {len(ranked) - len(rows)} more, which --format json lists"] * (len(ranked) > len(rows))
    yield ""


def _rows(verdict: Verdict, sources: Sources) -> Iterator[tuple[str, str]]:
    """Pairs of a place, which may be empty, and what to say there. Each new line of source is quoted."""
    indent, last = "| " * verdict.depth, ""
    for loc, text in ((verdict.loc, headline(verdict)), *((loc, f"  note: {note}") for loc, note in causes(verdict))):
        yield f"{loc}:", indent + text
        if (line := quoted(loc, sources)) not in ("", last):
            yield "", f"{indent}  > {line}"
        last = line
    yield from (("", f"{indent}  {label}: {text}") for label, text in details(verdict))


def _summary(report: Report) -> Iterator[str]:
    yield totals(report)
    yield from _aligned([(f"{count:6} {reason.value}", f" {MEANINGS[reason]}") for reason, count in reasons(report)])
