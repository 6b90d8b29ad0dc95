"""The audit as SARIF 2.1.0, for code scanning: a result for each loop, and a rule for each reason."""

import json
import os
from pathlib import Path
from urllib.parse import quote

from xcc.audit.diagnostics import block_diagnostics
from xcc.audit.report import Report
from xcc.audit.sources import Sources
from xcc.audit.wording import MEANINGS, causes, details, duration, headline, how_it_ran
from xcc.ir.par import has_errors
from xcc.ir.verdict import Loc, Outcome, Verdict

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_BASE = "AUDITED"


def render_sarif(report: Report) -> str:
    rules = list(dict.fromkeys(map(_rule, report.verdicts)))
    skipped = [
        {
            "level": "error" if it.is_error else "note",
            "message": _message(f"not analysed: {it.why}"),
            "locations": [_location(Loc(it.file), None)],
        }
        for it in report.skipped
    ]
    run = {
        "tool": {"driver": {"name": "xcc", "rules": [_described(rule) for rule in rules]}},
        "invocations": [
            {
                "executionSuccessful": not any(it.is_error for it in report.skipped),
                "toolExecutionNotifications": skipped,
            }
        ],
        "originalUriBaseIds": {_BASE: {"uri": Path.cwd().as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(report, at, rules) for at in range(len(report.verdicts))],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(verdict: Verdict) -> str:
    is_refused = verdict.outcome is Outcome.SERIAL
    return verdict.refusal.reason.value if is_refused and verdict.refusal else verdict.outcome.value


def _described(rule: str) -> dict[str, object]:
    meanings = {"parallel": "The loop has kernels", "inside": "The loop runs within an enclosing loop's kernel"}
    meanings |= {reason.value: f"The loop stays sequential: {text}" for reason, text in MEANINGS.items()}
    return {"id": rule, "shortDescription": {"text": meanings.get(rule, "The loop stays sequential")}}


def _message(text: str) -> dict[str, str]:
    """Brackets would start a link, as `a[i](x)` might, and braces a placeholder."""
    escaped = text.translate({ord(it): "\\" + it for it in "\\[]"} | {ord(it): it * 2 for it in "{}"})
    return {"text": os.fsencode(escaped).decode(errors="replace")}


def _location(loc: Loc, sources: Sources | None) -> dict[str, object]:
    path = quote(os.fsencode(loc.file))
    artifact = {"uri": f"file://{path}"} if os.path.isabs(loc.file) else {"uri": path, "uriBaseId": _BASE}
    place: dict[str, object] = {"artifactLocation": artifact}
    if sources and loc.line > 0:
        place["region"] = {"startLine": loc.line, "startColumn": max(sources.character_column(loc), 1)}
    return {"physicalLocation": place}


def _result(report: Report, at: int, rules: list[str]) -> dict[str, object]:
    verdict, measured = report.verdicts[at], report.measured.get(at)
    lines = [headline(verdict), *(f"{label}: {text}" for label, text in details(verdict))]
    lines += [f"ran for {duration(measured.seconds)}: {how_it_ran(measured)}"] if measured else []
    has_regressed = any(regression.verdict is verdict for regression in report.regressions)
    is_refused = verdict.outcome is Outcome.SERIAL
    fails = has_errors(block_diagnostics([verdict]))
    return {
        "ruleId": _rule(verdict),
        "ruleIndex": rules.index(_rule(verdict)),
        "kind": "fail" if is_refused or fails else "pass",
        "level": "error" if has_regressed or fails else "note" if is_refused else "none",
        "message": _message("\n".join(lines)),
        "locations": [_location(verdict.loc, report.sources)],
        "relatedLocations": [
            {"id": number, "message": _message(note), **_location(loc, report.sources)}
            for number, (loc, note) in enumerate(causes(verdict))
        ],
    }
