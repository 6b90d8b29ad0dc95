"""Passes that remove what does nothing: needless jumps, and values that are never used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import compress, count

from xcc.ir.build import negate
from xcc.ir.nodes import Alloc, Assign, Block, Body, Break, Call, Const, For, If, Leave, Load, Loop, Stmt, Store, Var
from xcc.ir.records import replace
from xcc.ir.walk import bodies, breaks_out, contains, falls_through, map_bodies, read_by, rewrite, statements, targets

_PURE = frozenset({Assign, Load, Alloc, If, Block, For, Break})
_LABELLED = (Block, Loop, For)
_STRAIGHT = frozenset({Assign, Load, Store})  # the commonest of the statements that neither nest nor jump


def tidy_control(body: Body) -> Body:
    """Remove jumps to where control goes anyway, unused blocks and unreachable statements.

    A branch that does not come back is left as `if (c) { ...; break; }`, with the other
    branch after it.
    """
    return _tidy(body, frozenset())


def _tidy(body: Body, next_to: frozenset[int]) -> Body:
    """`next_to` are the labels whose breaks lead to where the end of `body` does."""
    result: list[Stmt] = []
    for at, stmt in enumerate(body):
        if type(stmt) in _STRAIGHT:
            result.append(stmt)
            continue
        rest = body[at + 1 :]
        if isinstance(stmt, If) and rest and next_to:
            # In `if (c) { A; continue; } B`, moving B into the else branch makes the jump needless.
            for jumps, stays in ((stmt.then, stmt.otherwise), (stmt.otherwise, stmt.then)):
                if jumps and isinstance(jumps[-1], Break) and jumps[-1].label in next_to:
                    condition = stmt.condition if jumps is stmt.then else negate(stmt.condition)
                    return (*result, *_tidy_statement(If(condition, jumps, stays + rest), next_to))
        if isinstance(stmt, Break) and stmt.label in next_to:
            break
        follows_on = not rest or (isinstance(rest[0], Break) and rest[0].label in next_to)
        made = _tidy_statement(stmt, next_to if follows_on else frozenset())
        result += made
        if not falls_through(made):
            break
    return tuple(result)


def _tidy_statement(stmt: Stmt, next_to: frozenset[int]) -> Body:
    match stmt:
        case If(condition=Const(bits=taken)):
            return _tidy(stmt.then if taken else stmt.otherwise, next_to)
        case If():
            condition, then, otherwise = stmt.condition, _tidy(stmt.then, next_to), _tidy(stmt.otherwise, next_to)
            if not then or (falls_through(then) and not falls_through(otherwise)):
                condition, then, otherwise = negate(condition), otherwise, then
            if not falls_through(then):
                return (If(condition, then), *otherwise)
            return (If(condition, then, otherwise),) if then else ()
        case Block():
            inner = _tidy(stmt.body, next_to | {stmt.label})
            if inner and isinstance(loop := inner[-1], Loop):
                inner = (*inner[:-1], replace(loop, body=_retarget(loop.body, stmt.label, loop.label)))
            # Statements before the first jump need not be in the block.
            first = next((at for at, part in enumerate(inner) if stmt.label in breaks_out((part,))), None)
            return inner if first is None else (*inner[:first], Block(stmt.label, inner[first:]))
    return (map_bodies(stmt, tidy_control),)


def _retarget(body: Body, old: int, new: int) -> Body:
    return rewrite(body, lambda stmt: (Break(new) if type(stmt) is Break and stmt.label == old else stmt,))


def has_effect(stmt: Stmt) -> bool:
    """Whether `stmt` itself matters even if nothing reads the variables it assigns."""
    if type(stmt) in _PURE:
        return False
    if isinstance(stmt, Call):
        return stmt.sets_errno
    if isinstance(stmt, Loop):  # C lets a compiler assume that a loop ends, if it can end
        return not breaks_out(stmt.body) and not contains(stmt.body, Leave)
    return True


def remove_dead(body: Body, wanted: Iterable[Var] = (), matters: Callable[[Stmt], bool] = has_effect) -> Body:
    """Keep the statements that `matters` picks, and all that they or `wanted` depend on.

    Every assignment to a needed variable is kept, which is exact for single-assignment code.
    """
    wanted = list(wanted)
    while True:
        kept, removed = _sweep(body, wanted, matters)
        body = tidy_control(kept)
        if not removed or body == kept:
            return body


def slice_with_storage(
    body: Body, matters: Callable[[Stmt], bool], roots: Callable[[Stmt, bool], Iterable[object]]
) -> Body:
    """Like `remove_dead`, but it also keeps the writes to any storage that what it keeps reads.

    `roots(stmt, writes)` names the storage that a statement writes, or else reads. None may be any.
    """
    needed: set[object] = set()

    def wanted(stmt: Stmt) -> bool:
        written = roots(stmt, True) if needed else ()
        return matters(stmt) or any(root is None or root in needed or None in needed for root in written)

    while True:
        sliced = remove_dead(body, matters=wanted)
        read = {root for stmt in statements(sliced) for root in roots(stmt, False)}
        if read <= needed:
            return sliced
        needed |= read


def _sweep(body: Body, wanted: list[Var], matters: Callable[[Stmt], bool]) -> tuple[Body, bool]:
    # Statements are known by their number in program order: equal ones may be one object.
    listed: list[Stmt] = []
    parents: list[int] = []
    assigns: dict[Var, list[int]] = defaultdict(list)
    breaks: dict[int, list[int]] = defaultdict(list)
    labels = set()

    def number(inner: Body, parent: int) -> None:
        for stmt in inner:
            at = len(listed)
            listed.append(stmt)
            parents.append(parent)
            if type(stmt) is Assign or type(stmt) is Load:
                assigns[stmt.target].append(at)
            elif type(stmt) is Break:
                breaks[stmt.label].append(at)
            else:
                if isinstance(stmt, _LABELLED):
                    labels.add(stmt.label)
                for var in targets(stmt):
                    assigns[var].append(at)
                for part in bodies(stmt):
                    number(part, at)

    number(body, -1)
    pending = list(compress(count(), map(matters, listed)))
    pending += [at for var in wanted for at in assigns.pop(var, ())]
    pending += [at for label in breaks.keys() - labels for at in breaks[label]]
    live = {-1}
    while pending:
        if (at := pending.pop()) not in live:
            live.add(at)
            pending.append(parents[at])
            for var in read_by(stmt := listed[at]):
                if var in assigns:
                    pending += assigns.pop(var)
            if isinstance(stmt, _LABELLED):
                pending += breaks[stmt.label]
    if len(live) > len(listed):
        return body, False

    numbers = count()

    def keep(inner: Body) -> Body:
        kept = []
        for stmt in inner:
            is_live = next(numbers) in live
            swept = stmt if type(stmt) in _STRAIGHT else map_bodies(stmt, keep)
            if is_live:
                kept.append(swept)
        return tuple(kept)

    return keep(body), True
