"""Runs the stages in order, from preprocessed C to host C, kernels and verdicts.

Importing a stage takes as long as clang takes over a small file, so each waits until a file needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from xcc.cfe.headers import without_unused_header_functions
from xcc.cfe.hopeless import refusals_by_tokens
from xcc.cfe.jumps import has_plain_entry
from xcc.cfe.loops import SourceLoop, ancestors, find_loops, function_bodies
from xcc.cfe.runs import Run, find_runs
from xcc.cfe.tokens import LINE_MARKER, Source
from xcc.ir.options import Options
from xcc.ir.records import dataclass, replace
from xcc.ir.verdict import Loc, Outcome, Refusal, Verdict

if TYPE_CHECKING:
    from xcc.codegen.gpu.embed import Devices
    from xcc.codegen.gpu.kernel import Code
    from xcc.codegen.host import Bracket
    from xcc.codegen.timers import Timer
    from xcc.ir.plan import Plan, Stay


@dataclass(frozen=True, slots=True)
class Translation:
    """`host` is empty if no loop is parallel: then the original object is the result."""

    verdicts: tuple[Verdict, ...]
    host: bytes = b""  # preprocessed C, for the user's flags
    kernels: str = ""  # C, for xcc's flags
    stubs: bytes = b""  # appended to `host`, lets it link without `kernels`
    plans: str = ""  # the IR of the plans, readable
    codes: tuple[tuple[Loc, Code], ...] = ()  # of the kernels for devices, each with its loop's place
    kept_alive: frozenset[str] = frozenset()  # the symbols that the launches themselves refer to


@dataclass(frozen=True, slots=True)
class _Made:
    """What the back ends made of one plan."""

    forms: tuple[str, ...]
    devices: Devices
    stays: tuple[Loc, ...]


def translate(preprocessed: bytes, to_llvm: Callable[[bytes, tuple[str, ...]], str], options: Options) -> Translation:
    """`to_llvm(text, flags)` compiles preprocessed text to textual LLVM IR, with the user's
    flags and then `flags`. It is not called for a file that has no loop."""
    source = Source(without_unused_header_functions(preprocessed))
    loops = _loops_of(source, openmp=options.openmp)
    refusals = refusals_by_tokens(source, loops, only_unused=options.profile or options.only_blocks)
    if refusals is not None:
        return Translation(_verdicts(source, loops, [loop.function for loop in loops], refusals, {}))

    from xcc.cfe.front_end import FrontEnd
    from xcc.driver.judging import Judge

    runs = find_runs(source, loops) if set(options.workers) - {"cpu"} else []
    calls = [item for run in runs for item in run if item.number >= len(loops)]
    front_end = FrontEnd(source, [*loops, *calls], to_llvm, options)
    has_main = any(name == "main" for name, _ in function_bodies(source))
    options = replace(options, has_main=has_main, orders_zeros=front_end.target.arch == "aarch64")
    judge = Judge(source, loops, front_end, options)
    results = judge.results()
    functions = [front_end.function_of(loop) for loop in loops]
    proved = [(loop, result) for loop, result in zip(loops, results, strict=True) if not isinstance(result, Refusal)]
    timers = _timers(source, loops, results, options) if options.profile else []
    if not proved and not timers:
        return Translation(_verdicts(source, loops, functions, judge.explained(), {}))

    from xcc.codegen.gpu.stay_unit import emit_stays
    from xcc.codegen.host import Launch, emit_host, unique_symbol
    from xcc.codegen.kernels import emit_kernels
    from xcc.codegen.widths import widened
    from xcc.driver.stays import StayFinder
    from xcc.ir.printer import show_plan
    from xcc.runtime.build import abi_header

    plans = "\n".join(show_plan(plan) for _, plan in proved)
    digest = _digest(source, plans, front_end.target.features, options)
    symbols = {loop.number: f"xcc_loop_{digest}_{loop.number}" for loop, _ in proved}
    named = [(symbols[loop.number], plan) for loop, plan in proved]
    unit = emit_kernels(named, front_end.target, abi_header(), options)
    devices = dict(zip(symbols, unit.devices, strict=True))
    # A loop that only another machine can run would drive a stay's data off a card.
    has_gpus = bool(set(options.workers) - {"cpu", "remote"})
    on_devices = [number for number, its in devices.items() if its.plan and (its.plan.kernel or not has_gpus)]

    stays = list(StayFinder(source, front_end, loops, results, on_devices).stays(runs))
    brackets = [_bracket(f"xcc_stay_{digest}_{at}", *found, source, symbols, options) for at, found in enumerate(stays)]
    places = {number: tuple(run[0].loc for run, stay in stays if number in stay.members) for number in symbols}
    launches = [
        Launch(symbols[it.number], plan, it.start, it.end, source.line_marker(it.start), bool(places[it.number]))
        for it, plan in proved
    ]
    changed = {loop.body_span for loop, _ in proved} | {run[0].body_span for run, _ in stays}
    host = emit_host(source.text, launches, brackets, timers, source.register_keywords(changed), front_end.target)

    made = {
        number: _Made(forms, devices[number], places[number] if number in on_devices else ())
        for number, forms in zip(symbols, unit.descriptions, strict=True)
    }
    codes = tuple((loops[at].loc, code) for at in devices for its in devices[at].codes.values() for code in its)
    text, stubs = host.text.encode("latin-1"), host.stubs.encode("latin-1")
    kernels = widened(unit.text + emit_stays(brackets), front_end.target) + unique_symbol(digest, front_end.target)
    verdicts = _verdicts(source, loops, functions, judge.explained(), made)
    inputs = (*(plan.inputs for _, plan in proved), *(stay.inputs for _, stay in stays))
    kept_alive = front_end.kept_alive_by(port for ports in inputs for port in ports)
    return Translation(verdicts, text, kernels, stubs, plans, codes, kept_alive)


def _loops_of(source: Source, *, openmp: bool) -> list[SourceLoop]:
    """Raises `SourceError` for a malformed pragma."""
    loops = find_loops(source, openmp=openmp)
    if "xcc" not in source.text:
        return loops
    from xcc.cfe.directives import with_directives

    return with_directives(source, loops)


def _digest(source: Source, plans: str, features: frozenset[str], options: Options) -> str:
    """For the loops' symbols. Those are weak, so two objects that share one must share its meaning too."""
    import hashlib

    from xcc.codegen.host import ENTRY_CONVENTION

    for old, new in options.prefix_map:  # a build in another folder must give the same object
        plans = plans.replace(old, new)
    choices = (ENTRY_CONVENTION, options.simd, options.fast_math, options.workers, options.budget, sorted(features))
    text = LINE_MARKER.sub("", source.text).encode("latin-1")
    return hashlib.sha256(repr((plans, *choices)).encode() + text).hexdigest()[:16]


