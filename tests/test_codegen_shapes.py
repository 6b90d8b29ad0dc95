"""Random nests of the shapes that get a form of their own give the same bits in it as in the plain loop."""

import pytest

from tests.test_codegen_harness import (
    INDEX,
    ITERATIONS,
    OUT,
    READ,
    ROW_BYTES,
    SOURCE,
    WRITTEN,
    N,
    address,
    disagreements,
    every_form,
    plan_of,
    run_kernels,
    unit_of,
)
from tests.test_codegen_random import I32, I64, Generator, integer
from xcc.codegen import blocking, refill, strips
from xcc.ir.build import cast, i64, op, to_i64
from xcc.ir.nodes import Assign, Block, Break, For, If, Load, Loop, Opcode, Store
from xcc.ir.plan import Reduction

__all__ = ["every_form"]

C = Opcode


def low_half(value):
    return cast(C.TRUNC, I32, value)


def mixed(total, *terms):
    """Depends on the order of the calls."""
    for term in terms:
        total = op(C.ADD, op(C.MUL, total, integer(3)), term)
    return total


class Shapes(Generator):
    def loaded(self, place, site=READ):
        return Load(self.names.var("", I32), place, site)

    def product(self):
        """Rectangles and both triangles, with the state in variables or in memory."""
        names, pick = self.names, self.random.choice
        j, k = names.var("j", I64), names.var("k", I64)
        column, count = pick([(j, N), (j, op(C.SUB, INDEX, i64(3))), (op(C.ADD, INDEX, j), op(C.SUB, N, INDEX))])
        scale = self.loaded(address(SOURCE, (INDEX, 4)))
        left = self.loaded(address(SOURCE, *zip((INDEX, k), self.random.sample([4, ROW_BYTES], 2), strict=True)))
        right = self.loaded(address(SOURCE, *zip((column, k), self.random.sample([4, ROW_BYTES], 2), strict=True)))
        row_value, column_value = names.var("", I32), names.var("", I32)
        operands = (
            left,
            right,
            Assign(row_value, op(C.XOR, left.target, pick([scale.target, low_half(k), integer(5)]))),
            Assign(column_value, op(C.ADD, right.target, pick([low_half(column), integer(1)]))),
        )
        term = op(pick([C.MUL, C.SMIN]), row_value, column_value)
        place = address(OUT, (INDEX, ROW_BYTES), (column, 4))
        if self.random.random() < 0.4:
            old = self.loaded(place, WRITTEN)
            steps = For(names.label(), k, N, (*operands, old, Store(place, mixed(old.target, term), WRITTEN)))
            inside = (*pick([(), (Store(place, low_half(j), WRITTEN),)]), steps)
        else:
            total, other = self.integers[:2]
            updates = (Assign(total, mixed(total, term)), Assign(other, op(C.ADD, other, pick([total, low_half(k)]))))
            start = (Assign(total, scale.target), Assign(other, low_half(op(C.MUL, j, INDEX))))
            result = op(C.SUB, total, pick([other, scale.target]))
            inside = (*start, For(names.label(), k, N, (*operands, *updates)), Store(place, result, WRITTEN))
        return plan_of([scale, For(names.label(), j, count, inside, True)])

    def escape(self):
        """One long loop that lanes leave in several ways, within blocks and branches that they must come back to."""
        names, pick = self.names, self.random.choice
        outer, label, step = names.label(), names.label(), names.var("k", I64)
        first, second, third, total = self.integers

        def leave():
            test = op(C.EQ, op(C.AND, op(C.LSHR, first, integer(pick([3, 9]))), integer(15)), integer(0))
            return If(test, (Assign(third, self.int_value()), Break(pick([outer, label]))))

        steps = [Assign(first, op(C.ADD, op(C.MUL, first, integer(1664525)), integer(1013904223))), leave()]
        steps += [Assign(pick([second, third]), self.int_value()) for _ in range(3)] + [leave()]
        self.random.shuffle(steps)
        count = pick([N, op(C.SUB, to_i64(op(C.AND, first, integer(31))), i64(4)), None])
        hot = Loop(label, tuple(steps)) if count is None else For(label, step, count, tuple(steps))
        reached = (hot, Assign(second, mixed(second, first)))
        skipped = (Assign(third, integer(77)),)
        around = pick([reached, (If(self.condition(), reached, skipped),), (If(self.condition(), skipped, reached),)])
        body = [Assign(var, low_half(INDEX)) for var in self.integers]
        body += [Assign(var, cast(C.SITOFP, var.type, first)) for var in self.reals]
        body += (Load(first, address(SOURCE, (INDEX, 4)), READ), Block(outer, around))
        body.append(Store(address(OUT, (INDEX, 4)), mixed(first, second, third), WRITTEN))
        result = names.var("total", I32)
        return plan_of(body, (Reduction(result, C.ADD, op(C.XOR, total, third)),), (Assign(result, integer(1)),))

    def columns(self):
        """Walks down a column, up to twice, and keeps values from one walk to the next."""
        names, pick, (total, other, *_) = self.names, self.random.choice, self.integers
        body = [Assign(total, low_half(INDEX)), Load(other, address(SOURCE, (INDEX, 4)), READ)]
        for _ in range(pick([1, 2])):
            k = names.var("k", I64)
            pitch, start = pick([(1024, 0), (-1024, 36 * 1024)])
            value = self.loaded(address(SOURCE, (INDEX, 4), (k, pitch), plus=start))
            place = address(OUT, (INDEX, 4), (k, 1024), plus=ROW_BYTES)
            steps = (
                value,
                Assign(total, mixed(total, value.target, other)),
                *pick([(), (Store(place, total, WRITTEN),)]),
            )
            body += (
                For(names.label(), k, op(C.SUB, N, i64(pick([0, 3, 40]))), steps),
                Assign(other, mixed(other, total)),
            )
        return plan_of([*body, Store(address(OUT, (INDEX, 4)), other, WRITTEN)])

    def recurrence(self):
        """Runs along its own row in either direction, and reads back what it has stored."""
        names, pick = self.names, self.random.choice
        k = names.var("k", I64)
        size, start = pick([(4, ROW_BYTES - 4 * 19), (-4, ROW_BYTES - 8)])

        def own(behind):
            return address(OUT, (INDEX, ROW_BYTES), (k, size), plus=start - behind * size)

        fed = self.loaded(address(SOURCE, (INDEX, ROW_BYTES), (k, size), plus=start + (4 if size < 0 else 0)))
        earlier, later = (
            self.loaded(own(pick([1, 1, 2]) if size > 0 else 1), WRITTEN),
            self.loaded(own(pick([0, 1])), WRITTEN),
        )
        total = self.integers[0]
        steps = (fed, earlier, Store(own(0), mixed(earlier.target, fed.target), WRITTEN), later)
        loop = For(names.label(), k, N, (*steps, Assign(total, mixed(total, later.target))))
        return plan_of([Assign(total, integer(0)), loop, Store(address(OUT, (INDEX, ROW_BYTES)), total, WRITTEN)])

    def inner_sum(self):
        """Counts along a row, or seems to."""
        names, pick, (total, other, *_) = self.names, self.random.choice, self.integers
        j = names.var("j", I64)
        near = op(C.ADD, low_half(j), integer(pick([-2, 3])))
        last = low_half(op(C.SUB, N, i64(1)))
        clamped = op(C.SELECT, op(C.SLT, near, integer(0)), op(C.SUB, integer(0), near), op(C.SMIN, near, last))
        value = self.loaded(address(SOURCE, (to_i64(clamped), 4), plus=ITERATIONS * ROW_BYTES - 4 * 45))
        combined = op(pick([C.ADD, C.SUB, C.XOR, C.SMAX]), total, value.target)
        update = pick([combined, op(C.SELECT, op(C.SLT, value.target, integer(0)), combined, total)])
        steps = (value, Assign(total, update), Store(address(OUT, (INDEX, ROW_BYTES), (j, 4)), value.target, WRITTEN))
        loop = For(names.label(), j, N, steps, disjoint=True)
        ending = Store(address(OUT, (INDEX, ROW_BYTES), plus=ROW_BYTES - 4), total, WRITTEN)
        return plan_of([Assign(total, low_half(INDEX)), Assign(other, total), loop, ending])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocking, "_BLOCK_ROWS", 24)
    monkeypatch.setattr(blocking, "_BLOCK_COLUMNS", 64)
    monkeypatch.setattr(blocking, "_LONGEST_RUN", 16)
    monkeypatch.setattr(strips, "STRIP", 40)
    monkeypatch.setattr(refill, "_LEAST_STEP", 0)


