"""-fxcc-fallback=gcc drops GCC's tuning flags, and gives GCC the files that only it accepts."""

import shutil
from pathlib import Path

import pytest

from tests.driving import files, has_kernels, runs_in_parallel
from tests.support import audit_file, call, succeeds, xcc

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")]

FALLBACK = ("-fxcc-fallback=gcc", "-O1")
NESTED = """void halve(int *a, int n) {
    int half(int x) { return x / 2; }
    for (int i = 0; i < n; i++) a[i] = half(a[i]);
}
"""


def is_gccs(path):
    return b"GCC: " in Path(path).read_bytes()


def test_tuning_and_warning_flags_are_dropped():
    flags = "-Werror -Wlogical-op -Wformat-overflow=2 -fipa-pta -fno-gcse -fno-tree-pre --param max-unroll-times=2"
    command = [*flags.split(), "-maccumulate-outgoing-args", "scale.c", "main.c"]
    assert xcc("-O2", *command).returncode == 1
    assert succeeds(xcc(*FALLBACK, *command)).stderr == b""
    assert runs_in_parallel()


def test_flag_that_changes_the_meaning_is_not_dropped():
    Path("size.c").write_text("int main(void) { return sizeof 1.0; }\n")
    succeeds(xcc(*FALLBACK, "-fsingle-precision-constant", "size.c"))
    assert call(["./a.out"]).returncode == 4


def test_file_that_only_gcc_accepts():
    Path("nested.c").write_text(NESTED)
    before = files()
    assert succeeds(xcc(*FALLBACK, "-fipa-pta", "-MD", "-c", "nested.c", "-o", "out.o")).stderr == b""
    assert files() - before == {"out.o", "out.d"}
    assert is_gccs("out.o")
    assert Path("out.d").read_text().startswith("out.o: nested.c")
    (loop,) = audit_file("nested.c", *FALLBACK)
    assert (loop["line"], loop["reason"]["code"]) == (3, "unsupported-build")
    assert loop["reason"]["text"] == "only GCC accepts this file: function definition is not allowed here"
    assert b"only GCC accepts" in succeeds(xcc(*FALLBACK, "-Rpass-missed=xcc", "-c", "nested.c")).stderr


def test_other_files_of_the_command_keep_their_kernels():
    Path("nested.c").write_text(NESTED)
    succeeds(xcc(*FALLBACK, "-c", "nested.c", "scale.c"))
    assert is_gccs("nested.o") and has_kernels("scale.o")
    succeeds(xcc(*FALLBACK, "nested.c", "scale.c", "main.c", "-lm", "-o", "program"))
    assert runs_in_parallel("./program")


def test_link_that_only_gcc_accepts_gets_the_runtime():
    succeeds(xcc("-O2", "-c", "scale.c", "main.c"))
    succeeds(xcc(*FALLBACK, "-fplan9-extensions", "main.o", "scale.o"))
    assert runs_in_parallel()


@pytest.mark.parametrize("rest", ["-c", "-E -o -", "scale.c"])
def test_file_that_neither_accepts_gets_gccs_errors_once(rest):
    Path("wrong.c").write_text("#error no\n")
    done = xcc(*FALLBACK, "wrong.c", *rest.split())
    assert (done.returncode, done.stderr.count(b"error: #error no")) == (1, 1)
    assert done.stderr.count(b"error:") == 1


def test_what_clang_prints_is_kept():
    Path("warns.c").write_text("#warning careful\nint x = 1;\n")
    done = succeeds(xcc(*FALLBACK, "-E", "-P", "-x", "c", "-", stdin=Path("warns.c").read_bytes()))
    assert done.stdout.strip() == b"int x = 1;"
    assert b"[-W#warnings]" in done.stderr
