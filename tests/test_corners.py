"""Corners of C, each of which a plausible front end or proof gets wrong. They must behave as clang's build."""

import re

import pytest

from tests.support import LIBS, ROOT, SHUFFLED, build_xcc, marked, reference, run

CORNERS = ROOT / "tests" / "corners"


@pytest.mark.parametrize("name", sorted(path.stem for path in CORNERS.glob("*.c")))
def test_corner(name, tmp_path):
    source = CORNERS / f"{name}.c"
    own = re.match(r"/\* flags: (.*?) \*/", source.read_text())
    flags = ["-O2", "-w", *(own[1].split() if own else [])]
    if reference(*flags, source, "-o", tmp_path / "plain", *LIBS).returncode:
        assert name in {"inlined_into_fma", "odd_syntax"}
        pytest.skip("it needs x86-64 with clang's own library, or a newer clang")
    wanted = run(tmp_path / "plain")
    assert wanted.status == 0
    shuffled = run(build_xcc(source, tmp_path / "program", flags), env=SHUFFLED)
    assert shuffled.result == wanted.result
    assert marked(source, "parallel") <= shuffled.parallel
