"""Moves what does not change in the loop ahead of it, where it is a parameter of the proof.

A load is moved on the assumption, which the guard checks, that the loop does not write
its bytes. The guard must not fault, so it loads only what the program is sure to load,
or what lies in a known object or on a page that the program is sure to touch. Failing those,
if an address or a count depends on the load, the guard first asks the system whether it can be made.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import chain

from xcc.ir.build import DIVISIONS, all_of, const, i64, negate, op, to_i64
from xcc.ir.nodes import (
    Assign,
    Block,
    Body,
    Call,
    Expr,
    If,
    Leave,
    Load,
    Loop,
    Op,
    Opcode,
    Require,
    Stmt,
    Store,
    Table,
    Type,
    Var,
)  # fmt: skip
from xcc.ir.plan import READABLE
from xcc.ir.records import dataclass, field, memoised, replace
from xcc.ir.ssa import split_constant
from xcc.ir.walk import (
    WRITES,
    assigned_in,
    bodies,
    breaks_out,
    contains,
    falls_through,
    map_bodies,
    map_operands,
    opcodes,
    operands,
    read_by,
    read_in,
    statements,
    substitute,
    targets,
    variables,
    writes_memory,
)  # fmt: skip
from xcc.polyhedral.flow import carriers_of
from xcc.polyhedral.induction import is_exit

_PAGE = 4096  # no supported system protects memory more finely


@dataclass(slots=True)
class Hoisted:
    invariants: list[Stmt] = field(default_factory=list)
    only_if: dict[Var, Expr] = field(default_factory=dict)  # when each load among them may run
    pinned: dict[Var, int] = field(default_factory=dict)  # loads moved out of an inner loop, with its label
    renamed: dict[Var, Expr] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Reach:
    """A point is reached only if `conditions` hold; and if they do, surely, when `sure`."""

    conditions: tuple[Expr, ...] = ()
    sure: bool = True

    def given(self, condition: Expr) -> _Reach:
        return _Reach((*self.conditions, condition), self.sure)


@dataclass(slots=True)
class _Probe:
    """Asks whether some bytes at constant offsets from one pointer exist. It grows as loads join it."""

    position: int  # among the invariants
    answer: Var
    low: int
    high: int
    loaded: dict[tuple[int, Type], Var] = field(default_factory=dict)


def _steering(loop: Loop) -> set[Var]:
    """The integers and pointers from which addresses and the counts of loops are worked out."""
    sources: dict[Var, list[Var]] = defaultdict(list)
    pending: list[Var] = []
    for stmt in statements((loop,)):
        if isinstance(stmt, Assign):
            sources[stmt.target] += variables(stmt.value)
        elif isinstance(stmt, Load | Store):
            pending += variables(stmt.address)
        elif isinstance(stmt, WRITES):
            pending += read_by(stmt)
        elif isinstance(stmt, Loop):
            pending += variables(*(test for part in stmt.body if is_exit(part, stmt.label) for test in operands(part)))
    found: set[Var] = set()
    while pending:
        if (var := pending.pop()) not in found and not var.type.is_float:
            found.add(var)
            pending += sources[var]
    return found


def may_alias(first: str | None, second: str | None) -> bool:
    """Whether accesses with these tags may touch one object, by C's rule on types."""
    return first is None or second is None or first == second


def can_fault(expr: Expr) -> bool:
    return not DIVISIONS.isdisjoint(opcodes(expr))


@memoised
def _size(expr: Expr) -> int:
    return 1 + sum(map(_size, expr.args)) if isinstance(expr, Op) else 1


def _total(expr: Expr) -> Expr:
    """`expr`, but with a harmless divisor wherever the division would trap."""
    if not isinstance(expr, Op) or not can_fault(expr):
        return expr
    args = tuple(map(_total, expr.args))
    if expr.code in DIVISIONS:
        traps = op(Opcode.EQ, args[1], const(expr.type, 0))
        if expr.code in (Opcode.SDIV, Opcode.SREM):
            least = op(Opcode.EQ, args[0], const(expr.type, 1 << (expr.type.bits - 1)))
            traps = op(Opcode.OR, traps, op(Opcode.AND, least, op(Opcode.EQ, args[1], const(expr.type, -1))))
        args = (args[0], op(Opcode.SELECT, traps, const(expr.type, 1), args[1]))
    return Op(expr.code, expr.type, args, expr.nsw)


@dataclass(frozen=True, slots=True)
class Memory:
    """What hoisting must know of it."""

    extents: Mapping[Var, int]  # the sizes of known objects
    cell_tags: frozenset[str | None]  # of the stores that have become assignments
    is_private: Callable[[Expr], bool]


