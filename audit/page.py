"""The audit as one HTML page that needs no other file and no network.

All that comes from the user is escaped, and the page's policy lets only its own script run.
"""

import base64
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from xcc.audit.plots import throughput_curves, time_bars
from xcc.audit.report import Report
from xcc.audit.wording import causes, details, duration, headline, how_it_ran, totals, what_to_fix
from xcc.ir.verdict import Outcome, Verdict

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
        _filters(report),
        *(_file(report, file, loops) for file, loops in by_file.items()),
        f"<script>{script}</script></body></html>\n",
    ]
    return os.fsencode("\n".join(parts)).decode(errors="replace")


def _problems(report: Report) -> Iterator[str]:
    for skipped in report.skipped:
        yield f'<p class="problem">{escape(skipped.file)}: not analysed: {escape(skipped.why)}</p>'
    for regression in report.regressions:
        yield f'<p class="problem">{escape(str(regression.verdict.loc))}: no longer parallel</p>'


def _times(report: Report) -> Iterator[str]:
    anchors = {id(verdict): f"loop{at}" for at, verdict in enumerate(report.verdicts)}
    rows = [
        (f"{it.loc.file}:{it.loc.line}", anchors[id(it)], it.outcome.value, measured.seconds, how_it_ran(measured))
        for it, measured in report.by_time()[:_MOST_BARS]
    ]
    if rows:
        yield f'<h2>Time by loop</h2><p>{escape(what_to_fix(report))}</p><div class="wide">{time_bars(rows)}</div>'


def _reason(verdict: Verdict) -> str:
    return verdict.refusal.reason.value if verdict.refusal else ""


def _filters(report: Report) -> str:
    boxes = "".join(
        f'<label class="{it.value}"><input type="checkbox" name="verdict" value="{it.value}" checked> '
        f"{it.value} ({report.count(it)})</label>"
        for it in Outcome
    )
    reasons = Counter(filter(None, map(_reason, report.verdicts))).most_common()
    options = "".join(f'<option value="{code}">{code} ({count})</option>' for code, count in reasons)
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
        f'<section><h2>{escape(file)}</h2><div class="wide"><div class="source">{"".join(rows)}</div></div></section>'
    )


def _card(report: Report, at: int) -> str:
    verdict, measured = report.verdicts[at], report.measured.get(at)
    notes = [(f"line {loc.line}, column {loc.column}", note) for loc, note in causes(verdict)]
    notes += details(verdict)
    if measured:
        notes += [(f"ran for {duration(measured.seconds)}", how_it_ran(measured))]
        notes += [("chosen", measured.why)] * bool(measured.why)
    items = "".join(f"<li><b>{escape(label)}:</b> {escape(text)}</li>" for label, text in notes)
    is_open = verdict.outcome is Outcome.SERIAL or bool(measured and measured.seconds)
    return (
        f'<details id="loop{at}" class="loop {verdict.outcome.value}" data-verdict="{verdict.outcome.value}" '
        f'data-reason="{_reason(verdict)}" data-place="{escape(verdict.loc.file)} {escape(verdict.function)}"'
        f"{' open' * is_open}><summary>{escape(headline(verdict))}</summary><ul>{items}</ul>"
        f"{throughput_curves(measured.curves) if measured else ''}</details>"
    )
