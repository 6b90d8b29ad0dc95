"""Gives each access to the program's memory a window: the bytes that a tile must bring to the device for it.

Where the address is linear in values that have bounds, the window is a lattice. It may cover
bytes that do not exist, which the runtime allows for. Other windows are found by a survey.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import gcd

from xcc.codegen.addresses import Monomial, Polynomial, as_number, mentions, polynomial
from xcc.codegen.aliasing import type_of
from xcc.codegen.gpu.host_values import HostValues
from xcc.codegen.gpu.intervals import Intervals
from xcc.codegen.gpu.paths import Path, Paths
from xcc.codegen.gpu.pointers import Memory, Pointers
from xcc.ir.build import all_of, chained, i64, op, to_i64
from xcc.ir.nodes import FALSE, MAX_DIMS, TRUE, Expr, For, Load, Opcode, Store, Type, Var
from xcc.ir.records import dataclass, replace

C = Opcode
Access = Load | Store

_WIDEST_GAP = 256  # bytes between accesses that differ by a constant, and share a window


@dataclass(frozen=True, slots=True)
class Reach:
    """`struct xcc_reach`, in uniform values. `dims` holds (stride, count)."""

    start: Expr
    size: Expr
    dims: tuple[tuple[Expr, Expr], ...]
    sure: Expr


@dataclass(frozen=True, slots=True)
class Window:
    """One with no `reach` is surveyed. Its `alignment` is 1 where the kernel must check that itself."""

    reach: Reach | None
    alignment: int = 1
    is_pageable: bool = False
    is_read: bool = False
    is_written: bool = False


@dataclass(frozen=True, slots=True)
class Windows:
    listed: tuple[Window, ...]
    numbers: Mapping[int, int]  # by the `id` of each access to the program's memory


@dataclass(frozen=True, slots=True)
class _Lattice:
    """An access's window, but for the constant that is added to its start."""

    window: Window
    writes: bool


