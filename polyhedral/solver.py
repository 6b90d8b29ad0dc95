"""The one context of isl. Importing isl is slow, so modules that every loop needs import this only to ask it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

import islpy as isl

from xcc.ir.verdict import NOWHERE, Loc, Reason, Refuse

CONTEXT = isl.Context()  # sets of different contexts must never meet


class Budget:
    """Operations of isl, for all the questions that are asked under it. isl has one count, so budgets take turns."""

    def __init__(self, operations: int) -> None:
        self._operations = operations
        self._is_started = False

    @contextmanager
    def spending(self, loc: Loc = NOWHERE) -> Iterator[None]:
        """Refuses the loop if it runs out. Within another budget, that one pays."""
        if CONTEXT.get_max_operations():
            yield
            return
        if not self._is_started:
            self._is_started = True
            CONTEXT.reset_operations()
        CONTEXT.set_max_operations(self._operations)
        try:
            yield
        except isl.Error as error:
            if "maximal number of operations" not in str(error):
                raise
            raise Refuse(Reason.BUDGET, "isl ran out of its budget of operations", loc) from None
        finally:
            CONTEXT.set_max_operations(0)


def kind_name(kind: object) -> str:
    """That of a member of one of islpy's enumerations, which its type stubs take for integers."""
    assert isinstance(kind, Enum)
    return kind.name.removesuffix("_")
