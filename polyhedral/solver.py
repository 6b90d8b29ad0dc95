"""The one context of isl. Importing isl is slow, so modules that every loop needs import this only to ask it.

The others take `isl` from here too.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from importlib.machinery import PathFinder
from types import ModuleType

from xcc.ir.verdict import NOWHERE, Loc, Reason, Refuse

__all__ = ["CONTEXT", "Budget", "isl", "kind_name"]


def _tell_islpy_its_version() -> None:
    """It would ask `importlib.metadata`, which is slower to import than isl. The answer is in a folder's name."""
    spec = PathFinder.find_spec("islpy")
    if "islpy" in sys.modules or spec is None or spec.origin is None:
        return
    with suppress(OSError):
        beside = os.listdir(os.path.dirname(os.path.dirname(spec.origin)))
        found = [match[1] for name in beside if (match := re.fullmatch(r"islpy-(2026(?:\.\d+)+)\.dist-info", name))]
        if len(found) == 1:  # of a year whose `islpy.version` is known to hold just these
            module = sys.modules["islpy.version"] = ModuleType("islpy.version")
            vars(module).update(VERSION_TEXT=found[0], VERSION=tuple(map(int, found[0].split("."))), VERSION_STATUS="")


_tell_islpy_its_version()
import islpy as isl  # noqa: E402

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
        except Exception:
            _check_budget(loc)
            raise
        else:
            _check_budget(loc)
        finally:
            CONTEXT.set_max_operations(0)


def _check_budget(loc: Loc) -> None:
    """An error need not name its cause, or be one of isl's.

    The parser takes the end of the budget for a fault of syntax, and a text that isl could not make comes as None.
    """
    try:
        isl.Val.one(CONTEXT)  # one more operation
    except isl.Error:
        raise Refuse(Reason.BUDGET, "isl ran out of its budget of operations", loc) from None


def kind_name(kind: object) -> str:
    """That of a member of one of islpy's enumerations, which its type stubs take for integers."""
    assert isinstance(kind, Enum)
    return kind.name.removesuffix("_")
