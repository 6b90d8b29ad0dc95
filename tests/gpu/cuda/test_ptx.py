"""The PTX of the test programs: NVIDIA's assembler takes it, and it has the instructions that it should."""

import json
import re

import pytest

from tests.gpu.cuda.stand_in import stand_in, toolkit_file
from tests.gpu.support import PROGRAMS
from tests.support import NO_BUDGET, build_xcc, call, marked, run, succeeds, xcc

ARITHMETIC = re.compile(r"^(?:@\S+ )?((?:add|sub|mul|fma|div|sqrt|rcp|rsqrt)\.\S*f(?:32|64)) ", re.MULTILINE)
FLAGS = ["-O1", "-fxcc-workers=cuda", NO_BUDGET]


def kernels_of(source, folder, *flags):
    """The PTX of each kernel, by its file's name."""
    succeeds(xcc(*FLAGS, *flags, f"-fxcc-emit={folder}", "-c", source, "-o", folder / "object.o"))
    return {path.name: path.read_text() for path in sorted(folder.glob("*.ptx"))}


def assemble(kernels, folder):
    """All in one module, since ptxas is slow to start."""
    parts = [text.partition(".visible") for text in kernels]
    entries = (f".visible{body}".replace("kernel_main", f"kernel{k}") for k, (_, _, body) in enumerate(parts))
    (folder / "all.txt").write_text(parts[0][0] + "".join(entries))
    ptxas = toolkit_file("nvidia-cuda-nvcc", "ptxas")
    succeeds(call([ptxas, "-arch=sm_90", "-O1", "-Werror", folder / "all.txt", "-o", folder / "all.cubin"]))


@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAMS.glob("*.c")))
def test_program(name, tmp_path):
    source = PROGRAMS / f"{name}.c"
    flags = " ".join(re.findall(r"/\* flags: (.*?) \*/", source.read_text())).split()
    kernels = kernels_of(source, tmp_path, *flags)
    assemble(kernels.values(), tmp_path)
    text = "".join(kernels.values())
    assert ".local" not in text
    if "-fxcc-math=fast" not in flags:
        assert {it for it in ARITHMETIC.findall(text) if ".rn." not in it} == set()
        assert ".ftz" not in text
    for _, line in marked(source, "barriers"):
        assert kernels[f"{name}.{line}.ptx"].count("bar.sync") >= 2, line


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ([], {"mul.rn.f32", "add.rn.f32", "sqrt.rn.f32", "rcp.rn.f32"}),
        (["-fxcc-math=fast"], {"fma.rn.f32", "rsqrt.approx.f32"}),
    ],
)
def test_only_fast_kernels_contract_and_approximate(tmp_path, flags, wanted):
    source = tmp_path / "norm.c"
    source.write_text(
        "void f(float *y, const float *x, int n) {"
        "    for (int i = 0; i < n; i++) y[i] = 1 / __builtin_sqrtf(x[i] * x[i] + 1); }"
    )
    (text,) = kernels_of(source, tmp_path, "-ffp-contract=off", *flags).values()
    assert set(ARITHMETIC.findall(text)) == wanted


SIDE = 64
SHARING = f"""
#define N {SIDE}
int a[N * N], b[N * N], c[N * N];
int main(int argc, char **argv) {{
    if (argc == 1)
        for (int i = 0; i < N; i++) for (int j = 0; j < N; j++) for (int k = 0; k < N; k++)
            c[i * N + j] += a[i * N + k] * b[k * N + j];
    if (argc == 2)
        for (int i = 0; i < N * N; i++) for (int j = 0; j < N * N / 8; j++)
            c[i] += a[j] > a[i];
    if (argc == 3)
        for (int i = 0; i < N; i++) {{
            int sum = 0;
            for (int j = 0; j < N; j++) sum += a[i * N + j];
            for (int j = 0; j < N; j++) c[i * N + j] = sum;
        }}
    return c[argc];
}}
"""


def test_threads_share_their_loads(tmp_path):
    """`alone` is what a thread for each result would load by itself."""
    source, log = tmp_path / "sharing.c", tmp_path / "log.json"
    source.write_text(SHARING)
    program = build_xcc(source, tmp_path / "sharing", FLAGS)
    for arguments, alone, saving in ((0, 2 * SIDE**3, 4), (1, SIDE**4 // 8, 64), (2, SIDE**3, SIDE)):
        assert run(program, *range(arguments), env={**stand_in(log=log), "XCC_WORKERS": "cuda"}).status == 0
        assert 0 < json.loads(log.read_text())[0]["global_loads"] <= alone / saving, arguments
