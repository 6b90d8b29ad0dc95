"""The audit says why a worker is out."""

import pytest

from tests.analysis import HEADERS, preprocess, to_llvm
from xcc.driver.pipeline import translate
from xcc.ir.options import Options


@pytest.mark.parametrize(
    ("statement", "fast_math", "why"),
    [
        ("y[i] = expf(x[i]);", False, "it calls `expf`"),
        ("y[i] = expf(x[i]);", True, None),
        ("y[i] = x[(int)(y[i] * 0.3f)];", False, None),
        ("y[i] = x[(int)(y[i] * 0.3f)];", True, "an address comes from floats"),
    ],
)
def test_excluded_workers(statement, fast_math, why):
    text = f"{HEADERS}void f(float *y, float *x, int n) {{ for (int i = 0; i < n; i++) {statement} }}"
    options = Options(fast_math, workers=("cpu", "vulkan"), simd=False, strict=True)
    (verdict,) = translate(preprocess(text), to_llvm(), options).verdicts
    assert verdict.workers == (("cpu",) if why else ("cpu", "vulkan"))
    assert [(worker, text[: len(why)]) for worker, text in verdict.excluded] == ([("vulkan", why)] if why else [])