# shape: (the phrase in its form's name, the value of `n`, how many programs)
SHAPES = {
    "product": ("packed cache blocks", 71, 3),
    "escape": ("refilling lanes", 50, 3),
    "columns": ("wide strips", 37, 3),
    "recurrence": ("loads transposed", 19, 2),
    "inner_sum": ("SIMD across the loop", 45, 3),
}


def check_shape(shape, seeds, folder, arch="x86_64"):
    phrase, n, _ = SHAPES[shape]
    plans = [getattr(Shapes(seed), shape)() for seed in seeds]
    assert disagreements(run_kernels(plans, folder, n, arch, "-O1")) == []
    having = [phrases for phrases in unit_of(plans, arch).descriptions if any(phrase in name for name in phrases)]
    assert 2 * len(having) > len(plans)


@pytest.mark.parametrize("shape", SHAPES)
def test_form_agrees_with_the_plain_loop(shape, tmp_path, every_form, small_blocks):
    check_shape(shape, range(SHAPES[shape][2]), tmp_path)


@pytest.mark.parametrize("shape", SHAPES)
def test_form_agrees_in_narrow_vectors(shape, tmp_path, every_form, small_blocks):
    check_shape(shape, [10], tmp_path, "aarch64")


def test_a_running_total_that_is_stored_is_no_sum(every_form):
    shapes = Shapes(0)
    j, total = shapes.names.var("j", I64), shapes.integers[0]
    value = shapes.loaded(address(SOURCE, (j, 4)))
    steps = (
        value,
        Assign(total, op(C.ADD, total, value.target)),
        Store(address(OUT, (INDEX, ROW_BYTES), (j, 4)), total, WRITTEN),
    )
    plan = plan_of([Assign(total, low_half(INDEX)), For(1, j, N, steps, disjoint=True)])
    assert not any("SIMD across the loop" in name for name in unit_of([plan]).descriptions[0])
