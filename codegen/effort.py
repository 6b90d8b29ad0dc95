"""Shares a file's compile time among its loops, and tells which should leave their work to others."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum
from math import inf

from xcc.codegen.lanes import weighted
from xcc.codegen.promise import hoped_gain, only_moves_integers
from xcc.codegen.tidy import size_of
from xcc.ir.nodes import Assign, Body, Const, Expr, For, Loop, Var
from xcc.ir.options import Options
from xcc.ir.par import Role
from xcc.ir.plan import Plan
from xcc.ir.verdict import Loc
from xcc.ir.walk import bodies, rewrite, statements, substitute

# In statements and operations. Writing and compiling kernels for 1,500 takes about a second.
_MAJOR, _MINOR, _UNPROMISING = 4_000, 1_200, 400
_FOR_ANY_LOOP = 100
_FOR_A_PROGRAM = 2  # times as much
_LEAST_WORK = 10_000  # operations, which take about as long as a few launches
_LEAST_HOPE, _LEAST_HOPE_IF_MINOR = 2.5, 4.5
LARGE_BODY = 300  # statements and operations, of which each copy in lanes takes clang half a second
_FEW_ITERATIONS = 32  # too few to fill the lanes of every thread
_MOST_OF_THE_WORK = 0.9


class Effort(Enum):
    """How much compile time a loop is worth."""

    FULL = "full"
    FULL_IF_CLEAR = "full if clear"  # if a form is clearly better than the plain loop, and otherwise the best alone
    ONE_FORM = "one form"  # the best, for the first instruction set that is wider than SSE2
    PLAIN = "plain"
    THREADS = "threads"  # the plain loop, for the user's own instruction set, and nothing for devices
    LEAST = "least"  # the same, but optimised for size unless clang may vectorise it

    @property
    def builds_forms(self) -> bool:
        return self in (Effort.FULL, Effort.FULL_IF_CLEAR, Effort.ONE_FORM)

    @property
    def is_for_threads_alone(self) -> bool:
        return self in (Effort.THREADS, Effort.LEAST)


class Budget:
    """What is left for the SIMD forms and device kernels of a file that has `loops` plans.

    Flat, nested and doubtful loops are many, and seldom hot, so they have a part of their own. A file without
    `main` is one of many in its build, and mostly has no hot loop at all. There, the loops that promise little
    divide a small allowance, which is too little for any of them if they are many.
    """

    def __init__(self, options: Options, loops: int) -> None:
        times = options.budget * (_FOR_A_PROGRAM if options.has_main else 1)
        self._left = {False: _MAJOR * times, True: _MINOR * times}
        self._is_one_of_many = not options.has_main
        self._share = inf if options.has_main else _UNPROMISING * times / max(loops, 1)

    def granted(self, wanted: Effort, plan: Plan, launch: For) -> Effort:
        """`launch` is the plan's loop over a tile, and is tidy."""
        if _is_block(plan):
            return wanted
        if _FOR_ANY_LOOP + size_of(plan.body) > self._share and not _is_promising(plan, launch):
            return Effort.LEAST
        if self._left[_is_minor(plan)] <= 0:
            return Effort.THREADS
        if wanted is Effort.FULL and self._is_one_of_many:
            return Effort.ONE_FORM if _is_minor(plan) else Effort.FULL_IF_CLEAR
        return wanted

    def spend(self, plan: Plan, copies: int) -> None:
        """For kernels that hold so many `copies` of its body."""
        self._left[_is_minor(plan)] -= _FOR_ANY_LOOP + size_of(plan.body) * copies


def _is_promising(plan: Plan, launch: For) -> bool:
    if (work := _constant(plan, plan.work)) is not None and work < _LEAST_WORK:
        return False
    if depth_of(plan.body) == 0 and (plan.is_nested or plan.is_doubtful):
        return False
    least = _LEAST_HOPE_IF_MINOR if _is_minor(plan) else _LEAST_HOPE
    return not only_moves_integers(launch.body) and hoped_gain(launch) >= least


def _is_block(plan: Plan) -> bool:
    return plan.par is not None and plan.par.role is Role.ITEMS


def _is_minor(plan: Plan) -> bool:
    return not plan.stages and depth_of(plan.body) < (2 if plan.is_nested or plan.is_doubtful else 1)


def effort_for(plan: Plan, *, yields: bool) -> Effort:
    if yields and _is_split(plan):
        return Effort.THREADS
    if plan.is_nested and size_of(plan.body) > LARGE_BODY:  # the enclosing loop has the same code in lanes
        return Effort.PLAIN
    return Effort.ONE_FORM if plan.is_nested or plan.is_doubtful or yields else Effort.FULL


def coolness(plan: Plan) -> tuple[bool, bool, int, int]:
    """Deep nests come first, then long bodies. A shallow loop within another parallel one seldom runs by itself."""
    depth = depth_of(plan.body)
    return plan.is_doubtful and depth < 2, plan.is_nested and depth < 2, -depth, -size_of(plan.body)


def depth_of(body: Body) -> int:
    return max((depth_of(part) + isinstance(stmt, For | Loop) for stmt in body for part in bodies(stmt)), default=0)


def yielding(plans: Sequence[Plan]) -> list[bool]:
    """Which plans are loops over frames or trials, whose callees do the work in parallel loops of their own.

    Such a loop is parallel only at the price of a copy of each array, or has too few iterations.
    """
    launched = {plan.loc for plan in plans if not plan.is_nested and not plan.is_doubtful}
    may_yield = ((it, (_is_split(it) or _is_short(it)) and not _is_block(it)) for it in plans)
    return [may and _is_covered(plan.body, launched - {plan.loc}) for plan, may in may_yield]


def _is_split(plan: Plan) -> bool:
    return bool(plan.buffers)


def _is_short(plan: Plan) -> bool:
    return (count := _constant(plan, plan.count)) is not None and count <= _FEW_ITERATIONS


def _constant(plan: Plan, var: Var) -> int | None:
    known: dict[Var, Expr] = {}
    for stmt in plan.setup:
        if isinstance(stmt, Assign) and isinstance(value := substitute(stmt.value, known), Const):
            known[stmt.target] = value
    found = known.get(var)
    return found.signed if isinstance(found, Const) else None


def _is_covered(body: Body, launched: Collection[Loc]) -> bool:
    if not any(isinstance(stmt, For) and stmt.loc in launched for stmt in statements(body)):
        return False
    rest = rewrite(body, lambda stmt: () if isinstance(stmt, For) and stmt.loc in launched else (stmt,))
    whole, left = (sum(weight for _, weight in weighted(part)) for part in (body, rest))
    return left <= whole * (1 - _MOST_OF_THE_WORK)
