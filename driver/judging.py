"""Takes a file's loops through the front end and the proof, the likeliest to be hot first, within a budget.

The budget counts steps, so a source always gives the same object. It grows with the file, as clang's own time does.
A step is one of LLVM's instructions converted, about a tenth of a millisecond. A first look (`cfe.outlook`) rules
out many loops for next to nothing, and says which part of the budget each of the others may draw on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from enum import Enum

from xcc.cfe.front_end import FrontEnd
from xcc.cfe.loops import SourceLoop, ancestors
from xcc.cfe.outlook import Doubt, Outlook
from xcc.cfe.region import MOST_INSTRUCTIONS, TOO_LARGE
from xcc.cfe.runs import functions_leading_to
from xcc.cfe.tokens import Source
from xcc.driver.cursors import NOT_WORTH_A_TEST, is_little_cursor
from xcc.ir.options import Options
from xcc.ir.plan import Plan, Region
from xcc.ir.records import replace
from xcc.ir.verdict import NOT_OPTIMISED, OVER_BUDGET, TOO_SHORT, Reason, Refusal
from xcc.ir.verify import verify_plan, verify_region
from xcc.ir.walk import statements


class _Part(Enum):
    LONG = "loops whose constant bounds show that they run long"
    NESTS = "other nests of counting loops"
    SMALL_NESTS = "the small ones that are then left"
    FLAT = "loops with no loop inside"
    TINY_FLAT = "the least of those: a file may have hundreds, and few repay a launch"
    DOUBTFUL_NESTS = (
        "nests that are seldom parallel, as they may print or call through a pointer, or are large `while`s"
    )
    LONG_SHOTS = "loops that may meet anything else that no kernel can do, or that do not look as if they count"
    HUGE_FILE = "the tiny loops that are then left, where clang itself takes long enough to cover them"
    REASONS = "for the audit alone, to tell why a loop that was passed over could not be parallel anyway"


# Steps for a program's main file and for any other, and for how many of its instructions there is one more.
_BUDGET = {
    _Part.LONG: (80_000, 80_000, 4),
    _Part.NESTS: (30_000, 18_000, 8),
    _Part.SMALL_NESTS: (10_000, 4_000, 16),
    _Part.FLAT: (12_000, 4_000, 16),
    _Part.TINY_FLAT: (10_000, 5_000, 8),
    _Part.DOUBTFUL_NESTS: (8_000, 3_000, 32),
    _Part.LONG_SHOTS: (2_000, 1_000, 32),
    _Part.HUGE_FILE: (-15_000, -15_000, 2),
    _Part.REASONS: (60_000, 60_000, 4),
}
_STEPS_PER_STATEMENT = 5  # in the proof
_STEPS_PER_INSTRUCTION = 2  # about what a loop takes in all
_STEPS_PER_LAUNCH = 300  # to write and compile its guard and its plain kernel

# In instructions of the unoptimised IR, of which a core runs some twenty in a nanosecond.
_TINY_LOOP, _SMALL_LOOP = 150, 600
_LEAST_WORK, _LEAST_WORK_OF_FEW, _LONG_RUN = 1000, 40_000, 200_000
_FEW_ITERATIONS = 32
_WHILES = ("while", "do")

_NO_BUDGET = Refusal(Reason.BUDGET, OVER_BUDGET)


class Judge:
    def __init__(self, source: Source, loops: Sequence[SourceLoop], front_end: FrontEnd, options: Options) -> None:
        self._source, self._loops, self._front_end, self._options = source, loops, front_end, options
        size = front_end.instructions
        self._left = {
            part: options.budget * ((main if options.has_main else other) + size // each)
            for part, (main, other, each) in _BUDGET.items()
        }
        self._own_steps = 0
        self._results: dict[int, Plan | Refusal] = {}
        self._passed_over: list[SourceLoop] = []
        self._parents = {loop.parent for loop in loops}
        self._looping = functions_leading_to(source, loops)
        self._serial_starts = [it.start for it in loops if it.refusal and it.refusal.reason is Reason.PRAGMA_SERIAL]

    def results(self) -> list[Plan | Refusal]:
        """A loop inside a parallel one runs by itself only if that one does not, so it comes last."""
        waiting: dict[int, SourceLoop] = {}
        for loop in self._by_promise():
            if loop.parent in waiting or self._is_spare(loop):
                waiting[loop.number] = loop
            else:
                self._results[loop.number] = self._judged(loop)
        for loop in sorted(waiting.values(), key=self._is_flat):
            self._results[loop.number] = self._judged(loop)
        return [self._results[loop.number] for loop in self._loops]

    def explained(self) -> list[Plan | Refusal]:
        """The same verdicts, with the proof's own reasons. Ask last, so that asking cannot change the object."""
        explained = dict(self._results)
        for loop in sorted(self._passed_over, key=lambda loop: self._front_end.outlook(loop).size):
            if self._options.explains and self._left[_Part.REASONS] > 0:
                result = self._charged(loop, _Part.REASONS)
                explained |= {loop.number: result} if isinstance(result, Refusal) else {}
        return [explained[loop.number] for loop in self._loops]

    def _by_promise(self) -> list[SourceLoop]:
        """Whole nests, each from the outside in: those with the most levels of counting loops, then the longest."""
        levels: Counter[int] = Counter()
        outermost = {}
        for loop in self._loops:
            nest = [loop, *ancestors(loop, self._loops)]
            top = outermost[loop.number] = nest[-1]
            calls_loops = loop.number not in self._parents and not self._is_flat(loop)
            levels[top.number] = max(levels[top.number], sum(it.counts for it in nest) + loop.counts * calls_loops)

        def rank(loop: SourceLoop) -> tuple[int, int, int]:
            top = outermost[loop.number]
            length = (self._source.token_at(top.end - 1) or 0) - (self._source.token_at(top.start) or 0)
            return -levels[top.number], -length, loop.number

        return sorted(self._loops, key=rank)

    def _is_flat(self, loop: SourceLoop) -> bool:
        return loop.number not in self._parents and self._looping.isdisjoint(
            self._source.words_between(loop.start, loop.end)
        )

    def _is_nested(self, loop: SourceLoop) -> bool:
        return any(isinstance(self._results[outer.number], Plan) for outer in ancestors(loop, self._loops))

    def _holds_serial(self, loop: SourceLoop) -> bool:
        """In a new order, the loop that a pragma keeps sequential might be the one to be shared out."""
        return any(loop.start < start < loop.end for start in self._serial_starts)

    def _is_spare(self, loop: SourceLoop) -> bool:
        """Whether an enclosing loop is likely to do its work. One in a new order, or in doubt, often declines."""
        plans = [
            plan for outer in ancestors(loop, self._loops) if isinstance(plan := self._results[outer.number], Plan)
        ]
        return any(self._is_flat(loop) or not (plan.stages or plan.is_doubtful) for plan in plans)

    def _judged(self, loop: SourceLoop) -> Plan | Refusal:
        options = self._options.within(loop.par)
        if options.only_blocks and not options.is_required:
            return loop.refusal or Refusal(Reason.NOT_ENABLED, NOT_OPTIMISED)
        if refusal := loop.refusal or self._front_end.obstacle(loop):
            return refusal
        if options.is_required:
            return self._analysed(loop)
        outlook = self._front_end.outlook(loop)
        if (refusal := _ruled_out(outlook)) or not (part := self._part_for(loop, outlook)):
            self._passed_over += [loop] * (refusal is not TOO_LARGE)
            return refusal or _NO_BUDGET
        result = self._charged(loop, part)
        if options.has_main or options.budget != 1 or part is _Part.LONG or loop.par or not isinstance(result, Plan):
            return result
        return NOT_WORTH_A_TEST if self._is_flat(loop) and is_little_cursor(self._source, loop, result) else result

    def _part_for(self, loop: SourceLoop, outlook: Outlook) -> _Part | None:
        """A likely loop may overdraw its part, so that there is no such loop too large to be the first."""
        is_nest, size = not self._is_flat(loop), outlook.size
        is_large_while = size > _SMALL_LOOP and self._source.word(self._source.token_at(loop.start) or 0) in _WHILES
        if (outlook.doubt or not loop.counts or is_large_while) and size > _TINY_LOOP:
            has_hope = loop.counts and is_nest and outlook.doubt < Doubt.GRAVE
            part = _Part.DOUBTFUL_NESTS if has_hope else _Part.LONG_SHOTS
            return part if self._left[part] >= _STEPS_PER_INSTRUCTION * size else None
        if is_nest:
            parts = [_Part.NESTS, _Part.SMALL_NESTS][: 1 + (size <= _SMALL_LOOP)]
        else:
            parts = [_Part.FLAT if size > _TINY_LOOP else _Part.TINY_FLAT]
        if (outlook.trips or 0) * size >= _LONG_RUN and not self._is_spare(loop):
            parts.insert(0, _Part.LONG)
        parts += [_Part.HUGE_FILE] * (size <= _TINY_LOOP)
        return next((part for part in parts if self._left[part] > 0), None)

    def _charged(self, loop: SourceLoop, part: _Part) -> Plan | Refusal:
        before = self._steps()
        result = self._analysed(loop)
        is_wasted = part is _Part.FLAT and isinstance(result, Refusal)  # then its neighbours will probably be too
        self._left[part] -= (self._steps() - before) * (3 if is_wasted else 1)
        return result

    def _analysed(self, loop: SourceLoop) -> Plan | Refusal:
        try:
            region = self._front_end.region(loop)
            return self._proved(loop, region, self._options.within(loop.par)) if isinstance(region, Region) else region
        except Exception as error:
            error.add_note(f"while analysing the loop at {loop.loc}")
            if self._options.strict:
                raise
            return Refusal(Reason.INTERNAL_ERROR, f"{type(error).__name__}: {error}")

    def _steps(self) -> int:
        return self._front_end.steps + self._own_steps

    def _proved(self, loop: SourceLoop, region: Region, options: Options) -> Plan | Refusal:
        from xcc.polyhedral.prove import prove  # slow to import, and some files have no use for it

        self._own_steps += _STEPS_PER_STATEMENT * sum(1 for _ in statements(region.body))
        verify_region(region)
        is_nested = self._is_nested(loop)
        result = prove(region, options, is_nested=is_nested or self._holds_serial(loop))
        if isinstance(result, Plan):
            result = replace(result, is_nested=is_nested)
            verify_plan(result)
            self._own_steps += _STEPS_PER_LAUNCH
        return result


def _ruled_out(outlook: Outlook) -> Refusal | None:
    if outlook.trips is not None and outlook.work is not None and not outlook.barrier:
        least = _LEAST_WORK_OF_FEW if outlook.trips <= _FEW_ITERATIONS else _LEAST_WORK
        if outlook.trips * outlook.work < least:
            return Refusal(Reason.TOO_LITTLE_WORK, TOO_SHORT)
    return outlook.barrier or (TOO_LARGE if outlook.size > MOST_INSTRUCTIONS else None)
