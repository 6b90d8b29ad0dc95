"""A command goes straight to clang only if it has no loop, wherever one may hide."""

from pathlib import Path

import pytest

from xcc.driver.arguments import Arguments
from xcc.driver.skim import may_gain_kernels
from xcc.driver.toolchain import Toolchain

pytestmark = pytest.mark.usefixtures("project")


def is_analysed(text, flags=""):
    Path("include").mkdir()
    Path("include/loop.h").write_text("static void f(int n) { while (n--); }")
    Path("include/outer.h").write_text('#include "outer.h"\n#include "loop.h"')
    Path("source.c").write_bytes(text)
    return may_gain_kernels(Toolchain(["clang"]), Arguments(["-O2", "-c", "source.c", *flags.split()]))


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (b"for(", ""),
        (b"x;for /* each */ (", ""),
        (b"fo\\\r\nr\r\n(", ""),
        (b"do x; while (0 < n);", ""),
        (b"\xef\xbb\xbf#define EACH for\nEACH(;;)", ""),
        (b"EACH(;;)", "-DEACH=for"),
        (b'#include "include/outer.h"', ""),
        (b"#  include <outer.h>", "-I include"),
        (b"#include <outer.h>", "-isystem include"),
        (b"#include NAME", ""),
        (b"", "-include include/loop.h"),
        (b"#include <loop.h>", "-Wp,-Iinclude"),
        (b"", "-fxcc-emit=kept"),
    ],
)
def test_loop_is_not_missed(text, flags):
    assert is_analysed(text, flags)


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"/* Wait for it, for a while. */ int before(int), format(int);",
        b'#include <stdio.h>\n#include <loop.h>\n#include "scale.h" /* include it for scale */',
        b"#define ONCE(x) do { x; } while (0)",
    ],
)
def test_source_without_a_loop_is_left_to_clang(text):
    assert not is_analysed(text, "-Wp,-MD,source.d -I.")
