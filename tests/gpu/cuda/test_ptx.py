"""PTX has the instructions that it should."""

import json

import pytest

from tests.gpu.cuda.assembly import ARITHMETIC
from tests.gpu.cuda.stand_in import stand_in
from tests.support import NO_BUDGET, build_xcc, run, succeeds, xcc

FLAGS = ["-O1", "-fxcc-workers=cuda", NO_BUDGET]


def kernels_of(source, folder, *flags):
    """The PTX of each kernel, by its file's name."""
    succeeds(xcc(*FLAGS, *flags, f"-fxcc-emit={folder}", "-c", source, "-o", folder / "object.o"))
    return {path.name: path.read_text() for path in sorted(folder.glob("*.ptx"))}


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
