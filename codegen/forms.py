"""Chooses the forms of kernel that a loop gets. The runtime times them against each other."""

from __future__ import annotations

from dataclasses import dataclass

from xcc.codegen.isa import Isa
from xcc.ir.nodes import Body, Call, For, Loop
from xcc.ir.walk import statements


@dataclass(frozen=True, slots=True)
class Kernel:
    """`body` runs a whole tile."""

    form: int
    isas: tuple[Isa, ...]
    description: str
    body: Body
    needs_apart: bool = False
    granule: int = 1


def plain_kernel(tile: Body, isas: tuple[Isa, ...]) -> Kernel:
    """The loop as written, for wider vectors too if clang might vectorise one of its innermost loops."""

    def may_vectorise(loop: For) -> bool:
        return not any(isinstance(stmt, For | Loop | Call) for stmt in statements(loop.body))

    wide = any(isinstance(stmt, For) and may_vectorise(stmt) for stmt in statements(tile))
    return Kernel(0, isas if wide else isas[:1], "plain loop", tile)
