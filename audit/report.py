"""What an audit found, in the form that every renderer takes."""

from collections.abc import Iterable, Mapping, Sequence

from xcc.audit.measured import Measured
from xcc.audit.sources import Sources
from xcc.ir.records import dataclass, field
from xcc.ir.verdict import Outcome, Reason, Verdict

# Of two compiles of one loop, these say the least about the loop itself.
_INCIDENTAL = (Reason.UNUSED_CODE, Reason.NOT_ENABLED, Reason.UNSUPPORTED_BUILD)
_KEYWORDS = ("for", "while", "do")


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was not analysed. One in another language is no error."""

    file: str
    why: str
    is_error: bool = True


@dataclass(frozen=True, slots=True)
class Regression:
    """A loop that was parallel in an earlier audit, at `old_line`, and now is not."""

    verdict: Verdict
    old_line: int


@dataclass(frozen=True, slots=True)
class Report:
    """`verdicts` are in source order, so a loop follows the one that encloses it.

    `measured` is what a run says of some of them, by their place in that list.
    """

    verdicts: tuple[Verdict, ...]
    skipped: tuple[Skipped, ...] = ()
    measured: Mapping[int, Measured] = field(default_factory=dict)
    regressions: tuple[Regression, ...] = ()
    sources: Sources = field(default_factory=Sources)

    def count(self, outcome: Outcome) -> int:
        return sum(verdict.outcome is outcome for verdict in self.verdicts)

    def share(self, seconds: float) -> float:
        """Of the time in all loops."""
        return seconds / (sum(it.seconds for it in self.measured.values()) or 1)

    def by_time(self) -> list[tuple[Verdict, Measured]]:
        """The loops that took any time, the longest first."""
        pairs = [(self.verdicts[at], it) for at, it in self.measured.items() if it.seconds > 0 or it.guard_failures]
        return sorted(pairs, key=lambda pair: -pair[1].seconds)

    def next_to_fix(self) -> tuple[Verdict, Measured] | None:
        """The loop that spent the most time on its own as written."""
        held_back = (
            pair for pair in self.by_time() if pair[0].outcome is not Outcome.PARALLEL or pair[1].guard_failures
        )
        return max(held_back, key=lambda pair: pair[1].seconds_as_written, default=None)


def one_for_each_loop(compiles: Iterable[Sequence[Verdict]], sources: Sources) -> tuple[Verdict, ...]:
    """A loop may be compiled many times: in a header, or for two libraries. Its best verdict stands."""
    found: dict[tuple[object, ...], Verdict] = {}
    for verdicts in compiles:
        seen: dict[tuple[object, ...], int] = {}
        for verdict in verdicts:
            # All the loops of a macro have its place, and are told apart by their function and their order.
            is_plain = sources.text_at(verdict.loc).startswith(_KEYWORDS)
            place = (sources.identity(verdict.loc.file), verdict.loc.line, verdict.loc.column)
            seen[place, verdict.function] = seen.get((place, verdict.function), -1) + 1
            key = place if is_plain else (place, verdict.function, seen[place, verdict.function])
            if key not in found or _merit(verdict) > _merit(found[key]):
                found[key] = verdict
    files = {file: at for at, file in enumerate(dict.fromkeys(verdict.loc.file for verdict in found.values()))}
    return tuple(sorted(found.values(), key=lambda it: (files[it.loc.file], it.loc.line, it.loc.column)))


def _merit(verdict: Verdict) -> int:
    if verdict.outcome is Outcome.SERIAL and verdict.refusal:
        reason = verdict.refusal.reason
        return _INCIDENTAL.index(reason) if reason in _INCIDENTAL else len(_INCIDENTAL)
    return len(_INCIDENTAL) + 1 + (verdict.outcome is Outcome.PARALLEL)
