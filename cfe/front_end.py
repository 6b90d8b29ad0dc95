"""The front end's entry point: the regions of one preprocessed file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import takewhile
from typing import TypeVar

from xcc.cfe.library import is_used_by_launches
from xcc.cfe.llvm_module import Module
from xcc.cfe.llvm_syntax import Instruction, UnreadableError
from xcc.cfe.locals import Locals, Program
from xcc.cfe.loops import SourceLoop, function_bodies
from xcc.cfe.marked import BEGIN, FLAGS, MarkedCopy, depends_on_lines
from xcc.cfe.outlook import Outlook, Scout
from xcc.cfe.region import FileFacts, extract_region, extract_whole
from xcc.cfe.spelling import spell_access
from xcc.cfe.split_sums import SplitSums
from xcc.cfe.tokens import ASM_KEYWORDS, Source, is_name
from xcc.cfe.unused import UNUSED
from xcc.ir.nodes import Site
from xcc.ir.options import Options
from xcc.ir.plan import Binding, Port, Region, Target, Whole
from xcc.ir.verdict import Reason, Refusal, Refuse

_Part = TypeVar("_Part")

MOST_FUNCTION_LINES = 400_000  # of unoptimised IR
_FUSING = frozenset({"fma", "fma4"})
_TAGS = {"short": "short", "int": "int", "long": "long", "long long": "long", "float": "float", "double": "double"}
_ASM_LABEL = re.compile(r'asm(?:__)?\s*\(\s*(?:""\s*)?"([\w.$]+)"\s*\)')


class FrontEnd:
    """`to_llvm(text, flags)` compiles preprocessed text to textual LLVM IR."""

    def __init__(
        self,
        source: Source,
        loops: Sequence[SourceLoop],
        to_llvm: Callable[[bytes, tuple[str, ...]], str],
        options: Options,
    ) -> None:
        self._source = source
        self._marked = MarkedCopy(source, [loop for loop in loops if loop.is_legible])
        self._module = Module(to_llvm(self._marked.text.encode("latin-1"), FLAGS))
        self._sites: dict[tuple[str, str], Site] = {}
        self._tag = cache(self._tag_of)
        self._uses_positions = depends_on_lines(source.text)
        self.target = Target(self._module.arch, self._module.features(BEGIN), self._module.system)
        features = self._module.features
        self._inlined_elsewhere = self._module.reached_from(lambda f: bool((features(f) ^ features(BEGIN)) & _FUSING))
        self._under_launches = self._module.reached_from(is_used_by_launches)
        is_at_risk = self.target.arch == "aarch64" and options.vectorises and not options.fast_math
        self._split_sums = SplitSums(source, to_llvm) if is_at_risk else None
        self._scout = Scout(self._module, lambda place: self._site(Instruction("br", metadata={"dbg": place})).loc)
        self._file = FileFacts(
            program=Program(self._module),
            fuses=self.target.arch == "aarch64" or bool(self.target.features & _FUSING),
            is_split_sum=self._is_split_sum,
            fast_math=options.fast_math,
            pointer_targets=self._scout.pointer_targets,
            site=self._site,
            hidden_names=frozenset(_ASM_LABEL.findall(source.text)) | self._block_scope_externs(),
            source=source,
            count_steps=self._count_steps,
        )
        self.instructions = self._module.total_size
        self.steps = 0  # instructions converted so far

    def _is_split_sum(self, instruction: Instruction) -> bool:
        place = instruction.metadata.get("dbg", "")
        return self._split_sums is not None and self._split_sums.has(
            self._marked.source_offset(*self._module.position(place))
        )

    def _count_steps(self, steps: int) -> None:
        self.steps += steps

    def function_of(self, loop: SourceLoop) -> str:
        return self._module.owners.get(loop.number, [loop.function])[0]

    def kept_alive_by(self, ports: Iterable[Port]) -> frozenset[str]:
        """The symbols that the host C needs in order to pass these, even where clang sees that a loop does not."""
        return self._module.kept_alive_by(it.name for it in ports if it.binding in (Binding.GLOBAL, Binding.SYMBOL))

    def outlook(self, loop: SourceLoop) -> Outlook:
        return self._scout.loop(loop.number)

    def region(self, loop: SourceLoop) -> Region | Refusal:
        return self._extracted(loop, lambda facts: extract_region(self._file, loop, facts))

    def whole(self, first: SourceLoop, last: SourceLoop) -> Whole | None:
        """The statements from `first` to `last`, which follow one another, if they can be read."""
        found = self._extracted(first, lambda facts: extract_whole(self._file, first, last, facts))
        return None if isinstance(found, Refusal) else found

    def obstacle(self, loop: SourceLoop) -> Refusal | None:
        """What rules the loop out before its function is read."""
        name, *clones = self._module.owners.get(loop.number) or [""]
        if not name:
            return UNUSED
        if self._uses_positions:
            return Refusal(Reason.UNSUPPORTED, "the file uses `__builtin_LINE`, or a raw string with directives")
        if clones or self._module.features(name) != self.target.features:
            return Refusal(Reason.UNSUPPORTED, "its function has a `target` attribute")
        if name in self._inlined_elsewhere:
            return Refusal(Reason.UNSUPPORTED, "it may be inlined into a function whose `target` rounds differently")
        if name in self._under_launches:
            return Refusal(Reason.UNSUPPORTED, "it is part of a function of the C library that launches use")
        if self._module.size(name) > MOST_FUNCTION_LINES:
            return Refusal(Reason.TOO_LARGE, f"its function has over {MOST_FUNCTION_LINES} instructions")
        if self._has_register_variable_in_assembly(loop):
            return Refusal(Reason.INLINE_ASSEMBLY, "its function binds a variable to a register")
        return None

    def _extracted(self, loop: SourceLoop, extract: Callable[[Locals], _Part]) -> _Part | Refusal:
        if refusal := self.obstacle(loop):
            return refusal
        try:
            return extract(self._file.program.locals(self.function_of(loop)))
        except Refuse as refuse:
            return refuse.refusal
        except UnreadableError:
            return Refusal(Reason.UNSUPPORTED, "clang's code for its function is not understood")

    def _has_register_variable_in_assembly(self, loop: SourceLoop) -> bool:
        """The host C must drop `register` to take addresses, and for those it cannot."""
        words = self._source.words_of_body(loop.body_span)
        return "register" in words and not words.isdisjoint(ASM_KEYWORDS)

    def _block_scope_externs(self) -> frozenset[str]:
        source, names = self._source, set[str]()
        for _, span in function_bodies(source):
            for at in source.numbers_of({"extern"}, *span):
                names.update(filter(is_name, takewhile(";".__ne__, map(source.word, range(at, span[1])))))
        return frozenset(names)

    def _site(self, instruction: Instruction) -> Site:
        is_access = instruction.opcode in ("load", "store")
        key = (instruction.metadata.get("dbg", ""), instruction.metadata.get("tbaa", "") if is_access else "")
        if key not in self._sites:
            offset = self._marked.source_offset(*self._module.position(key[0]))
            if offset is None:
                self._sites[key] = Site(tag=self._tag(key[1]))
            else:
                start, text = spell_access(self._source, offset)
                self._sites[key] = Site(self._source.locate(start), self._tag(key[1]), text=text)
        return self._sites[key]

    def _tag_of(self, reference: str) -> str | None:
        """The accessed type of a TBAA tag, `!{base, accessed, offset}`. All pointers count as one."""
        parts = re.findall(r"!\d+", self._module.node(reference))
        match = re.match(r'!\{!"([^"]*)"', self._module.node(parts[1])) if len(parts) > 1 else None
        if not match:
            return None
        return "pointer" if re.match(r"any (p\d+ )?pointer|p\d+ ", match[1]) else _TAGS.get(match[1])
