"""Every program of cases/ must behave as clang's build does, and its marked loops must run as marked.

The marks are model-labelled. `expect: parallel` is a loop that can run in parallel with the same
result, `expect: serial` one whose result would change, and `expect: any` one where only the
output counts.
"""

import re

import pytest

from tests.gpu.support import on_worker
from tests.support import (
    BUNDLED,
    CASES,
    FORCED,
    LIBS,
    SHUFFLED,
    marked,
    reference,
    reference_command,
    run,
    succeeds,
    xcc,
)

SAMPLE = ["hazard_overlap_forward", "idiom_integer_sum", "idiom_rowwise_float_sums", "syntax_strict_c89"]


def check(name, folder, flags, env=None):
    case = CASES / f"{name}.c"
    own = re.search(rb"/\* flags: (.*?) \*/", case.read_bytes())
    flags = [*flags, *(own[1].decode().split() if own else [])]
    plain = reference(*flags, case, "-o", folder / "plain", *LIBS, env=env)
    if plain.returncode and "-fopenmp" in flags:
        pytest.skip("this compiler's OpenMP library is not installed")
    succeeds(plain)
    assert succeeds(xcc(*flags, case, "-o", folder / "program", *LIBS, env=env)).stderr == plain.stderr

    wanted = run(folder / "plain").result
    assert run(folder / "program").result == wanted
    assert run(folder / "program", env=FORCED).result == wanted
    shuffled = run(folder / "program", env=SHUFFLED)
    assert shuffled.result == wanted
    assert not marked(case, "serial") & shuffled.parallel
    assert run(folder / "program", env={**on_worker("cuda"), "XCC_CHECK": "shuffle"}).result == wanted

    if reference_command(flags, env) == reference_command((), env):  # else the system's cc built it
        assert marked(case, "parallel") <= shuffled.parallel


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.c")))
def test_case(name, tmp_path):
    check(name, tmp_path, ["-O2"])


@pytest.mark.parametrize("name", SAMPLE)
def test_case_with_the_bundled_clang(name, tmp_path):
    check(name, tmp_path, ["-O2"], BUNDLED)


@pytest.mark.parametrize("flags", ["-O3 -march=native", "-Os -g", "-O0 -fxcc"])
@pytest.mark.parametrize("name", SAMPLE)
def test_case_with_other_flags(name, flags, tmp_path):
    check(name, tmp_path, flags.split())
