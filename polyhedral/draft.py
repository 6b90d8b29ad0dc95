"""What the passes that build one plan share."""

from __future__ import annotations

from xcc.ir.build import Names
from xcc.ir.nodes import Stmt, Type
from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.dependence import Dependences
from xcc.polyhedral.flow import LoopShape
from xcc.polyhedral.guard import Guard
from xcc.polyhedral.model import Model
from xcc.polyhedral.spelling import Speller


class Draft:
    def __init__(self, model: Model, names: Names) -> None:
        self.model = model
        self.values = model.values
        self.names = names
        self.arrays = Arrays(model.values, model.accesses)
        self.dependences = Dependences(model.values, self.arrays)
        self.guard = Guard(model.values, names)
        self.temporaries: list[Stmt] = []  # the invariant parts of the body's expressions, for the setup
        self.spell = Speller(names, self.temporaries, checked=False)
        self.count = names.var("count", Type.I64)
        self.index = model.counted.var
        self.shapes: dict[int, LoopShape] = {}  # the source of each inner `For`, by its label
        self.private: dict[str, None] = {}  # for the audit
