"""Reads instructions quickly, by parsing each shape once.

Most of a file's instructions differ from an earlier one only in the names of their values and in their metadata.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from xcc.cfe.llvm_syntax import Instruction, Layout, Line, Local, Value
from xcc.ir.records import dataclass

_LOCAL = re.compile(r"%(?!struct\.|union\.)([-\w.$]+)")
_METADATA = re.compile(r", !([a-zA-Z][\w.]*) (!\d+)")


@dataclass(frozen=True, slots=True)
class _Shape:
    """Each number is a place among the names of a line."""

    model: Instruction
    operands: tuple[tuple[int, int], ...]  # those that are names, by their positions
    labels: tuple[int, ...]


class InstructionReader:
    def __init__(self, named_type: Callable[[str], Layout]) -> None:
        self._named_type = named_type
        self._shapes: dict[str, _Shape | None] = {}

    def read(self, text: str) -> Instruction:
        """What `Line.instruction` gives. Instructions of one shape share their lists, so none may be changed."""
        parts = _LOCAL.split(text.partition(", !")[0])
        key = "%".join(parts[::2])
        if key not in self._shapes:
            self._shapes[key] = self._shape(parts[::2])
        if not (shape := self._shapes[key]):
            return Line(text, self._named_type).instruction()
        model, names = shape.model, parts[1::2]
        operands = model.operands.copy()
        for position, place in shape.operands:
            like = operands[position]
            operands[position] = Value(like.type, Local(names[place]), like.copied, like.returned)
        labels = [names[place] for place in shape.labels] if shape.labels else model.labels
        metadata = dict(_METADATA.findall(text))
        return Instruction(model.opcode, model.result and names[0], model.type, operands, labels, model.words, metadata)

    def _shape(self, between: list[str]) -> _Shape | None:
        """None where a name might be more than an operand or a label. No type is called `$0`."""
        text = "".join(f"{part}%${place}" for place, part in enumerate(between[:-1])) + between[-1]
        if '"' in text:
            return None
        model = Line(text, self._named_type).instruction()
        operands = [(position, value.local) for position, value in enumerate(model.operands) if value.local]
        names = [name for name in (model.result, *(name for _, name in operands), *model.labels) if name]
        if model.opcode == "unknown" or len(names) != len(between) - 1 or any(name[0] != "$" for name in names):
            return None
        places = tuple((position, int(name[1:])) for position, name in operands)
        return _Shape(model, places, tuple(int(label[1:]) for label in model.labels))
