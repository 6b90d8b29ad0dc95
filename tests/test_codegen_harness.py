"""Runs every kernel of hand-built plans without the runtime, and holds each against the plain loop.

A plan here has the inputs `source` (read only), `out` and `n`. Both arrays end at an unreadable page.
"""

import re

import pytest

from tests import support
from xcc.codegen import forms
from xcc.codegen.kernels import emit_kernels
from xcc.ir.build import i64, op
from xcc.ir.nodes import Assign, Load, Opcode, Site, Store, Type, Var
from xcc.ir.options import Options
from xcc.ir.plan import Binding, Plan, Port, Target
from xcc.ir.verdict import Loc

SOURCE, OUT, N = Var("source", Type.PTR), Var("out", Type.PTR), Var("n", Type.I64)
INDEX, COUNT = Var("i", Type.I64), Var(".count", Type.I64)
READ, WRITTEN = Site(group=0), Site(group=1)
ITERATIONS = 75  # more than two gangs of the widest kind, and a remainder at each stage
ROW_BYTES = 512  # each array has this many for each iteration
FLAGS = ["-w", "-std=gnu17", "-ffp-contract=off", "-fno-strict-aliasing"]
ABI = (support.ROOT / "runtime" / "xcc_abi.h").read_text()

DRIVER = r"""
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BYTES = ITERATIONS * ROW_BYTES, PAGE = 1 << 16 };
static char *source, *out;

static char *before_unreadable_page(void)
{
    char *start = mmap(0, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + PAGE, PAGE, PROT_NONE);
    return start + PAGE - BYTES;
}

static int is_runnable(const struct xcc_kernel *kernel)
{
#ifdef __x86_64__
    if (kernel->isa == XCC_ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#endif
    return 1;
}

xcc_i64 xcc_launch(struct xcc_loop *loop, void *frame, xcc_i64 number)
{
    const struct xcc_loop_info *info = loop->info;
    for (const struct xcc_kernel *kernel = info->kernels; kernel < info->kernels + info->kernel_count; kernel++) {
        if (!is_runnable(kernel))
            continue;
        struct xcc_shape shape = {0};
        _Alignas(16) char partial[256];
        if (!info->prepare(frame, &shape, 0))
            abort();
        void *scratch = aligned_alloc(64, shape.scratch_bytes + 64);
        memset(out, 0, BYTES);
        errno = 0;
        for (int begin = 0, end = 2; begin < ITERATIONS; begin = end, end = ITERATIONS) {
            kernel->run(frame, &(struct xcc_tile){begin, end, partial, scratch});
            if (info->merge)
                info->merge(frame, partial);
        }
        xcc_u64 hash = errno;
        if (info->finish)
            info->finish(frame, 0);
        for (int k = 0; k < info->output_count; k++)
            hash = hash * 31 + ((xcc_u64 *)frame)[k];
        for (int k = 0; k < BYTES; k++)
            hash = hash * 31 + out[k];
        printf("%ld %d %d %lx\n", number, kernel->form, kernel->isa, hash);
        fflush(stdout);
        free(scratch);
    }
    return XCC_DECLINED;
}

int main(void)
{
    source = before_unreadable_page(), out = before_unreadable_page();
    xcc_u64 state = 1;
    for (int k = 0; k < BYTES; k++)
        source[k] = (state = state * 6364136223846793005u + 1442695040888963407u) >> 56;
    LAUNCHES
}
"""


@pytest.fixture
def every_form(monkeypatch):
    """Makes the cost model accept whatever can be vectorised."""
    monkeypatch.setattr(forms, "_LEAST_GAIN", 1e-9)
    monkeypatch.setattr(forms, "_CLOSE_SECOND", 1e9)


def plan_of(body, folds=(), results=()):
    """`results` are the assignments that give the folds their first values."""
    inputs = tuple(Port(var, Binding.VALUE, var.name) for var in (SOURCE, OUT, N))
    outputs = tuple(Port(stmt.target, Binding.VALUE, "result") for stmt in results)
    setup = (Assign(COUNT, i64(ITERATIONS)), *results)
    return Plan(Loc("a.c", 1, 1), "f", inputs, outputs, (), i64(1), setup, COUNT, COUNT, INDEX, tuple(body), folds)


def address(base, *terms, plus=0):
    """`terms` are pairs of an i64 and a number of bytes."""
    total = i64(plus)
    for value, size in terms:
        total = op(Opcode.ADD, total, op(Opcode.MUL, value, i64(size)))
    return op(Opcode.PTRADD, base, total)


def unit_of(plans, arch="x86_64"):
    return emit_kernels(
        [(f"loop{k}", plan) for k, plan in enumerate(plans)],
        Target(arch, frozenset()),
        ABI,
        Options(budget=1000),
    )


def run_kernels(plans, folder, n=19, arch="x86_64", level="-O2"):
    """For each plan, {(form, isa): a hash of all that the kernel did}.

    The AVX-512 kernels lose their target attribute, so that their logic runs on any machine.
    Those for AArch64, which have 16-byte vectors, need none.
    """
    text = unit_of(plans, arch).text
    text = re.sub(r', target\("[^"]*avx512[^"]*"\)', "", text)
    if support.call(["uname", "-m"]).stdout.strip() != b"x86_64":
        text = re.sub(r', target\("[^"]*"\)', "", text)
    declarations = "".join(
        f"xcc_i64 loop{k}_launch(xcc_i64, void *, char *, char *, long);\n" for k in range(len(plans))
    )
    launches = "".join(f"loop{k}_launch({k}, 0, source, out, {n});" for k in range(len(plans)))
    sizes = f"#define ITERATIONS {ITERATIONS}\n#define ROW_BYTES {ROW_BYTES}\n"
    (folder / "kernels.c").write_text(text)
    (folder / "driver.c").write_text(ABI + sizes + declarations + DRIVER.replace("LAUNCHES", launches))
    support.succeeds(support.reference(*FLAGS, level, "kernels.c", "driver.c", "-o", "program", "-lm", cwd=folder))
    hashes = [{} for _ in plans]
    for line in support.succeeds(support.call([folder / "program"])).stdout.decode().splitlines():
        number, form, isa, digest = line.split()
        hashes[int(number)][int(form), int(isa)] = digest
    return hashes


def disagreements(hashes):
    """The numbers of the plans that have a kernel which differs from the others."""
    return [number for number, kernels in enumerate(hashes) if len(set(kernels.values())) != 1]


def test_a_false_claim_of_independence_is_noticed(tmp_path, every_form):
    value = Var("value", Type.I32)
    carried = (
        Load(value, address(OUT, (INDEX, 4)), WRITTEN),
        Store(address(OUT, (INDEX, 4), plus=4), op(Opcode.ADD, value, op(Opcode.CTLZ, value)), WRITTEN),
    )
    assert disagreements(run_kernels([plan_of(carried)], tmp_path)) == [0]
