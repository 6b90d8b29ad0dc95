"""Checks the PTX that -fxcc-emit has left of a test program."""

import re

from tests.gpu.cuda.stand_in import toolkit_file
from tests.support import call, marked, succeeds

ARITHMETIC = re.compile(r"^(?:@\S+ )?((?:add|sub|mul|fma|div|sqrt|rcp|rsqrt)\.\S*f(?:32|64)) ", re.MULTILINE)


def check_ptx(source, folder, *, exact):
    kernels = {path.name: path.read_text() for path in sorted(folder.glob("*.ptx"))}
    _assemble(kernels.values(), folder)
    text = "".join(kernels.values())
    assert ".local" not in text
    if exact:
        assert {it for it in ARITHMETIC.findall(text) if ".rn." not in it} == set()
        assert ".ftz" not in text
    for _, line in marked(source, "barriers"):
        assert kernels[f"{source.stem}.{line}.ptx"].count("bar.sync") >= 2, line


def _assemble(kernels, folder):
    """With NVIDIA's assembler. All in one module, since it is slow to start."""
    parts = [text.partition(".visible") for text in kernels]
    entries = (f".visible{body}".replace("kernel_main", f"kernel{k}") for k, (_, _, body) in enumerate(parts))
    (folder / "all.txt").write_text(parts[0][0] + "".join(entries))
    ptxas = toolkit_file("nvidia-cuda-nvcc", "ptxas")
    succeeds(call([ptxas, "-arch=sm_90", "-O1", "-Werror", folder / "all.txt", "-o", folder / "all.cubin"]))
