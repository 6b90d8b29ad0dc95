"""xcc compiles as clang does, however it is asked, and the result has kernels."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.driving import files, has_kernels, patched_xcc, runs_in_parallel
from tests.support import TIMEOUT, call, environment, reference, succeeds, xcc

pytestmark = pytest.mark.usefixtures("each_clang", "project")


def link(*objects):
    succeeds(xcc("main.c", *objects))
    return runs_in_parallel()


SEEN_BY_THE_BACK_END = r"""
void warns(char *) __attribute__((warning("late"))), fails(char *) __attribute__((error("late")));
void late(int n) {
    char frame[999];
#if defined WARNING
    warns(frame);
#elif defined ERROR
    fails(frame);
#elif defined ASSEMBLY
    __asm__(".warning \"late\"");
#elif defined PRAGMA
#pragma clang loop vectorize(enable)
    while (n--) __builtin_puts(frame);
#else
    __builtin_puts(frame);
#endif
}
"""


def observe(compiler, arguments):
    """All that a user sees of a command, but for the code."""
    before = files()
    done = compiler(*arguments)
    made = files() - before
    texts = {name: Path(name).read_bytes() for name in made if name.endswith((".d", ".su"))}
    for name in made:
        Path(name).unlink()
    return done.returncode, done.stdout, re.sub(rb"\S*-[0-9a-f]{6}\.o", b"TEMPORARY", done.stderr), made, texts


@pytest.mark.parametrize(
    "command",
    [
        "",
        "--version",
        "-dumpmachine",
        "-print-search-dirs",
        "-v",
        "-Wl,--version",
        "-O2 -E -P scale.c",
        "-O2 -MM scale.c",
        "-O2 -fsyntax-only warns.c",
        "-O2 -c absent.c",
        "-O2 -c scale.c --no-such-flag",
        "-O2 -c invalid.c",
        "-O2 -c scale.c main.c -o both.o",
        "-O2 -c scale.c -o absent/scale.o",
        "-O2 -c scale.c -lunused",
        "-O2 -c -Wall warns.c",
        "-O2 -c -Wall -Werror warns.c",
        "-O2 -c -Wall warns.c main.c scale.c -MMD",
        "-O2 -c scale.c invalid.c main.c",
        "-O2 -c late.c -DWARNING",
        "-O2 -c late.c -DERROR",
        "-O2 -c late.c main.c -DPRAGMA",
        "-O2 -c late.c -DASSEMBLY",
        "-O2 -c late.c -Wframe-larger-than=100",
        "-O2 -c scale.c -o /dev/null",
        "-O2 -c scale.c main.c -MD -MP",
        "-O2 -c scale.c -o x.o -MMD -MF y.d -MT z",
        "-O2 -c scale.c -Wp,-MD,y.d",
        "-O2 -c scale.c -save-temps",
        "-O2 -c scale.c -g -gsplit-dwarf -fstack-usage -ftime-trace -fsave-optimization-record -H",
        "-O2 -c scale.c -MJ entries.json --serialize-diagnostics scale.dia",
        "-O2 -S scale.c",
        "-O2 -x c-header scale.h -o scale.pch",
        "-O2 scale.c main.c -MD -o program",
        "-O2 scale.c main.c -save-temps -MJ entries.json",
        "-O2 -Wall warns.c main.c",
        "-O2 main.c invalid.c",
        "-O2 scale.c main.c -labsent",
        "-O2 scale.c main.c -fno-signed-char -Wl,--no-such-flag",
    ],
)
def test_output_status_and_files_are_clangs(command):
    Path("invalid.c").write_text("int f(void) { for (;;) return undeclared; }\n")
    Path("warns.c").write_text(Path("scale.c").read_text() + "static int unused;\n")
    Path("late.c").write_text(Path("scale.c").read_text() + SEEN_BY_THE_BACK_END)
    assert observe(xcc, command.split()) == observe(reference, command.split())


COUNTING = """
from xcc.driver.session import Session
run = Session.run
def counted(self, command, **options):
    if '-emit-obj' in command or ('-c' in command and '-###' not in command): print('optimised', flush=True)
    return run(self, command, **options)