class WindowFinder:
    """`indices` vary from thread to thread, each over all of its interval; the first is the launch's.

    `objects` gives the address and size of the whole object that some pointers point into.
    """

    def __init__(
        self,
        paths: Paths,
        intervals: Intervals,
        host: HostValues,
        indices: Sequence[Var],
        objects: Mapping[Expr, tuple[Var, int]],
    ) -> None:
        self._paths, self._intervals, self._host = paths, intervals, host
        self._indices, self._objects = indices, objects

    def find(self, pointers: Pointers) -> Windows:
        shared = [(it, path) for it, path in self._paths.accesses if pointers.memory_of(it.address) is Memory.SHARED]
        lattices: dict[_Lattice, dict[int, list[Access]]] = defaultdict(lambda: defaultdict(list))
        members: dict[Hashable, tuple[Window, list[Access]]] = {}

        def add(window: Window, accesses: list[Access], key: Hashable) -> None:
            members.setdefault(key, (window, []))[1].extend(accesses)

        for access, path in shared:
            terms = dict(polynomial(access.address))
            constant, writes = terms.pop(frozenset(), 0), isinstance(access, Store)
            if window := self._lattice(terms, type_of(access).size, path):
                lattices[_Lattice(window, writes)][constant].append(access)
            else:
                roots = pointers.roots(access.address)
                window = self._unbounded(roots)
                add(window, [access], (window, frozenset(roots), writes))
        for lattice, by_constant in lattices.items():
            for window, accesses in self._clusters(lattice.window, by_constant):
                add(window, accesses, window)

        listed = []
        numbers: dict[int, int] = {}
        for number, (window, accesses) in enumerate(members.values()):
            kinds = set(map(type, accesses))
            listed.append(replace(window, is_read=Load in kinds, is_written=Store in kinds))
            numbers |= dict.fromkeys(map(id, accesses), number)
        return Windows(tuple(listed), numbers)

    def _op(self, code: Opcode, *args: Expr) -> Expr:
        return self._host.keep(op(code, *args))

    def _unbounded(self, roots: set[Expr]) -> Window:
        root = next(iter(roots)) if len(roots) == 1 else None
        if root and root in self._objects:
            start, size = self._objects[root]
            return Window(Reach(self._host.keep(to_i64(start)), i64(size), (), FALSE))
        # What is reached from one pointer is one object, so one span covers it.
        return Window(None, is_pageable=root is None or not self._host.is_uniform(root))

    def _spelled(self, terms: Polynomial) -> Expr:
        """Wraps around as the kernel's arithmetic does. Sorted, so that every build gives the same code."""
        products = []
        for monomial, coefficient in terms.items():
            factors = [to_i64(atom) for atom, power in sorted(monomial, key=repr) for _ in range(power)]
            products.append(chained(C.MUL, (i64(coefficient), *factors)))
        return self._host.keep(chained(C.ADD, (i64(0), *products)))

    def _lattice(self, terms: Polynomial, size: int, path: Path) -> Window | None:
        strides: dict[Monomial, dict[Monomial, int]] = defaultdict(dict)  # by the part of a term that varies
        for monomial, coefficient in terms.items():
            varying = frozenset(factor for factor in monomial if not self._host.is_uniform(factor[0]))
            strides[varying][monomial - varying] = coefficient
        start = self._spelled(strides.pop(frozenset(), {}))
        spans: dict[Expr, Expr] = {}  # by stride; values of one stride, such as `x + dx`, add up
        is_exact = path.is_plain
        row_steps: list[int | None] = []
        other_steps: list[int | None] = []
        for varying, step in strides.items():
            atoms = [atom for atom, power in sorted(varying, key=repr) for _ in range(power)]
            if any(atom.type is Type.PTR for atom in atoms):
                return None
            value = chained(C.MUL, atoms)
            if not (ends := self._intervals.of(value, path.facts).ends):
                return None
            is_exact &= self._is_index(value)
            stride = self._spelled(step)
            start = self._op(C.ADD, start, op(C.MUL, stride, ends[0]))
            span = self._op(C.CHECKED_ADD, ends[1], op(C.CHECKED_MUL, ends[0], i64(-1)))
            spans[stride] = self._op(C.CHECKED_ADD, spans.get(stride, i64(0)), span)
            (row_steps if mentions(value, self._indices[:1]) else other_steps).append(as_number(step))
        if len(spans) > MAX_DIMS:
            return None
        runs = self._host.keep(all_of((*path.conditions, self._intervals.may_hold(path.facts))))
        dims = tuple((stride, self._op(C.CHECKED_ADD, span, i64(1))) for stride, span in spans.items())
        reach = Reach(start, self._op(C.SELECT, runs, i64(size), i64(0)), dims, TRUE if is_exact else FALSE)
        return Window(reach, size, _is_columns(row_steps, other_steps))

    def _is_index(self, value: Expr) -> bool:
        made = self._paths.definitions.get(value, ()) if isinstance(value, Var) else ()
        return value in self._indices or (len(made) == 1 and isinstance(made[0][0], For))

    def _clusters(
        self, window: Window, by_constant: Mapping[int, list[Access]]
    ) -> Iterator[tuple[Window, list[Access]]]:
        """Accesses that differ by a small constant, like the points of a stencil, share a window."""
        reach = window.reach
        assert reach is not None
        runs: list[list[int]] = []
        for constant in sorted(by_constant):
            if runs and constant - runs[-1][-1] <= _WIDEST_GAP and len(reach.dims) < MAX_DIMS:
                runs[-1].append(constant)
            else:
                runs.append([constant])
        for run in runs:
            step = gcd(*(constant - run[0] for constant in run))
            count = (run[-1] - run[0]) // step + 1 if step else 1
            dims = (*reach.dims, (i64(step), i64(count))) if step else reach.dims
            start = self._op(C.ADD, reach.start, i64(run[0]))
            merged = Reach(start, reach.size, dims, reach.sure if count == len(run) else FALSE)
            yield replace(window, reach=merged), [access for constant in run for access in by_constant[constant]]


def _is_columns(row_steps: Sequence[int | None], other_steps: Sequence[int | None]) -> bool:
    """Whether a tile may be a narrow stripe of a wide array. None is a step that is not constant."""
    if len(row_steps) != 1 or row_steps[0] is None:
        return False
    return any(step is None or abs(step) > 1024 * abs(row_steps[0]) for step in other_steps)