def _timers(
    source: Source, loops: Sequence[SourceLoop], results: Sequence[Plan | Refusal], options: Options
) -> list[Timer]:
    """A loop within a parallel one is part of that one's time."""
    from xcc.codegen.timers import Timer

    timed = (it for it in loops if it.is_legible and not _is_inside(it, loops, results) and has_plain_entry(source, it))
    return [Timer(options.mapped(loop.loc), loop.start, loop.end, source.line_marker(loop.start)) for loop in timed]


def _bracket(
    symbol: str, run: Run, stay: Stay, source: Source, symbols: Mapping[int, str], options: Options
) -> Bracket:
    from xcc.codegen.host import Bracket

    first, members = run[0], tuple(symbols[number] for number in stay.members)
    resume = source.line_marker(first.start)
    return Bracket(symbol, stay, first.start, run[-1].end, resume, options.mapped(first.loc), first.function, members)


def refuse_all(preprocessed: bytes, refusal: Refusal) -> tuple[Verdict, ...]:
    """The verdicts of a file that is not analysed."""
    source = Source(preprocessed)
    loops = _loops_of(source, openmp=False)
    return _verdicts(source, loops, [loop.function for loop in loops], [refusal] * len(loops), {})


def _is_inside(loop: SourceLoop, loops: Sequence[SourceLoop], results: Sequence[Plan | Refusal]) -> bool:
    """Whether a parallel loop encloses it."""
    return any(not isinstance(results[outer.number], Refusal) for outer in ancestors(loop, loops))


def _verdicts(
    source: Source,
    loops: Sequence[SourceLoop],
    functions: Sequence[str],
    results: Sequence[Plan | Refusal],
    made: Mapping[int, _Made],
) -> tuple[Verdict, ...]:
    verdicts = []
    for loop, function, result in zip(loops, functions, results, strict=True):
        last_file, last_line = source.position(loop.end - 1)
        verdict = Verdict(
            loop.loc, function, loop.depth, Outcome.PARALLEL, last_line=last_line * (last_file == loop.loc.file)
        )
        if isinstance(result, Refusal):
            outcome = Outcome.INSIDE if _is_inside(loop, loops, results) else Outcome.SERIAL
            verdicts.append(replace(verdict, outcome=outcome, refusal=result))
            continue
        its = made[loop.number]
        verdict = replace(verdict, guards=result.guards, reductions=result.reductions, private=result.private)
        verdict = replace(verdict, kernels=its.forms, schedule=result.stages.notes if result.stages else ())
        workers, excluded = ("cpu", *its.devices.codes), tuple(its.devices.excluded.items())
        verdicts.append(replace(verdict, workers=workers, excluded=excluded, stays=its.stays))
    if any(loop.par for loop in loops):
        from xcc.cfe.block_verdicts import in_block

        return tuple(in_block(source, loop, verdict) for loop, verdict in zip(loops, verdicts, strict=True))
    return tuple(verdicts)
