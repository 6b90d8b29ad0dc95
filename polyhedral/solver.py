"""The one context of isl. Importing isl is slow, so modules that every loop needs import this only to ask it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

import islpy as isl

from xcc.ir.verdict import NOWHERE, Loc, Reason, Refuse

CONTEXT = isl.Context()  # sets of different contexts must never meet


@contextmanager
def budget(operations: int, loc: Loc = NOWHERE) -> Iterator[None]:
    """Refuses the loop if isl needs more than that. Budgets do not nest."""
    CONTEXT.reset_operations()
    CONTEXT.set_max_operations(operations)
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
