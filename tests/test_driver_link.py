"""The runtime is linked exactly when some input has kernels, and objects link anywhere without it."""

import shutil
from pathlib import Path

import pytest

from tests.driving import runs_in_parallel
from tests.support import call, reference, succeeds, xcc
from xcc.runtime.build import ANCHOR

pytestmark = pytest.mark.usefixtures("each_clang", "objects")


@pytest.fixture
def objects(each_clang, project):
    succeeds(xcc("-O2", "-fPIC", "-c", "scale.c"))
    succeeds(reference("-O2", "-c", "main.c"))
    Path("lib").mkdir()
    succeeds(call(["ar", "rcs", "lib/libscale.a", "scale.o"]))
    succeeds(call(["ar", "rcsT", "thin.a", "scale.o"]))
    Path("inputs").write_text("main.o scale.o")


@pytest.mark.parametrize(
    "command",
    [
        "main.o scale.o",
        "-O2 main.c scale.o",
        "-O2 main.o scale.c -Wl,--gc-sections",
        "-x c main.c -x none scale.o -x c",
        "main.o lib/libscale.a",
        "main.o thin.a",
        "main.o -L lib -lscale",
        "main.o -Llib -l:libscale.a",
        "main.o -Wl,--whole-archive,lib/libscale.a,--no-whole-archive",
        "-static main.o scale.o",
        "@inputs",
    ],
)
def test_runtime_is_added(command):
    succeeds(xcc(*command.split()))
    assert runs_in_parallel()


def test_program_without_kernels_is_clangs():
    succeeds(reference("-O2", "-c", "scale.c"))
    for command in (["main.o", "scale.o"], ["-O2", "main.c", "scale.o"]):
        succeeds(xcc(*command, "-o", "ours"))
        succeeds(reference(*command))
        assert Path("ours").read_bytes() == Path("a.out").read_bytes()


@pytest.mark.parametrize("driver", ["cc", "c++"])
def test_another_driver_links_sequentially_or_with_our_libs(driver):
    if not shutil.which(driver):
        pytest.skip(f"needs {driver}")
    succeeds(call([driver, "main.o", "lib/libscale.a"]))
    assert not runs_in_parallel()
    succeeds(call([driver, "main.o", "lib/libscale.a", *succeeds(xcc("--libs")).stdout.split()]))
    assert runs_in_parallel()


@pytest.mark.parametrize("inputs", ["scale.o", "-O2 -fPIC scale.c"])
def test_shared_library_is_complete_and_exports_nothing_new(inputs):
    succeeds(xcc("-shared", "-Wl,-z,defs", *inputs.split(), "-o", "libscale.so"))
    exported = succeeds(call(["nm", "-D", "--defined-only", "--format=just-symbols", "libscale.so"])).stdout
    assert exported.split() == [b"scale"]
    succeeds(reference("main.o", "./libscale.so"))
    assert runs_in_parallel()


@pytest.mark.parametrize("script", ["V1 { global: scale; local: *; };", "V1 { global: *; };"])
def test_version_script_exports_nothing_new(script):
    Path("names.map").write_text(script)
    succeeds(xcc("-shared", "-Wl,-z,defs,--version-script=names.map", "scale.o", "-o", "libscale.so"))
    exported = succeeds(call(["nm", "-D", "--defined-only", "--format=just-symbols", "libscale.so"])).stdout
    assert exported.split() == [b"V1", b"scale@@V1"]
    succeeds(reference("main.o", "./libscale.so"))
    assert runs_in_parallel()


def test_program_without_a_c_library_gets_no_runtime():
    Path("start.c").write_text("void _start(void) {}\n")
    succeeds(xcc("-O2", "-nostdlib", "-static", "start.c", "scale.o"))
    assert ANCHOR.encode() not in Path("a.out").read_bytes()


def test_linkers_own_options_are_read():
    Path("for_linker").write_text("--library-path=lib --library=scale")
    succeeds(xcc("main.o", "-Wl,@for_linker", "-Wl,--wrap=unused_by_the_runtime"))
    assert runs_in_parallel()
    for options in ("-Wl,--wrap=getenv", "-Xlinker -wrap -Xlinker pthread_create", "-nostartfiles"):
        succeeds(xcc("-shared", "scale.o", *options.split()))
        assert ANCHOR.encode() not in Path("a.out").read_bytes()


def test_partial_link_leaves_the_runtime_to_the_final_one():
    succeeds(xcc("-r", "main.o", "scale.o", "-o", "both.o"))
    assert ANCHOR.encode() not in Path("both.o").read_bytes()
    succeeds(xcc("both.o"))
    assert runs_in_parallel()


def test_assembly_and_cpp_inputs_are_linked_too():
    Path("data.s").write_text('.data\n.globl from_assembly\nfrom_assembly: .byte 1\n.section .note.GNU-stack,""\n')
    Path("other.cpp").write_text('extern "C" int from_cpp() { return 1; }\n')
    succeeds(xcc("-O2", "data.s", "scale.c", "other.cpp", "main.c"))
    assert runs_in_parallel()
    assert {b"from_assembly", b"from_cpp"} <= set(succeeds(call(["nm", "a.out"])).stdout.split())