def hoist(before: Body, loop: Loop, memory: Memory, stays: frozenset[Var]) -> tuple[Loop, Hoisted]:
    """`stays` are the loads to leave alone."""
    hoister = _Hoister(before, loop, memory, stays)
    moved = replace(loop, body=hoister.loop_body(loop, _Reach()))
    result = hoister.result
    return replace(moved, body=_hoist_from_headers(moved.body, result.pinned, memory.is_private)), result


class _Hoister:
    def __init__(self, before: Body, loop: Loop, memory: Memory, stays: frozenset[Var]) -> None:
        self.result = Hoisted()
        self._extents = memory.extents
        self._stays = stays
        self._assignments = Counter(chain.from_iterable(map(targets, statements(loop.body))))
        self._assignments.update(carriers_of(loop))  # each is assigned before the loop too
        self._varying = set(self._assignments)
        # The last value given to each variable: for a carrier, that is the one it starts with.
        self._firsts = {stmt.target: stmt.value for stmt in before if isinstance(stmt, Assign)}
        self._earliest: dict[Var, Expr] = {}  # values in the first iteration of all the loops around
        self._computed: dict[Expr, Var] = {}
        self._loaded: dict[Expr, list[tuple[int, Var, tuple[Expr, ...]]]] = defaultdict(list)
        self._stored_tags = set(memory.cell_tags)
        # An earlier store may have changed these before the program reads them, and the
        # guard has yet to rule that out. So it must not trust them with an address.
        self._doubtful: set[Var] = set()
        self._steering = cache(lambda: _steering(loop))  # few loops need it
        self._probes: dict[Expr, _Probe] = {}

    def _renamed(self, expr: Expr) -> Expr:
        return substitute(expr, self.result.renamed)

    def _is_invariant(self, *exprs: Expr) -> bool:
        return self._varying.isdisjoint(variables(*exprs))

    def _is_trusted(self, *exprs: Expr) -> bool:
        return self._doubtful.isdisjoint(variables(*exprs))

    def loop_body(self, loop: Loop, reach: _Reach) -> Body:
        known = {carrier: self._firsts[carrier] for carrier in carriers_of(loop)}
        first = {carrier: value for carrier, value in known.items() if self._is_invariant(value)}
        for carrier, value in known.items():
            if earliest := self._at_first(value, self._earliest):
                self._earliest[carrier] = earliest
        body = self._body(loop.body, reach, first, loop.label)
        for var in assigned_in(loop.body):
            self._earliest.pop(var, None)
        return body

    def _body(self, body: Body, reach: _Reach, first: dict[Var, Expr] | None = None, label: int = -1) -> Body:
        """`first` gives values in a loop's first iteration, which decides whether the rest is reached."""
        out: list[Stmt] = []
        pending = list(reversed(body))
        while pending:
            stmt = map_operands(pending.pop(), self._renamed)
            if isinstance(stmt, If):
                condition = stmt.condition
                if not self._is_invariant(condition) and first and is_exit(stmt, label):
                    condition = self._at_first(condition, first) or condition
                elif (
                    reach.sure
                    and any(isinstance(part, Leave) for part in stmt.then[:1])
                    and not self._is_invariant(condition)
                ):
                    # Past an assertion: if it fails the first time, the rest is never reached.
                    condition = self._at_first(condition, self._earliest) or condition
                elif kept := self._without_leave(stmt, reach):
                    pending += reversed(kept[0])
                    reach = reach.given(kept[1])
                    continue
                reach = self._branch(stmt, condition, reach, out)
            elif isinstance(stmt, Block | Loop):
                inner = self.loop_body(stmt, reach) if isinstance(stmt, Loop) else self._body(stmt.body, reach)
                out.append(replace(stmt, body=inner))
                reach = _past(out[-1], reach)
            elif not self._moved(stmt, reach):
                out.append(stmt)
                self._note(stmt, first)
            if out and type(out[-1]) is not Assign and not falls_through((out[-1],)):
                break
        return tuple(out)

    def _at_first(self, expr: Expr, first: dict[Var, Expr]) -> Expr | None:
        if can_fault(expr) or not self._varying.intersection(variables(expr)) <= first.keys():
            return None
        value = substitute(expr, first)
        return value if _size(value) < 32 else None

    def _note(self, stmt: Stmt, first: dict[Var, Expr] | None) -> None:
        if isinstance(stmt, WRITES):
            self._stored_tags.add(stmt.site.tag)
        elif isinstance(stmt, Assign):
            self._firsts[stmt.target] = stmt.value
            for known in (first, self._earliest) if self._assignments[stmt.target] == 1 else ():
                if known and (value := self._at_first(stmt.value, known)):
                    known[stmt.target] = value

    def _without_leave(self, stmt: If, reach: _Reach) -> tuple[Body, Expr] | None:
        """For `if (verbose) printf(...)`: the other branch, and the guard that it is the one taken."""
        if not self._is_invariant(stmt.condition):
            return None
        arms = ((stmt.then, stmt.otherwise, negate(stmt.condition)), (stmt.otherwise, stmt.then, stmt.condition))
        for arm, other, wanted in arms:
            if leave := self._certain_leave(arm):
                text = f"line {leave.refusal.loc.line} is not reached"
                self.result.invariants.append(Require(negate(all_of((*reach.conditions, negate(wanted)))), text))
                return other, wanted
        return None

    def _certain_leave(self, body: Body, local: frozenset[Var] = frozenset(), *, nested: bool = False) -> Leave | None:
        """A `Leave` that only the branch around `body` can rule out. An inspector can rule out a fatal one."""
        for stmt in body:
            if isinstance(stmt, Leave) and not (nested and stmt.fatal):
                return stmt
            used = map(self._renamed, operands(stmt))
            steady = all(var in local or var not in self._varying for var in variables(*used))
            if steady and isinstance(stmt, Assign | Load) and self._assignments[stmt.target] == 1:
                local |= {stmt.target}  # it will be invariant, most likely
            elif not (steady and isinstance(stmt, If)):
                for inner in bodies(stmt):
                    if leave := self._certain_leave(inner, local, nested=True):
                        return leave
        return None

    def _branch(self, stmt: If, condition: Expr, reach: _Reach, out: list[Stmt]) -> _Reach:
        """`condition` is the statement's own, or what it is in the first iteration."""
        if not self._is_invariant(condition):
            out.append(map_bodies(stmt, lambda body: self._body(body, replace(reach, sure=False))))
            return _past(out[-1], reach)
        taken = reach.given(condition) if condition is stmt.condition else replace(reach, sure=False)
        then, otherwise = self._body(stmt.then, taken), self._body(stmt.otherwise, reach.given(negate(condition)))
        if condition is not stmt.condition or not self._as_selects(condition, then, otherwise):
            out.append(If(stmt.condition, then, otherwise))
        if not falls_through(then):
            return _past(Block(-1, otherwise), reach.given(negate(condition)))
        return _past(If(condition, then, otherwise), reach)

    def _as_selects(self, condition: Expr, then: Body, otherwise: Body) -> bool:
        arms = [{part.target: part.value for part in body if isinstance(part, Assign)} for body in (then, otherwise)]
        if (len(arms[0]), len(arms[1])) != (len(then), len(otherwise)) or arms[0].keys() != arms[1].keys():
            return False
        if not all(
            self._assignments[var] == len(arms) and self._is_invariant(a, arms[1][var]) for var, a in arms[0].items()
        ):
            return False
        for var, value in arms[0].items():
            self._compute(var, op(Opcode.SELECT, condition, value, arms[1][var]))
        return True

    def _moved(self, stmt: Stmt, reach: _Reach) -> bool:
        if not self._varying.isdisjoint(read_by(stmt)) or any(self._assignments[var] > 1 for var in targets(stmt)):
            return False
        if isinstance(stmt, Assign):
            self._compute(stmt.target, stmt.value)
        elif isinstance(stmt, Call) and not stmt.sets_errno:
            self._emit(stmt)
        else:
            return isinstance(stmt, Load) and stmt.target not in self._stays and self._load(stmt, reach)
        return True

    def _emit(self, stmt: Stmt) -> None:
        self.result.invariants.append(stmt)
        self._varying.difference_update(targets(stmt))
        if not self._is_trusted(*operands(stmt)):
            self._doubtful.update(targets(stmt))

    def _compute(self, target: Var, value: Expr) -> None:
        if not isinstance(value, Op) or value in self._computed:
            self.result.renamed[target] = self._computed.get(value, value)
        else:
            self._computed[value] = target
            self._emit(Assign(target, _total(value)))

    def _load(self, stmt: Load, reach: _Reach) -> bool:
        base, at = split_constant(stmt.address)
        size = stmt.target.type.size
        here = set(reach.conditions)
        earlier = self._loaded[base]
        for other_at, other, conditions in earlier:
            if (other_at, other.type) == (at, stmt.target.type) and here.issuperset(conditions):
                self.result.renamed[stmt.target] = other
                return True
        if base in self._probes and (at, stmt.target.type) in self._probes[base].loaded:
            return self._probed(stmt, reach)
        extent = (
            len(base.data) if isinstance(base, Table) else self._extents.get(base) if isinstance(base, Var) else None
        )
        # Bytes between a pointer and one that the program reads through it are in the same object.
        covers = [c for end, var, c in earlier if 0 <= at <= end + var.type.size - size and here.issuperset(c)]
        if extent is not None and 0 <= at <= extent - size:
            conditions = ()
        elif covers:
            conditions = covers[0]
        elif reach.sure and self._is_trusted(base, *reach.conditions):
            conditions = reach.conditions
        elif earlier:
            conditions = self._on_a_known_page(stmt, reach, *earlier[-1][::2])
        else:
            return stmt.target in self._steering() and self._probed(stmt, reach)
        earlier.append((at, stmt.target, conditions))
        self.result.only_if[stmt.target] = all_of(conditions)
        self._emit(stmt)
        if any(may_alias(tag, stmt.site.tag) for tag in self._stored_tags) or not self._is_trusted(*conditions):
            self._doubtful.add(stmt.target)
        return True

    def _probed(self, stmt: Load, reach: _Reach) -> bool:
        """Loads what the program may never load, if the bytes exist. If they do not, it must have no need of them."""
        base, at = split_constant(stmt.address)
        kind, invariants = stmt.target.type, self.result.invariants
        probe = self._probes.get(base) or _Probe(len(invariants), Var(f"{stmt.target.name}.exists", Type.I1), at, at)
        low, high = min(probe.low, at), max(probe.high, at + kind.size)
        if high - low > _PAGE:
            return False
        probe.low, probe.high = low, high
        ends = tuple(op(Opcode.ADD, to_i64(base), i64(end)) for end in (low, high - 1))
        invariants[probe.position : probe.position + 1] = [Call((probe.answer,), READABLE, ends, sets_errno=False)]
        self._probes[base] = probe

        text = f"`{stmt.site.text}` can be read in advance"
        needed = Require(op(Opcode.OR, negate(all_of(reach.conditions)), probe.answer), text)
        if needed not in invariants:
            invariants.append(needed)
        if (at, kind) in probe.loaded:
            self.result.renamed[stmt.target] = probe.loaded[at, kind]
            return True
        probe.loaded[at, kind] = stmt.target
        self.result.only_if[stmt.target] = probe.answer
        self._emit(stmt)
        self._doubtful.add(stmt.target)  # it may hold anything, so it vouches for no other load
        return True

    def _on_a_known_page(self, stmt: Load, reach: _Reach, other_at: int, others: tuple[Expr, ...]) -> tuple[Expr, ...]:
        base, at = split_constant(stmt.address)
        last = at + stmt.target.type.size - 1
        ends = (op(Opcode.ADD, to_i64(base), i64(distance)) for distance in (min(at, other_at), max(last, other_at)))
        conditions = (*others, op(Opcode.ULT, op(Opcode.XOR, *ends), i64(_PAGE)))
        needless = negate(all_of(reach.conditions))
        text = f"`{stmt.site.text}` can be read in advance"
        self.result.invariants.append(Require(op(Opcode.OR, needless, all_of(conditions)), text))
        return conditions


