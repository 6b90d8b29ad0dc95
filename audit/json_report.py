"""The audit as JSON. Fields may be added; those that are here keep their meaning within a version."""

import json

from xcc.audit.advice import advice_for
from xcc.audit.measured import Measured
from xcc.audit.report import Report
from xcc.audit.sources import Sources
from xcc.ir.par import Par
from xcc.ir.verdict import Loc, Outcome, Refusal, Verdict

VERSION = 1


def render_json(report: Report) -> str:
    """The text is ASCII. A byte of a file name that is not UTF-8 becomes a lone surrogate, as in Python."""
    document = {
        "version": VERSION,
        "loops": [
            _loop(verdict, report.measured.get(at), report.sources) for at, verdict in enumerate(report.verdicts)
        ],
        "summary": {outcome.value: report.count(outcome) for outcome in Outcome},
        "skipped": [{"file": skipped.file, "text": skipped.why} for skipped in report.skipped],
        "regressions": [{**_place(it.verdict.loc), "old_line": it.old_line} for it in report.regressions],
    }
    return json.dumps(document, indent=2) + "\n"


def _place(loc: Loc) -> dict[str, object]:
    return {"file": loc.file, "line": loc.line, "column": loc.column}


def _reason(refusal: Refusal) -> dict[str, object]:
    place = _place(refusal.loc) if refusal.loc.line else {}
    write = {"write": _place(refusal.write)} if refusal.write.line else {}
    return {"code": refusal.reason.value, "text": refusal.text, **place, **write}


def _par(par: Par) -> dict[str, object]:
    reductions = [{"operator": operator, "variable": variable} for operator, variable in par.reductions]
    return {**_place(par.loc), "device": par.device, "reduce": reductions, "fast_math": par.fast_math}


def _run(measured: Measured) -> dict[str, object]:
    return {
        "seconds": measured.seconds,
        "seconds_as_written": None if measured.own_seconds is None else measured.seconds_as_written,
        "parallel_runs": measured.parallel_runs,
        "declined_runs": measured.declined_runs,
        "guard_failures": measured.guard_failures,
        "speedup": measured.speedup,
        "tiles": measured.tiles,
    }


def _loop(verdict: Verdict, measured: Measured | None, sources: Sources) -> dict[str, object]:
    advice = advice_for(verdict.refusal) if verdict.outcome is Outcome.SERIAL else None
    return {
        **_place(verdict.loc),
        "last_line": max(verdict.last_line, verdict.loc.line),
        "text": sources.line(verdict.loc).strip(),
        "function": verdict.function,
        "name": (verdict.par.name or None) if verdict.par else None,
        "par": _par(verdict.par) if verdict.par and verdict.par.is_required else None,
        "depth": verdict.depth,
        "verdict": verdict.outcome.value,
        "reason": _reason(verdict.refusal) if verdict.refusal else None,
        "advice": {"kind": advice[0], "text": advice[1]} if advice else None,
        "guards": verdict.guards,
        "reductions": verdict.reductions,
        "private": verdict.private,
        "workers": verdict.workers,
        "excluded_workers": dict(verdict.excluded),
        "stays": [_place(loc) for loc in verdict.stays],
        "kernels": verdict.kernels,
        "schedule": verdict.schedule,
        "run": _run(measured) if measured else None,
    }
