"""Runs a range of seeds in batches, and shrinks and saves what fails."""

from __future__ import annotations

import shlex
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from tests import support

from . import emit
from .generate import generate
from .runner import Outcome, Runner, Subject
from .shrink import shrink

BATCH = 50
FLAGS = (
    ("-O2",),
    ("-O3", "-march=native"),
    ("-O1",),
    ("-O2", "-fno-strict-aliasing"),
    ("-O2", "-fwrapv"),
    ("-O2", "-march=native"),
    ("-O3",),
)


@dataclass(frozen=True)
class Failure:
    seed: int
    flags: tuple[str, ...]
    fault: str  # as in Outcome
    detail: str
    worker: str = ""
    path: Path | None = None  # of the saved program


@dataclass
class Summary:
    programs: int = 0
    parallel: list[int] = field(default_factory=list)  # the seeds that ran a loop in parallel, and rightly
    failures: list[Failure] = field(default_factory=list)
    loops: Counter[str] = field(default_factory=Counter)  # how many each worker ran, in programs that passed

    @property
    def parallel_share(self) -> float:
        return len(self.parallel) / max(1, self.programs)

    def __str__(self) -> str:
        faults = Counter(failure.fault for failure in self.failures)
        return (
            f"{self.programs} programs, {faults['difference'] + faults['crash'] + faults['hang']} differences "
            f"({faults['crash']} crashes, {faults['hang']} hangs), {faults['build']} build failures, "
            f"{faults['invalid']} invalid, {self.parallel_share:.1%} parallel"
            + "".join(f", {count} loops on {worker}" for worker, count in self.loops.items())
        )


def flags_for(seed: int) -> tuple[str, ...]:
    """They depend on the seed alone, so that it fails the same way in any range."""
    return FLAGS[seed // BATCH % len(FLAGS)]


def _check(runner: Runner, flags: Sequence[str] | None, seeds: list[int]) -> list[Outcome]:
    return runner.check([generate(seed) for seed in seeds], flags or flags_for(seeds[0]))


def _map(work: Callable[[list[int]], list[Outcome]], batches: list[list[int]], jobs: int) -> Iterator[list[Outcome]]:
    if jobs == 1:
        yield from map(work, batches)
        return
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(work, batches)


def _save(runner: Runner, failure: Failure, keep: Path, shrinks: bool) -> Failure:
    program = generate(failure.seed)
    if failure.worker:
        runner = runner.only_on(failure.worker)
    if shrinks:
        program = shrink(
            program, lambda tried: [each.fault == failure.fault for each in runner.check(tried, failure.flags, 3)]
        )
    path = keep / f"seed_{failure.seed}.c"
    env = {**support.SHUFFLED, **runner.subject.workers.get(failure.worker, {})}
    settings = shlex.join(f"{name}={value}" for name, value in env.items())
    note = (
        f"Build this with clang and with xcc: {shlex.join([*failure.flags, path.name, '-lm'])}\n"
        f"Run both with {settings}, and compare.\n"
        f"Before any shrinking, seed {failure.seed} showed this {failure.fault}: {failure.detail.rstrip()}"
    )
    keep.mkdir(parents=True, exist_ok=True)
    path.write_text(emit.stand_alone(program, note))
    return replace(failure, path=path)


def fuzz(
    seeds: Sequence[int],
    subject: Subject | None = None,
    *,
    flags: Sequence[str] | None = None,
    jobs: int = 1,
    keep: Path | None = None,
    most_shrunk: int = 3,
    progress: Callable[[Summary], None] | None = None,
) -> Summary:
    """Compares `subject` (xcc by default) with clang. With `keep`, failures are saved there, the first few shrunk."""
    if flags:
        batches = [list(seeds[at : at + BATCH]) for at in range(0, len(seeds), BATCH)]
    else:  # a batch has the flags of its seeds
        batches = [list(batch) for _, batch in groupby(seeds, lambda seed: seed // BATCH)]
    subject = subject or Subject()
    summary = Summary(loops=Counter(dict.fromkeys(subject.workers, 0)))
    with tempfile.TemporaryDirectory(prefix="xcc-fuzz-") as folder:
        runner = Runner(subject, Path(folder))
        for batch, outcomes in zip(batches, _map(partial(_check, runner, flags), batches, jobs), strict=True):
            for seed, outcome in zip(batch, outcomes, strict=True):
                summary.programs += 1
                summary.loops.update(outcome.loops)
                if outcome.parallel:
                    summary.parallel.append(seed)
                if outcome.fault:
                    used = tuple(flags or flags_for(seed))
                    summary.failures.append(Failure(seed, used, outcome.fault, outcome.detail, outcome.worker))
            if progress:
                progress(summary)
        if keep:
            summary.failures = [
                _save(runner, failure, keep, rank < most_shrunk) for rank, failure in enumerate(summary.failures)
            ]
    return summary
