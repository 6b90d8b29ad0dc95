"""The state of one program while it is generated, and what is in scope at a point of it."""

from __future__ import annotations

import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from .model import Array, Counter, Index, Input
from .tree import F32, F64, I32, I64, INTEGERS, U8, U32, U64, Expr, Stmt, Type, line

T = TypeVar("T")
RESULT_SLOTS = 64  # as in harness.c


@dataclass(frozen=True)
class Place:
    """An lvalue. Only values below TAME_LIMIT may be stored in a tame one."""

    text: str
    type: Type
    tame: bool = False


@dataclass(frozen=True)
class Scope:
    counters: tuple[Counter, ...] = ()  # of all enclosing loops
    axes: tuple[Counter, ...] = ()  # those that together tell iterations apart
    readable: tuple[Place, ...] = ()
    own: tuple[Place, ...] = ()  # of this iteration, so it may update them freely
    can_continue: bool = False
    in_helper: bool = False  # the kernel's inputs are out of reach

    def reading(self, *places: Place) -> Scope:
        return replace(self, readable=self.readable + places)

    def owning(self, place: Place) -> Scope:
        return replace(self, readable=(*self.readable, place), own=(*self.own, place))


@dataclass
class Builder:
    rng: random.Random
    inputs: dict[str, Input] = field(default_factory=dict)
    arrays: list[Array] = field(default_factory=list)
    nests: list[tuple[Counter, ...]] = field(default_factory=list)
    functions: list[tuple[str, Type]] = field(default_factory=list)  # each maps two of its type to one
    helpers: list[Stmt] = field(default_factory=list)
    prologue: list[Stmt] = field(default_factory=list)
    epilogue: list[Stmt] = field(default_factory=list)
    cleanup: list[Stmt] = field(default_factory=list)
    enter: list[Stmt] = field(default_factory=list)
    leave: list[Stmt] = field(default_factory=list)
    outputs: list[Array] = field(default_factory=list)  # written by the current nest
    sources: list[Array] = field(default_factory=list)  # read by it
    slips_left: int = 0
    loops_left: int = 0
    names: int = 0
    results: int = 0

    def __post_init__(self) -> None:
        # Few types to a program, since only arrays of one type may overlap.
        self.real = self.pick({F32: 3, F64: 2})
        self.integer = self.pick({I32: 8, U32: 3, U8: 3, I64: 2} | {t: 1 for t in INTEGERS if t.size == 2})
        self.real_share = self.rng.choice((0.0, 0.1, 0.5, 0.9, 1.0))
        self.size_type = self.pick({I32: 10, I64: 2, U32: 1, U64: 3})
        self.homes = self.rng.choice(
            [{"parameter": 1}] * 3 + [{"parameter": 1, "field": 2}, {"parameter": 2, "field": 1, "global": 2}]
        )

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, weights: Mapping[T, float]) -> T:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def slip(self, probability: float = 0.4) -> bool:
        """Whether to write a near miss here. One to a nest, so that no other hides it."""
        if self.slips_left and self.chance(probability):
            self.slips_left -= 1
            return True
        return False

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def element_type(self) -> Type:
        if self.chance(0.08):
            return self.rng.choice((*INTEGERS, F32, F64))
        return self.real if self.chance(self.real_share) else self.integer

    def input(self, name: str, type_name: str) -> Input:
        if name not in self.inputs:
            self.inputs[name] = Input(name, type_name, self.pick(self.homes))
        return self.inputs[name]

    def number(self, name: str) -> Index:
        """A run-time integer that is not negative; inputs.py gives each name its value."""
        return Index(str(self.input(name, self.size_type.name)), lambda values: (values[name], values[name]))

    def signed(self, index: Index) -> str:
        """Text from which one may subtract."""
        plain = index.text.isdigit() or (self.size_type.kind == "signed" and index.text.isalpha())
        return index.text if plain else f"(int){index}"

    def array(self, stem: str, type: Type, role: str = "data", levels: int = 1, limit: Index | None = None) -> Array:
        array = Array(self.input(self.name(stem), f"{type} {'*' * levels}"), type, role, levels, limit)
        self.arrays.append(array)
        return array

    def _reusable(self, type: Type) -> list[Array]:
        return [a for a in self.arrays if (a.type, a.role, a.levels) == (type, "data", 1) and a not in self.outputs]

    def source(self, type: Type) -> Array:
        """An array that this nest does not write."""
        known = self._reusable(type)
        array = self.rng.choice(known) if self.chance(0.45 * len(known)) else self.array("a", type)
        self.sources.append(array)
        return array

    def output(self, type: Type, role: str = "data", levels: int = 1) -> Array:
        """An array that this nest has not used yet."""
        known = [a for a in self._reusable(type) if a not in self.sources and (role, levels) == ("data", 1)]
        array = self.rng.choice(known) if known and self.chance(0.4) else self.array("b", type, role, levels)
        array.written = True
        self.outputs.append(array)
        return array

    def result(self, place: Place) -> Stmt:
        self.results += 1
        member = "real" if place.type.is_float else "integer"
        return line(f"out->{member}[{self.results % RESULT_SLOTS}] = {place.text};")

    def outer_variable(self, stem: str, type: Type, start: str | Expr, live: bool = True) -> Place:
        """A local declared before the loops; if `live`, its last value is a result."""
        place = Place(self.name(stem), type)
        self.prologue.append(line(f"{type} {place.text} = ", start, ";", owner=place.text))
        if live:
            self.epilogue.append(self.result(place))
        return place

    def global_variable(self, stem: str, type: Type, start: str) -> Place:
        place = Place("@" + self.name(stem), type)
        self.helpers.append(line(f"{self.rng.choice(('static ', ''))}{type} {place.text};", owner=place.text))
        self.enter.append(line(f"{place.text} = {start};", owner=place.text))
        self.leave.append(Stmt((self.result(place),), owner=place.text))
        return place
