"""A first look at a loop, in the text of clang's IR: how large it is with its callees, and what stands in its way.

That costs a twentieth of converting it. Nothing is proved from it: it only decides which loops are worth the time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import islice

from xcc.cfe.library import may_be_known
from xcc.cfe.llvm_module import NAME, Module
from xcc.cfe.llvm_syntax import Instruction, UnreadableError, unquote
from xcc.cfe.locals import has_final_body
from xcc.cfe.marked import BEGIN, END
from xcc.cfe.platforms import WINDOWS_ASSERTIONS
from xcc.ir.records import dataclass, field
from xcc.ir.verdict import Loc, Reason, Refusal

_CALL = re.compile(rf" call .*?(?:([@%]{NAME})\(| asm )")
_TARGET = re.compile(rf"label %({NAME})")
_LABEL = re.compile(rf"({NAME}):")
_PLACE = re.compile(r"!dbg (!\d+)")
_BARRED = re.compile(
    r" (?:(volatile|atomic|atomicrmw|cmpxchg) |shufflevector |insertelement |fmul [a-z ]*<|fadd [a-z ]*<)"
)
# `i = 2` and then `i < 10`, as the last of one block and the whole of the next.
_FIXED_COUNT = re.compile(
    rf"store i\d+ (\d+), ptr (%{NAME}),.*\n  br label.*\n\n.*\n.* = load i\d+, ptr \2,.*\n(?:.* = [sz]ext .*\n)?"
    r".* = icmp (?:samesign )?[su]l([te]) i\d+ %[\w.]+, (\d+).*\n  br i1 .*$"
)
_OUTPUT = re.compile(r"print|put[sc]|flush|write|log|trace|debug")
_LIBRARY_CALL = 60  # instructions
_MOST_POINTER_TARGETS = 8

UNKNOWN_TARGET = "it calls through a pointer, to a function that is not known"


class Doubt(IntEnum):
    """Whether some pass may meet what no kernel can do."""

    NONE = 0
    SLIGHT = 1  # output or a call through a pointer, which a guard on `verbose` or on the pointer often rules out
    GRAVE = 2


@dataclass(slots=True)
class Outlook:
    size: int = 0  # instructions, with those of each call
    work: int | None = 0  # the most instructions in one pass; None with an inner loop, or a copy of any length
    barrier: Refusal | None = None  # something that no kernel may do, where every pass meets such a thing
    doubt: Doubt = Doubt.NONE
    trips: int | None = None  # the most, if its bounds are constants

    def add(self, part: Outlook) -> None:
        self.size += part.size
        self.work = None if self.work is None or part.work is None else self.work + part.work
        self.doubt = max(self.doubt, part.doubt)


@dataclass(slots=True)
class _Walk:
    """Of the blocks that can be reached without meeting a barrier."""

    outlook: Outlook = field(default_factory=Outlook)
    barriers: list[Refusal] = field(default_factory=list)
    repeats: set[int] = field(default_factory=set)  # the blocks that a jump leads back to
    returns: bool = False


class Scout:
    """`place` gives the user's place for a debug location."""

    def __init__(self, module: Module, place: Callable[[str], Loc]) -> None:
        self._module, self._place = module, place
        self._functions: dict[str, Outlook] = {}
        self._blocks: dict[str, Outlook] = {}
        self._targets: dict[tuple[object, ...], list[str]] = {}  # by the types of a call
        self._known: dict[str, bool] = {}

    def loop(self, number: int) -> Outlook:
        blocks = self._module.loop_text(number).split("\n\n")
        walk = self._walk(blocks)
        outlook, places = walk.outlook, _places(blocks)
        jumps = ((at, places.get(to, at + 1)) for at, text in enumerate(blocks) for to in _TARGET.findall(text))
        heads = [to for at, to in jumps if to <= at]
        head = heads[-1] if heads else None  # the last jump back is the loop's own
        if head is not None and walk.barriers:
            barred = set(heads) - walk.repeats  # the proof takes no inner loop of that kind to be skipped
            if head in barred or (barred and head not in self._walk(blocks, barred).repeats):
                outlook.barrier = walk.barriers[0]
        if walk.repeats - {head}:
            outlook.work = None
        if head == 1 and (fixed := _FIXED_COUNT.search("\n\n".join(blocks[:2]))):
            outlook.trips = int(fixed[4]) + (fixed[3] == "e") - int(fixed[1])
        return outlook

    def pointer_targets(self, call: Instruction) -> list[str]:
        """Of the first few functions that have the call's type and their address taken, those that a kernel may run."""
        types = (call.type, *((value.type, value.copied) for value in call.operands[:-1]))
        if types not in self._targets:  # a large file has thousands of such calls, and of such functions
            module = self._module
            fitting = islice((name for name in module.address_taken if self._fits(name, call)), _MOST_POINTER_TARGETS)
            self._targets[types] = [it for it in fitting if self._calls_only_known(it) and has_final_body(module, it)]
        return self._targets[types]

    def _fits(self, name: str, call: Instruction) -> bool:
        try:
            return self._module.signature(name).fits(call)
        except UnreadableError:
            return False

    def _calls_only_known(self, name: str) -> bool:
        """False only if converting the function is sure to meet a call that is refused, or one through a pointer."""
        if not self._module.defines(name):
            return name.startswith("llvm.") or may_be_known(name) or name in WINDOWS_ASSERTIONS
        if name not in self._known:
            self._known[name] = False  # the answer within a recursion
            blocks = _surviving(self._module.body(name).split("\n\n"))
            callees = (call[1] or "" for text in blocks for call in _CALL.finditer(text))
            self._known[name] = all(it.startswith("@") and self._calls_only_known(unquote(it)) for it in callees)
        return self._known[name]

    def _function(self, name: str) -> Outlook:
        if name not in self._functions:
            self._functions[name] = Outlook(work=None, doubt=Doubt.GRAVE)  # the answer within a recursion
            walk = self._walk(self._module.body(name).split("\n\n"))
            if walk.repeats:
                walk.outlook.work = None
            if walk.barriers and not walk.returns:
                walk.outlook.barrier = walk.barriers[0]
            self._functions[name] = walk.outlook
        return self._functions[name]

    def _walk(self, blocks: list[str], avoided: Iterable[int] = ()) -> _Walk:
        walk, places, reached, pending = _Walk(), _places(blocks), {0, *avoided}, [0]
        while pending:
            text = blocks[at := pending.pop()]
            if _ends_program(text):  # a failed assertion or the like, which a guard may rule out
                continue
            if text not in self._blocks:
                self._blocks[text] = self._block(text)
            walk.outlook.add(block := self._blocks[text])
            if block.barrier:
                walk.barriers.append(block.barrier)
                continue
            walk.returns |= text.startswith("\n  ret ", text.rfind("\n"))
            for to in [places[label] for label in _TARGET.findall(text)[::-1] if label in places]:
                if to <= at:
                    walk.repeats.add(to)
                if to not in reached:
                    reached.add(to)
                    pending.append(to)
        return walk

    def _block(self, text: str) -> Outlook:
        size = text.count("\n") - text.count("dbg_") - text.count("@llvm.dbg.")
        outlook = Outlook(size, size)
        barred = _BARRED.search(text)
        for call in _CALL.finditer(text, 0, barred.start() if barred else len(text)):
            outlook.add(callee := self._call(call))
            if callee.barrier:
                outlook.barrier = callee.barrier
                return outlook
        if barred and barred[1]:
            return self._barred(barred, Reason.VOLATILE_OR_ATOMIC, "it makes a volatile or atomic access")
        return self._barred(barred, Reason.UNSUPPORTED, "it computes with vectors") if barred else outlook

    def _call(self, call: re.Match[str]) -> Outlook:
        if not call[1]:
            return self._barred(call, Reason.INLINE_ASSEMBLY, "it holds inline assembly")
        name = unquote(call[1])
        if call[1][0] == "%":
            it = self._module.instruction(_line_of(call))
            if it.opcode != "call" or self.pointer_targets(it):
                return Outlook(work=None, doubt=Doubt.SLIGHT)
            return self._barred(call, Reason.UNKNOWN_CALL, UNKNOWN_TARGET, Doubt.SLIGHT)
        if name.startswith("llvm.x86."):
            return self._barred(call, Reason.UNSUPPORTED, f"it uses the operation `{name}`")
        if name in (BEGIN, END) or name.startswith("llvm.dbg."):
            return Outlook()
        if self._module.defines(name):
            return self._function(name)
        if name.startswith("llvm.") or may_be_known(name):
            return Outlook(work=None if "mem" in name or "alloc" in name else _LIBRARY_CALL)
        doubt = Doubt.SLIGHT if _OUTPUT.search(name) else Doubt.GRAVE
        return self._barred(call, Reason.UNKNOWN_CALL, f"it calls `{name}`, whose effects are unknown", doubt)

    def _barred(self, found: re.Match[str], reason: Reason, why: str, doubt: Doubt = Doubt.GRAVE) -> Outlook:
        place = _PLACE.search(_line_of(found))
        return Outlook(barrier=Refusal(reason, why, self._place(place[1] if place else "")), doubt=doubt)


def _line_of(found: re.Match[str]) -> str:
    text = found.string
    return text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].strip()


def _surviving(blocks: list[str]) -> list[str]:
    """The blocks, less those from which every path ends in a call that does not return."""
    places, fatal = _places(blocks), set[int | None]()
    for at, text in reversed(list(enumerate(blocks))):
        targets = [places.get(label) for label in _TARGET.findall(text)] if fatal else []
        if _ends_program(text) or (targets and fatal.issuperset(targets)):
            fatal.add(at)
    return [text for at, text in enumerate(blocks) if at not in fatal]


def _ends_program(block: str) -> bool:
    return block.startswith("\n  unreachable", block.rfind("\n"))


def _places(blocks: list[str]) -> dict[str, int]:
    """The number of each block but the first, by its label."""
    return {label[1]: at for at, text in enumerate(blocks) if at and (label := _LABEL.match(text))}
