"""The audit as JSON. Fields may be added; those that are here keep their meaning within a version."""

import json

from xcc.audit.report import Report
from xcc.ir.verdict import Loc, Outcome, Refusal, Verdict

VERSION = 1


def render_json(report: Report) -> str:
    """The text is ASCII. A byte of a file name that is not UTF-8 becomes a lone surrogate, as in Python."""
    document = {
        "version": VERSION,
        "loops": [_loop(verdict) for verdict in report.verdicts],
        "summary": {outcome.value: report.count(outcome) for outcome in Outcome},
        "skipped": [{"file": skipped.file, "text": skipped.why} for skipped in report.skipped],
    }
    return json.dumps(document, indent=2) + "\n"


def _place(loc: Loc) -> dict[str, object]:
    return {"file": loc.file, "line": loc.line, "column": loc.column}


def _reason(refusal: Refusal) -> dict[str, object]:
    return {"code": refusal.reason.value, "text": refusal.text, **(_place(refusal.loc) if refusal.loc.line else {})}


def _loop(verdict: Verdict) -> dict[str, object]:
    return {
        **_place(verdict.loc),
        "function": verdict.function,
        "depth": verdict.depth,
        "verdict": verdict.outcome.value,
        "reason": _reason(verdict.refusal) if verdict.refusal else None,
        "guards": verdict.guards,
        "reductions": verdict.reductions,
        "private": verdict.private,
        "workers": verdict.workers,
        "excluded_workers": dict(verdict.excluded),
        "stays": [_place(loc) for loc in verdict.stays],
        "kernels": verdict.kernels,
        "schedule": verdict.schedule,
    }