Session.run, translate = counted, real
"""


@pytest.mark.parametrize(
    ("rest", "times"),
    [
        ('#include <stdio.h>\nstatic int unused; void f(int n) { printf("%d", n); }', 1),
        ("void elsewhere(int); void f(int n) { elsewhere(n); }", 2),
        ("#include <math.h>\ndouble f(double x) { return tan(x); }", 2),
        ("#include <math.h>\ndouble f(double x) { return tan(x) + tan(-x / 3) * sinh(x); }", 1),
        ("#include <math.h>\nvoid f(double *x) { for (int i = 0; i < 9999; i++) x[i] = tan(erf(x[i])); }", 2),
    ],
)
def test_file_is_optimised_twice_only_to_learn_which_symbols_it_needs(rest, times):
    Path("more.c").write_text(f"{Path('scale.c').read_text()}{rest}\n")
    assert succeeds(call([*patched_xcc(COUNTING), "-O2", "-Wall", "-c", "more.c"])).stdout.count(b"optimised") == times
    assert has_kernels("more.o")


def test_hint_that_fails_in_a_kernel_costs_no_second_compile():
    failing = '\nvoid f(int n) {\n#pragma clang loop vectorize(enable)\nwhile (n--) __asm__ volatile(""); }'
    adds = f"def translate(*a): t = real(*a); return dataclasses.replace(t, kernels=t.kernels + {failing!r})"
    done = succeeds(call([*patched_xcc(COUNTING + adds), "-O2", "-c", "scale.c"]))
    assert (done.stdout, done.stderr) == (b"optimised\n", b"")


def test_terminal_gets_clangs_colours():
    Path("warns.c").write_text(Path("scale.c").read_text() + "static int unused;\n")
    reader, terminal = os.openpty()
    command = [*patched_xcc("translate = real"), "-O2", "-Wall", "-c", "warns.c"]
    subprocess.run(command, env=environment({"TERM": "xterm"}), stderr=terminal, check=True, timeout=TIMEOUT)
    said = os.read(reader, 1 << 16)
    os.close(reader), os.close(terminal)
    assert said.count(b"unused variable") == 1 and b"\x1b[" in said
    assert has_kernels("warns.o")


@pytest.mark.parametrize(
    "flags",
    [
        "-O1",
        "-Os",
        "-O3 -g -march=native",
        "-O0 -fxcc",
        "-fno-xcc -fxcc -O2",
        "-O2 -P -Wp,-C -dD -save-temps",
        "-O2 -Wall -Wextra -Wpedantic -Werror -std=c99",
        "-O2 -fshort-wchar -fno-plt -fstack-protector-all -fvisibility=hidden -ffunction-sections",
        "-O2 -fxcc-workers=cuda,cpu",
    ],
)
def test_object_runs_in_parallel(flags):
    succeeds(xcc(*flags.split(), "-c", "scale.c"))
    assert link("scale.o")


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-O2 -O0",
        "-O2 -fno-xcc",
        "-O2 -ffreestanding",
        "-O2 -nostdlib",
        "-O2 -ftrapv",
        "-O2 -frounding-math",
        "-O2 -finstrument-functions",
        "-O2 -emit-llvm",
        "-O2 -flto",
        "-O2 -fsanitize=undefined",
        "-O2 --target=i686-linux-gnu",
        "-O2 --target=x86_64-linux-gnu -mcmodel=kernel -fno-pic",
    ],
)
def test_object_is_clangs_when_kernels_are_not_wanted(flags):
    common = ["-frandom-seed=1", "-c", "scale.c", "-o", "scale.o"]
    succeeds(reference(*flags.split(), *common))
    wanted = Path("scale.o").read_bytes()
    Path("scale.o").unlink()
    succeeds(xcc(*flags.split(), *common))
    assert Path("scale.o").read_bytes() == wanted


def test_file_without_a_parallel_loop_is_clangs():
    succeeds(xcc("-O2", "-g", "-c", "main.c", "-o", "ours.o"))
    succeeds(reference("-O2", "-g", "-c", "main.c"))
    assert Path("ours.o").read_bytes() == Path("main.o").read_bytes()


def test_several_sources_each_get_their_own_object():
    succeeds(xcc("-O2", "-c", "main.c", "scale.c"))
    succeeds(xcc("main.o", "scale.o"))
    assert runs_in_parallel()


def test_assembly_has_kernels():
    succeeds(xcc("-O2", "-g", "-S", "scale.c"))
    assert succeeds(xcc("-O2", "-g", "-S", "scale.c", "-o", "-")).stdout == Path("scale.s").read_bytes()
    assert succeeds(xcc("-c", "scale.s")).stderr == b""
    assert link("scale.o")


@pytest.mark.parametrize("rest", ["-c -o scale.o", "main.c"])
def test_standard_input(rest):
    succeeds(xcc("-O2", "-x", "c", "-", *rest.split(), stdin=Path("scale.c").read_bytes()))
    assert link("scale.o") if "-c" in rest else runs_in_parallel()


def test_source_that_is_a_pipe_is_compiled_as_written():
    succeeds(xcc("-O2", "-I.", "-x", "c", "/dev/stdin", "main.c", stdin=Path("scale.c").read_bytes()))
    assert not runs_in_parallel()


def test_preprocessed_source_and_other_suffixes():
    Path("scale.i").write_bytes(succeeds(xcc("-E", "scale.c")).stdout)
    succeeds(xcc("-O2", "-c", "scale.i"))
    assert link("scale.o")
    shutil.copy("scale.c", "scale.txt")
    succeeds(xcc("-O2", "-xc", "scale.txt", "main.c"))
    assert runs_in_parallel()


def test_macros_and_forced_includes_are_applied_once():
    Path("forced.h").write_text("int defined_once = 1;\n#undef linux\nint linux;\n#undef GONE\nint GONE;\n")
    succeeds(xcc("-O2", "-c", "-include", "forced.h", "-DGONE=1", "scale.c"))
    assert link("scale.o")


def test_precompiled_header():
    Path("all.h").write_text("#define ONE 1\nstruct once { int member; };\n")
    succeeds(xcc("-O2", "-x", "c-header", "all.h", "-o", "all.pch"))
    Path("uses.c").write_text(Path("scale.c").read_text().replace("+ 1", "+ ONE") + "struct once value;\n")
    succeeds(xcc("-O2", "-c", "-include-pch", "all.pch", "uses.c"))
    assert link("uses.o")


def test_response_files_nest_and_may_hold_our_flags():
    shutil.copy("scale.c", "a b.c")
    Path("outer").write_text("-c\r\n@inner -o 'the object.o'")
    Path("inner").write_text("-fxcc a\\ b.c\n")
    succeeds(xcc("@outer"))
    assert link("the object.o")


def test_any_bytes_in_names_and_arguments():
    name = os.fsdecode(b"caf\xe9 $x \"q\" 'q' \\ ;\n\t\xc3\xa9")
    Path(f"{name}.c").write_text(Path("scale.c").read_text() + "const char *text = TEXT;\n")
    succeeds(xcc("-O2", "-g", '-DTEXT="a \\"b\\" $c \\\\"', f"{name}.c", "main.c", "-o", name))
    assert runs_in_parallel(f"./{name}")
    assert b'a "b" $c \\\0' in Path(name).read_bytes()


@pytest.mark.parametrize("command", ["-c scale.c -o out", "-gsplit-dwarf -c scale.c -o out", "scale.c main.c -o out"])
def test_builds_are_reproducible(command):
    def build():
        succeeds(xcc("-O2", "-g", *command.split()))
        return [Path(name).read_bytes() for name in sorted(files()) if name.startswith("out")]

    first = build()
    assert first == build()
    assert has_kernels("out")
    assert not any(os.fsencode(os.environ["TMPDIR"]) in content for content in first)


def test_prefix_map_makes_builds_in_different_folders_equal():
    steps = "void steps(float *a, float *b, int n) { for (int t = 0; t < 99; t++) scale(a, b, n), scale(b, a, n); }\n"
    for folder in (Path("one").absolute(), Path("another").absolute()):
        folder.mkdir()
        (folder / "scale.c").write_text(Path("scale.c").read_text() + steps)
        shutil.copy("scale.h", folder)
        succeeds(
            xcc("-O2", "-g", "-fxcc-profile", f"-ffile-prefix-map={folder}=.", "-c", folder / "scale.c", cwd=folder)
        )
    assert has_kernels("one/scale.o")
    assert Path("one/scale.o").read_bytes() == Path("another/scale.o").read_bytes()


def test_debug_information_names_the_users_file():
    Path("sub").mkdir()
    shutil.copy("scale.c", "sub")
    succeeds(xcc("-O2", "-g", "-I.", "-c", "sub/scale.c"))
    assert has_kernels("scale.o")
    unit = succeeds(call(["readelf", "--debug-dump=info", "scale.o"])).stdout
    assert re.search(rb"DW_AT_name .*", unit)[0].endswith(b" sub/scale.c")
    assert re.search(rb"scale\.c +4 ", succeeds(call(["readelf", "--debug-dump=decodedline", "scale.o"])).stdout)


def test_split_dwarf_file_belongs_to_the_new_object():
    succeeds(xcc("-O2", "-g", "-gsplit-dwarf", "-c", "scale.c"))
    assert has_kernels("scale.o")
    dumps = [call(["readelf", "--debug-dump=info", name]).stdout for name in ("scale.o", "scale.dwo")]
    skeleton, rest = (re.search(rb"DWO ID: *(\w+)", dump)[1] for dump in dumps)
    assert skeleton == rest


def test_emitted_host_c_builds_with_plain_clang():
    Path("scale.c").write_text(Path("scale.c").read_text() + "#undef unix\nint unix;\n")
    succeeds(xcc("-O2", "-c", "scale.c", "-fxcc-emit=kept/here"))
    assert {path.name for path in Path("kept/here").iterdir()} == {
        "scale.host.c",
        "scale.kernels.c",
        "scale.plans.txt",
        "scale.3.ptx",
        "scale.3.spv",
        "scale.3.wgsl",
    }
    succeeds(reference("-O2", "-c", "kept/here/scale.kernels.c"))
    succeeds(reference("-O2", "kept/here/scale.host.c", "main.c"))
    assert not runs_in_parallel()


def test_emitted_files_of_one_base_name_do_not_collide():
    Path("sub").mkdir()
    Path("sub/scale.c").write_text(Path("scale.c").read_text() + "int only_in_sub;\n")
    for source in ("scale.c", "sub/scale.c") * 2:
        succeeds(xcc("-O2", "-I.", "-c", source, "-fxcc-emit=kept"))
    hosts = {path.name: "only_in_sub" in path.read_text() for path in Path("kept").glob("*.host.c")}
    assert hosts == {"scale.host.c": False, "scale-2.host.c": True}


SAVED_AS = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "Latin-1": lambda text: text.replace(b";\n", b"; /* d\xe9j\xe0 vu \x85\x0c */\n"),
    "tabs": lambda text: text.replace(b"    for", b"\t\t\t\tfor").replace(b"    in", b"\t\t\t\tin"),
    "no last newline": lambda text: text.rstrip(),
}


def test_sources_as_people_save_them_get_the_same_verdicts():
    text = Path("scale.c").read_bytes() + Path("main.c").read_bytes()
    names = ["plain.c", *(f"{name}.c" for name in SAVED_AS)]
    for name, change in zip(names, [bytes, *SAVED_AS.values()], strict=True):
        Path(name).write_bytes(change(text))
    said = succeeds(xcc("-O2", "-c", *names, "-fxcc-workers=cpu", "-Rpass=xcc", "-Rpass-missed=xcc")).stderr.decode()
    remarks = [re.findall(rf"^{name}(:.*)", said, re.MULTILINE) for name in names]
    assert len(remarks[0]) == 3
    assert remarks == [remarks[0]] * len(names)


def test_remarks():
    passed = succeeds(xcc("-O2", "-c", "scale.c", "main.c", "-Rpass=xcc")).stderr.decode()
    assert passed == "scale.c:3:5: remark: parallel on cpu, cuda, vulkan, webgpu, remote [-Rpass=xcc]\n"
    missed = succeeds(xcc("-O2", "-c", "scale.c", "main.c", "-Rpass-missed=xcc")).stderr.decode().splitlines()
    assert [line.partition(" remark: stays sequential: ")[0] for line in missed] == ["main.c:10:5:", "main.c:13:5:"]
    assert b"[not-enabled] [-Rpass-missed=xcc]" in succeeds(xcc("-c", "scale.c", "-Rpass-missed=xcc")).stderr
