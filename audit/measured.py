"""What a run report says of the audited loops."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile

from xcc.audit.documents import BadDocumentError, field_of, read_loops
from xcc.ir.records import dataclass, field
from xcc.ir.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Point:
    """What a tile of some size cost a worker."""

    iterations: float
    transfer_seconds: float
    compute_seconds: float


@dataclass(slots=True)
class Measured:
    """The sum of a loop's entries: it has one for each object that it was compiled into."""

    kernel_seconds: float = 0.0
    own_seconds: float | None = None  # under -fxcc-profile: all its time, less that of the timed loops inside it
    parallel_runs: int = 0
    declined_runs: int = 0  # they reached the runtime, and then ran as written
    guard_failures: int = 0
    speedup: float | None = None
    why: str = ""
    tiles: Counter[str] = field(default_factory=Counter)
    curves: dict[str, list[Point]] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return max(self.kernel_seconds, self.own_seconds or 0.0)

    @property
    def seconds_as_written(self) -> float:
        return self.seconds - self.kernel_seconds

    @property
    def workers(self) -> str:
        return ", ".join(worker for worker, _ in self.tiles.most_common()) or "as written"

    def add(self, entry: Mapping[str, object]) -> None:
        seconds = field_of(entry, "seconds", 0.0)
        if seconds >= self.kernel_seconds:  # the largest part speaks for the loop
            self.speedup, self.why = field_of(entry, "speedup", 0.0) or None, field_of(entry, "why", "")
            curves: dict[str, object] = field_of(entry, "curves", {})
            self.curves = {worker: _points(field_of(curves, worker, [])) for worker in curves}
        self.kernel_seconds += seconds
        if "own_seconds" in entry:
            self.own_seconds = (self.own_seconds or 0.0) + field_of(entry, "own_seconds", 0.0)
        self.parallel_runs += field_of(entry, "parallel_runs", 0)
        self.declined_runs += field_of(entry, "declined_runs", 0)
        self.guard_failures += field_of(entry, "guard_failures", 0)
        tiles: dict[str, object] = field_of(entry, "tiles", {})
        self.tiles += Counter({worker: field_of(tiles, worker, 0) for worker in tiles})


def _points(rows: Sequence[object]) -> list[Point]:
    if not all(isinstance(row, list) and len(row) == 3 for row in rows):
        raise BadDocumentError('a point of "curves" is not a list of three numbers')
    return [Point(*(field_of({"curves": it}, "curves", 0.0) for it in row)) for row in rows if isinstance(row, list)]


def read_run(path: str, verdicts: Sequence[Verdict]) -> tuple[dict[int, Measured], int]:
    """By each loop's place in `verdicts`, and the number of entries that fit no loop. Raises `BadDocumentError`."""
    by_line: dict[tuple[str, int], list[int]] = defaultdict(list)
    for at, verdict in enumerate(verdicts):
        by_line[os.path.basename(verdict.loc.file), verdict.loc.line].append(at)
    measured: dict[int, Measured] = defaultdict(Measured)
    strangers = 0
    for entry in read_loops(path, "a run report", "parallel_runs"):
        file, column = field_of(entry, "file", ""), field_of(entry, "column", 0)
        found = by_line.get((os.path.basename(file), field_of(entry, "line", 0)))
        if not found:
            strangers += 1
            continue
        # The report has a file's name as its compile did, which may have been in another folder.
        merits = {at: (_shared_ending(verdicts[at].loc.file, file), verdicts[at].loc.column == column) for at in found}
        measured[max(found, key=merits.__getitem__)].add(entry)
    return dict(measured), strangers


def _shared_ending(first: str, second: str) -> int:
    pairs = zip(reversed(first.split("/")), reversed(second.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
