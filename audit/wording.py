"""The phrases that the reports share."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from xcc.audit.advice import advice_for
from xcc.audit.measured import Measured
from xcc.audit.report import Report
from xcc.audit.sources import Sources
from xcc.ir.verdict import Loc, Outcome, Reason, Verdict

MEANINGS = {
    Reason.CARRIED_DEPENDENCE: "one iteration reads or writes what another writes",
    Reason.CARRIED_SCALAR: "a variable passes a value to the next iteration",
    Reason.FLOAT_REDUCTION: "a floating-point sum or product must keep its order",
    Reason.UNKNOWN_TRIP_COUNT: "the number of iterations is not known in advance",
    Reason.UNKNOWN_ADDRESS: "an address depends on what the loop writes",
    Reason.EARLY_EXIT: "the loop may end early",
    Reason.IRREGULAR_CONTROL: "a jump leads into the loop, or is computed",
    Reason.UNKNOWN_CALL: "a function that the loop calls is not in the file",
    Reason.RECURSION: "a function that the loop calls is recursive",
    Reason.VOLATILE_OR_ATOMIC: "the order of its volatile or atomic accesses can be seen",
    Reason.INLINE_ASSEMBLY: "the loop has assembly",
    Reason.UNSUPPORTED: "the loop uses a type or a construct that kernels lack",
    Reason.ESCAPING_POINTER: "the address of an iteration's own storage outlives it",
    Reason.OPENMP: "OpenMP runs the loop",
    Reason.PRAGMA_SERIAL: "`#pragma xcc serial` asks for that",
    Reason.HOLDS_PAR_BLOCK: "a par block inside the loop is launched instead",
    Reason.TOO_LITTLE_WORK: "the loop is too short to be worth a launch",
    Reason.TOO_LARGE: "the loop is too large to analyse",
    Reason.BUDGET: "the analysis ran out of steps",
    Reason.UNUSED_CODE: "nothing reaches the loop",
    Reason.NOT_ENABLED: "the build is not optimised, or has -fno-xcc",
    Reason.UNSUPPORTED_BUILD: "the build's flags rule kernels out",
    Reason.INTERNAL_ERROR: "a fault in xcc",
}
_LONGEST_QUOTE = 100  # characters


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}") if seconds < 1 else seconds  # or 999.7 would print as 1e+03
    if seconds >= 1 or seconds <= 0:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"


def quoted(loc: Loc, sources: Sources) -> str:
    """The line at `loc`, or of a long one the part that starts there. Nothing if the file is gone."""
    line = " ".join(sources.line(loc).split())
    if len(line) > _LONGEST_QUOTE:
        line = " ".join(sources.text_at(loc)[: 10 * _LONGEST_QUOTE].split())
    return line[:_LONGEST_QUOTE] + "..." * (len(line) > _LONGEST_QUOTE)


def headline(verdict: Verdict) -> str:
    par = verdict.par
    if par is None or not par.is_required:
        return _outcome(verdict)
    return f"par{f' `{par.name}`' * bool(par.name)}{f' :device({par.device})' * par.is_placed}: {_outcome(verdict)}"


def _outcome(verdict: Verdict) -> str:
    if verdict.outcome is Outcome.PARALLEL:
        return f"parallel on {', '.join(verdict.workers)}" if verdict.workers else "parallel"
    head = "inside the enclosing kernel" if verdict.outcome is Outcome.INSIDE else "stays sequential"
    refusal = verdict.refusal
    return f"{head}: {refusal.text} [{refusal.reason.value}]" if refusal else head


def causes(verdict: Verdict) -> Iterator[tuple[Loc, str]]:
    """The places that a refusal points to, each with a note."""
    refusal = verdict.refusal
    if refusal and refusal.write.line and refusal.write != refusal.loc:
        yield refusal.write, "this access writes"
        yield refusal.loc, "and this one conflicts with it"
    elif refusal and refusal.loc.line and refusal.loc != verdict.loc:
        yield refusal.loc, "the cause is here"


def details(verdict: Verdict) -> Iterator[tuple[str, str]]:
    """Pairs of a label and a text."""
    private = (", ".join(verdict.private),) if verdict.private else ()
    listed = {"guard": verdict.guards, "reduces": verdict.reductions, "private": private}
    listed |= {"schedule": verdict.schedule, "kernel": verdict.kernels}
    yield from ((label, item) for label, items in listed.items() for item in items)
    yield from (("data", f"may stay on a device through the statements at line {loc.line}") for loc in verdict.stays)
    for why, group in groupby(verdict.excluded, lambda pair: pair[1]):
        yield f"not on {', '.join(worker for worker, _ in group)}", why
    if verdict.outcome is Outcome.SERIAL and (advice := advice_for(verdict.refusal)):
        yield "to unlock it", advice[1]


def how_it_ran(measured: Measured) -> str:
    runs, parts = measured.parallel_runs + measured.declined_runs, [measured.workers]
    if measured.tiles and measured.declined_runs > measured.parallel_runs:
        parts = [f"as written in {measured.declined_runs} of {runs} runs, else {measured.workers}"]
    parts += [f"{measured.speedup:.1f} times as fast"] if measured.speedup and measured.tiles else []
    parts += [counted(measured.guard_failures, "guard failure")] if measured.guard_failures else []
    return "; ".join(parts)


def where_time_went(verdict: Verdict, measured: Measured) -> str:
    code = f" [{verdict.refusal.reason.value}]" if verdict.refusal else ""
    return f"in `{verdict.function}`: {how_it_ran(measured)}{code}"


def reasons(report: Report) -> list[tuple[Reason, int]]:
    """Why loops stay sequential, the commonest first."""
    serial = (verdict.refusal for verdict in report.verdicts if verdict.outcome is Outcome.SERIAL)
    return Counter(refusal.reason for refusal in serial if refusal).most_common()


def not_analysed(report: Report) -> Iterator[str]:
    """Each file with an error is named. A project may have any number in other languages."""
    yield from (f"{it.file}: not analysed: {it.why}" for it in report.skipped if it.is_error)
    if others := [it for it in report.skipped if not it.is_error]:
        yield f"{others[0].file}{f' and {len(others) - 1} more' * (len(others) > 1)}: not analysed: {others[0].why}"


def totals(report: Report) -> str:
    return (
        f"{counted(len(report.verdicts), 'loop')}: {report.count(Outcome.PARALLEL)} parallel, "
        f"{report.count(Outcome.INSIDE)} inside a parallel loop, {report.count(Outcome.SERIAL)} sequential"
        + (f"; {counted(len(report.skipped), 'file')} not analysed" if report.skipped else "")
    )


def what_to_fix(report: Report) -> str:
    """Nothing without a run."""
    found = report.next_to_fix()
    if found is None:
        if report.measured and all(it.own_seconds is None for it in report.measured.values()):
            return "only parallel loops were timed: build with -fxcc-profile to see which sequential one costs most"
        return "no sequential loop took any time" if report.measured else ""
    verdict, measured = found
    share = report.share(measured.seconds_as_written)
    cost = f"{duration(measured.seconds_as_written)}, {share:.0%} of the time in loops: " * bool(share)
    if verdict.outcome is Outcome.PARALLEL:
        problem = (
            f"its guard failed {counted(measured.guard_failures, 'time')}; it checks that {'; '.join(verdict.guards)}"
        )
    else:
        advice = advice_for(verdict.refusal)
        problem = headline(verdict) + (f"; to unlock it, {advice[1]}" if advice else "")
    return f"{verdict.loc}: fix next: {cost}{problem}"
