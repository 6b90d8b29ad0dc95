"""Chooses the parts of a file within which data may stay on a device: its time loops, and its runs of stages."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby

from xcc.cfe.front_end import FrontEnd
from xcc.cfe.loops import SourceLoop
from xcc.cfe.region import MOST_INSTRUCTIONS
from xcc.cfe.runs import Run, functions_leading_to
from xcc.cfe.tokens import Source
from xcc.codegen.gpu.stays import find_stay
from xcc.ir.plan import Plan, Stay
from xcc.ir.verdict import Reason, Refusal

# A loop that was refused for one of these would be refused as a stay too, after as much work again.
_HOPELESS = frozenset(
    {Reason.UNKNOWN_CALL, Reason.RECURSION, Reason.VOLATILE_OR_ATOMIC, Reason.INLINE_ASSEMBLY, Reason.OPENMP}
    | {Reason.IRREGULAR_CONTROL, Reason.TOO_LARGE, Reason.BUDGET, Reason.UNUSED_CODE, Reason.INTERNAL_ERROR}
)
# If a stay were inlined into the caller of one, a jump out of a signal handler would not close it.
_SET_JUMPS = frozenset({"setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "__builtin_setjmp"})
_LARGEST_IN_DOUBT = 600  # instructions, where only a constant condition could rule out an unknown call
_MOST_TRIED = 64  # statements in one file
_MOST_STEPS = 36_000  # of the front end, for them all


class StayFinder:
    """`results` has the plan or the refusal of each loop, and those `on_devices` have device kernels."""

    def __init__(
        self,
        source: Source,
        front_end: FrontEnd,
        loops: Sequence[SourceLoop],
        results: Sequence[Plan | Refusal],
        on_devices: Collection[int],
    ) -> None:
        self._source, self._front_end, self._loops, self._on_devices = source, front_end, loops, on_devices
        self._plans = {number: plan for number, plan in enumerate(results) if isinstance(plan, Plan)}
        self._hopeless = {at for at, it in enumerate(results) if isinstance(it, Refusal) and it.reason in _HOPELESS}
        self._kernels = [loops[number] for number in on_devices]
        self._callees = functions_leading_to(source, self._kernels)
        self._last_step = front_end.steps + _MOST_STEPS
        self._loud_calls: set[str] = set()  # the functions of which one call could be in no stay: others seldom can
        self._alone: dict[int, Stay | None] = {}

    def stays(self, runs: Sequence[Run]) -> Iterator[tuple[Run, Stay]]:
        """None lies within another, or within a loop that has device kernels."""
        if not self._kernels or not _SET_JUMPS.isdisjoint(self._source.words):
            return
        taken = [(loop.start, loop.end) for loop in self._kernels]
        singles = ((loop,) for loop in self._loops)
        for run in sorted((*runs, *singles), key=lambda run: (run[0].start, -run[-1].end)):
            if any(start <= run[0].start and run[-1].end <= end for start, end in taken):
                continue
            for part in self._quiet_parts(run, 1 + (len(run) > 1)):
                if stay := self._stay(part):
                    taken.append((part[0].start, part[-1].end))
                    yield part, stay

    def _quiet_parts(self, run: Run, fewest: int) -> Iterator[Run]:
        """The stretches of at least `fewest` statements that each could be in a stay. Few are converted to tell."""
        for likely in _stretches(run, self._may_be_quiet, fewest):
            yield from _stretches(likely, self._is_quiet, fewest)

    def _may_be_quiet(self, item: SourceLoop) -> bool:
        if item.number in self._on_devices:
            return True
        holds_kernel = any(item.start < loop.start < item.end for loop in self._kernels)
        may_launch = holds_kernel or not self._callees.isdisjoint(self._source.words_between(item.start, item.end))
        if not may_launch or item.number in self._hopeless or self._callee(item) in self._loud_calls:
            return False
        outlook = self._front_end.outlook(item)
        return not outlook.barrier and outlook.size <= (_LARGEST_IN_DOUBT if outlook.doubt else MOST_INSTRUCTIONS)

    def _is_quiet(self, item: SourceLoop) -> bool:
        call = self._callee(item)
        if item.number in self._on_devices or (call not in self._loud_calls and self._stay((item,))):
            return True
        self._loud_calls |= {call} if call else set()
        return False

    def _callee(self, item: SourceLoop) -> str:
        """The callee of a call, or nothing for a loop."""
        is_call = item.number >= len(self._loops)
        return self._source.word(self._source.token_at(item.start) or 0) if is_call else ""

    def _stay(self, run: Run) -> Stay | None:
        if len(run) == 1 and run[0].number in self._alone:
            return self._alone[run[0].number]
        may_try = len(self._alone) < _MOST_TRIED and self._front_end.steps < self._last_step
        whole = self._front_end.whole(run[0], run[-1]) if may_try else None
        stay = find_stay(whole, self._plans, self._on_devices) if whole else None
        if len(run) == 1:
            self._alone[run[0].number] = stay
        return stay


def _stretches(run: Run, fits: Callable[[SourceLoop], bool], fewest: int) -> Iterator[Run]:
    parts = (tuple(group) for is_fit, group in groupby(run, fits) if is_fit)
    return (part for part in parts if len(part) >= fewest)
