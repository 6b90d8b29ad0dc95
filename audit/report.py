"""What an audit found, in the form that every renderer takes."""

from dataclasses import dataclass

from xcc.ir.verdict import Outcome, Verdict


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that could not be analysed."""

    file: str
    why: str


@dataclass(frozen=True, slots=True)
class Report:
    """`verdicts` are in source order, so a loop follows the one that encloses it."""

    verdicts: tuple[Verdict, ...]
    skipped: tuple[Skipped, ...] = ()

    def count(self, outcome: Outcome) -> int:
        return sum(verdict.outcome is outcome for verdict in self.verdicts)
