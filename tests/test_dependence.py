"""The dependence analysis alone, against brute force on small sizes.

Each random nest writes one subscript of an array and reads another. For every small value of
its parameters, all the addresses are listed, and the analysis must have allowed for them.
"""

import itertools
import random
from dataclasses import dataclass

import pytest

from tests.analysis import regions
from xcc.ir.build import Names, const
from xcc.ir.nodes import Assign, Const
from xcc.ir.walk import substitute
from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.dependence import Answer, Dependences
from xcc.polyhedral.model import build_model

BASE = 1 << 20
PARAMETERS = [
    dict(zip("nwk", values, strict=True)) for values in itertools.product((1, 3, 6), (0, 1, 2, 5), (-2, 0, 1, 4))
]


def quotient(a, b):
    return int(a / b)


def remainder(a, b):
    return a - b * quotient(a, b)


@dataclass(frozen=True)
class Term:
    """One expression, in C and in Python."""

    c: str
    python: str = ""

    def compiled(self):
        return eval(f"lambda i, j, n, w, k: {self.python or self.c}", {"quotient": quotient, "remainder": remainder})


def joined(template, *terms):
    return Term(template.format(*(t.c for t in terms)), template.format(*(t.python or t.c for t in terms)))


def subscript(rng):
    def linear():
        return Term(rng.choice(["i", "i", "j", "i + j", "i - j", "n - i", "i + k", "2 * i + j", "i - 2"]))

    def part():
        inner, number = linear(), rng.choice([2, 3])
        return rng.choice(
            [
                *[joined(f"{rng.choice([1, 1, 2, 3, 8, -1])} * ({{}})", inner)] * 3,
                *[joined(f"{rng.choice(['w', 'w', 'n', 'n * w', '(w + 1)'])} * ({{}})", inner)] * 3,
                Term(f"({inner.c}) / {number}", f"quotient({inner.c}, {number})"),
                Term(f"({inner.c}) % {number}", f"remainder({inner.c}, {number})"),
                Term(f"({inner.c} < w ? {inner.c} : w)", f"min({inner.c}, w)"),
                Term(f"(i < 2 ? 0 : j ? {inner.c} : k)", f"(0 if i < 2 else {inner.c} if j else k)"),
            ]
        )

    return joined("{} + {}", part(), rng.choice([part(), Term("j"), Term("j"), Term("0")]))


@dataclass(frozen=True)
class Nest:
    outer: tuple[str, str, int]  # first, bound, step
    inner: tuple[str, str]
    condition: str
    written: Term
    read: Term

    @staticmethod
    def make(rng):
        written = subscript(rng)
        shifted = joined(f"{{}} + {rng.choice(['0', '1', '-1', 'k', 'w'])}", written)
        return Nest(
            (rng.choice(["0", "0", "1", "k"]), rng.choice(["n", "n + k"]), rng.choice([1, 1, 1, 2])),
            (rng.choice(["0", "0", "i", "-1"]), rng.choice(["w", "w", "i", "2", "n", "i + 2"])),
            rng.choice(["1", "1", "1", "j < i", "i + j >= k", "j == 0"]),
            written,
            rng.choice([shifted, shifted, subscript(rng)]),
        )

    def source(self, name):
        (first, bound, step), (start, end) = self.outer, self.inner
        return (
            f"void {name}(int *a, int n, int w, int k) {{ for (int i = {first}; i < {bound}; i += {step})\n"
            f"for (int j = {start}; j < {end}; j++) if ({self.condition})\n"
            f"a[{self.written.c}] = a[{self.read.c}] * 3; }}\n"
        )

    def addresses(self, values):
        """For the read and then the write, a list of (iteration, address)."""
        at = {text: Term(text).compiled() for text in (*self.outer[:2], *self.inner, self.condition)}
        outer = range(at[self.outer[0]](0, 0, **values), at[self.outer[1]](0, 0, **values), self.outer[2])
        points = [
            (number, i, j)
            for number, i in enumerate(outer)
            for j in range(*(at[end](i, 0, **values) for end in self.inner))
            if at[self.condition](i, j, **values)
        ]
        terms = (self.read.compiled(), self.written.compiled())
        return [[(number, BASE + 4 * term(i, j, **values)) for number, i, j in points] for term in terms]


def evaluator(model, values):
    known = {var: const(var.type, values.get(port.name, BASE)) for var, port in model.ports.items()}
    for stmt in model.ahead:
        if isinstance(stmt, Assign):
            known[stmt.target] = substitute(stmt.value, known)

    def value(poly):
        total = 0
        for monomial, factor in poly.terms.items():
            for atom in monomial:
                number = substitute(atom.recipe(lambda part: const(model.counted.var.type, value(part))), known)
                assert isinstance(number, Const)
                factor *= number.signed
            total += factor
        return total

    return value


def covers(footprint, value, iteration, address):
    places = {value(footprint.start) + iteration * value(footprint.step)}
    for stride, count in footprint.dims:
        places = {place + value(stride) * step for place in places for step in range(value(count))}
    size = value(footprint.size)
    within = value(footprint.low) <= address and address + 4 <= value(footprint.high)
    return within and any(place <= address and address + 4 <= place + size for place in places)


def conflicts(first, second):
    return any(i != j and a == b for i, a in first for j, b in second)


@pytest.mark.parametrize("seed", range(3))
def test_the_analysis_allows_for_every_address_and_every_conflict(seed):
    rng = random.Random(seed)
    nests = [Nest.make(rng) for _ in range(60)]
    found = regions("".join(nest.source(f"f{number}") for number, nest in enumerate(nests)))
    answers = []
    settled_by_rows = 0
    for nest, (_, region) in zip(nests, found[::2], strict=True):
        model = build_model(region, Names("p", 1 << 20))
        if len(model.accesses) != 2 or not all(access.footprint for access in model.accesses):
            continue  # the read was hoisted, or is left to an inspector
        read, write = model.accesses
        dependences = Dependences(model.values, Arrays(model.values, model.accesses))
        findings = [dependences.between(write, other, model.values.flow.launch) for other in (read, write)]
        fits = [dependences.by_rows(write, other, model.values.flow.launch) for other in (read, write)]
        answers += [finding.answer for finding in findings]
        for values in PARAMETERS:
            value, listed = evaluator(model, values), nest.addresses(values)
            where = f"{nest.source('f')} with {values}"
            for access, points in zip(model.accesses, listed, strict=True):
                assert all(covers(access.footprint, value, *point) for point in points), where
            for finding, points in zip(findings, listed, strict=True):
                clauses = finding.dangers
                is_safe = clauses is not None and not any(all(value(p) >= 0 for p in clause) for clause in clauses)
                if finding.answer is Answer.NEVER or is_safe:
                    assert not conflicts(listed[1], points), where
            for conditions, points in zip(fits, listed, strict=True):
                if conditions is not None and all(value(condition) >= 0 for condition in conditions):
                    settled_by_rows += bool(points)
                    assert not conflicts(listed[1], points), where
    # An analysis that always said "conflict" would be sound too.
    assert len(answers) > 80
    assert settled_by_rows > 100
    assert answers.count(Answer.NEVER) >= 5
    assert answers.count(Answer.GUARDED) >= 10
