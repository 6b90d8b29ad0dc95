"""The audit as one HTML page that needs no other file and no network.

All that comes from the user is escaped, and the page's policy lets only its own script run.
"""

import base64
import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files

from xcc.audit.plots import throughput_curves, time_bars
from xcc.audit.report import Report
from xcc.audit.wording import (
    MEANINGS,
    causes,
    details,
    duration,
    headline,
    how_it_ran,
    not_analysed,
    quoted,
    reasons,
    totals,
    what_to_fix,
    where_time_went,
)
from xcc.ir.verdict import Loc, Outcome, Verdict

_MOST_BARS = 20
_CONTEXT = 3  # lines shown around the loops of a long file
_LONGEST_WHOLE_FILE = 2000  # lines


def render_page(report: Report) -> str:
    style, script = (files("xcc.audit").joinpath(name).read_text() for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    by_file: dict[str, list[int]] = defaultdict(list)
    for at, verdict in enumerate(report.verdicts):
        by_file[verdict.loc.file].append(at)
    parts = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>xcc audit</title>',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        f"content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'\">",
        f"<style>{style}</style></head><body><h1>xcc audit</h1><p>{escape(totals(report))}</p>",
        *_problems(report),
        *_times(report),
        _overview(report, by_file),
        _filters(report),
        *(_file(report, file, loops) for file, loops in by_file.items()),
        f"<script>{script}</script></body></html>\n",
    ]
    return os.fsencode("\n".join(parts)).decode(errors="replace")


def _prose(text: str) -> str:
    return re.sub("`(.+?)`", r"<samp>\1</samp>", escape(text))


def _problems(report: Report) -> Iterator[str]:
    for text in not_analysed(report):
        yield f'<p class="problem">{escape(text)}</p>'
    for regression in report.regressions:
        yield f'<p class="problem">{escape(str(regression.verdict.loc))}: no longer parallel</p>'


def _times(report: Report) -> Iterator[str]:
    anchors = {id(verdict): f"loop{at}" for at, verdict in enumerate(report.verdicts)}
    rows = [
        (
            f"{it.loc.file}:{it.loc.line}",
            anchors[id(it)],
            it.outcome.value,
            measured.seconds,
            where_time_went(it, measured).replace("`", ""),
        )
        for it, measured in report.by_time()[:_MOST_BARS]
    ]
    if rows:
        yield f'<h2>Time by loop</h2><p>{_prose(what_to_fix(report))}</p><div class="wide">{time_bars(rows)}</div>'


def _overview(report: Report, by_file: Mapping[str, Sequence[int]]) -> str:
    """Two tables: the files, those with the most parallel loops first, and the reasons."""
    counts = {file: Counter(report.verdicts[at].outcome for at in loops) for file, loops in by_file.items()}
    file_rows = [
        f'<tr><td><a href="#file{by_file[file][0]}">{escape(file)}</a></td>'
        + "".join(f'<td class="count">{counts[file][it] or ""}</td>' for it in Outcome)
        + "</tr>"
        for file in sorted(counts, key=lambda file: -counts[file][Outcome.PARALLEL])
    ]
    reason_rows = [
        f'<tr><td class="count">{count}</td><td><button value="{reason.value}">{reason.value}</button></td>'
        f"<td>{_prose(MEANINGS[reason])}</td></tr>"
        for reason, count in reasons(report)
    ]
    tables = {
        "<th>File</th>" + "".join(f'<th class="{it.value}">{it.value}</th>' for it in Outcome): file_rows
        * (len(counts) > 1),
        '<th colspan="3">Why loops stay sequential</th>': reason_rows,
    }
    shown = (f"<div><table><tr>{head}</tr>{''.join(rows)}</table></div>" for head, rows in tables.items() if rows)
    return f'<div id="overview">{"".join(shown)}</div>'


def _reason(verdict: Verdict) -> str:
    return verdict.refusal.reason.value if verdict.refusal else ""


def _filters(report: Report) -> str:
    boxes = "".join(
        f'<label class="{it.value}"><input type="checkbox" name="verdict" value="{it.value}" checked> '
        f"{it.value} ({report.count(it)})</label>"
        for it in Outcome
    )
    codes = Counter(filter(None, map(_reason, report.verdicts))).most_common()
    options = "".join(f'<option value="{code}">{code} ({count})</option>' for code, count in codes)
    return (
        f'<div id="filters">{boxes}<select id="reason" aria-label="Reason"><option value="">any reason</option>'
        f'{options}</select><input id="search" type="search" placeholder="file, function or text" aria-label="Search">'
        '<span id="shown" role="status"></span></div>'
    )


def _file(report: Report, file: str, loops: Sequence[int]) -> str:
    lines = report.sources.lines(file)
    starting: dict[int, list[int]] = defaultdict(list)
    within: dict[int, list[int]] = defaultdict(list)  # outermost first
    for at in loops:
        verdict = report.verdicts[at]
        starting[verdict.loc.line].append(at)
        for number in range(verdict.loc.line, min(max(verdict.last_line, verdict.loc.line), len(lines)) + 1):
            within[number].append(at)
    near = {number + step for number in within for step in range(-_CONTEXT, _CONTEXT + 1)}
    shown = [at for at in range(1, len(lines) + 1) if len(lines) <= _LONGEST_WHOLE_FILE or at in near]
    rows, last = [], 0
    for number in sorted({*shown, *starting}):
        text = lines[number - 1] if 0 < number <= len(lines) else ""
        around = within.get(number, [])
        kind = f" {report.verdicts[around[-1]].outcome.value}" if around else ""
        rows.append(
            f'<div class="line{kind}{" resumed" * (number > last + 1)}" data-loops="{" ".join(map(str, around))}">'
            f'<span class="number">{number}</span><code>{escape(text)}</code></div>'
        )
        rows += (_card(report, at) for at in starting.get(number, ()))
        last = number
    return (
        f'<section id="file{loops[0]}"><h2>{escape(file)}</h2>'
        f'<div class="wide"><div class="source">{"".join(rows)}</div></div></section>'
    )


def _card(report: Report, at: int) -> str:
    verdict, measured = report.verdicts[at], report.measured.get(at)
    notes = list(details(verdict))
    if measured:
        notes += [(f"ran for {duration(measured.seconds)}", how_it_ran(measured))]
        notes += [("chosen", measured.why)] * bool(measured.why)
    items = "".join(_cause(report, verdict, loc, note) for loc, note in causes(verdict))
    items += "".join(f"<li><b>{escape(label)}:</b> {_prose(text)}</li>" for label, text in notes)
    searched = f"{verdict.loc.file} {verdict.function} {quoted(verdict.loc, report.sources)}"
    is_open = verdict.outcome is Outcome.SERIAL or bool(measured and measured.seconds)
    return (
        f'<details id="loop{at}" class="loop {verdict.outcome.value}" data-verdict="{verdict.outcome.value}" '
        f'data-reason="{_reason(verdict)}" data-place="{escape(searched)}"'
        f"{' open' * is_open}><summary>{_prose(headline(verdict))}</summary><ul>{items}</ul>"
        f"{throughput_curves(measured.curves) if measured else ''}</details>"
    )


def _cause(report: Report, verdict: Verdict, loc: Loc, note: str) -> str:
    """It may be in a function that the loop calls, in any file."""
    place = f"line {loc.line}, column {loc.column}" if loc.file == verdict.loc.file else str(loc)
    line = quoted(loc, report.sources)
    return f"<li><b>{escape(place)}:</b> {note}{f': <samp>{escape(line)}</samp>' * bool(line)}</li>"