def _past(stmt: Stmt, reach: _Reach) -> _Reach:
    interrupts = reach.sure and (breaks_out((stmt,)) or contains((stmt,), Leave))
    return replace(reach, sure=False) if interrupts else reach


def _hoist_from_headers(body: Body, pinned: dict[Var, int], is_private: Callable[[Expr], bool]) -> Body:
    """Moves an inner loop's bound, as in `k < start[r + 1]`, ahead of that loop. It is sure to be evaluated."""
    within = partial(_hoist_from_headers, pinned=pinned, is_private=is_private)
    out: list[Stmt] = []
    for original in body:
        stmt = map_bodies(original, within)
        if isinstance(stmt, Loop) and (header := _header(stmt)):
            varying = set(assigned_in(stmt.body))
            writes = writes_memory(stmt.body)
            kept = []
            for part in header:
                own = assigned_in((part,))
                loads = [load for load in statements((part,)) if isinstance(load, Load)]
                moves = varying.difference(own).isdisjoint(read_in((part,)))
                if moves and not (writes and any(is_private(load.address) for load in loads)):
                    out.append(part)
                    varying.difference_update(own)
                    pinned.update({load.target: stmt.label for load in loads if writes})
                else:
                    kept.append(part)
            stmt = replace(stmt, body=(*kept, *stmt.body[len(header) :]))
        out.append(stmt)
    return tuple(out)


def _header(loop: Loop) -> Body:
    """The statements before the loop's first test, if they only compute and read."""
    for at, stmt in enumerate(loop.body):
        if is_exit(stmt, loop.label):
            return loop.body[:at]
        if not all(isinstance(part, Assign | Load | If) for part in statements((stmt,))):
            break
    return ()
