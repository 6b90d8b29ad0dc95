"""Bad flags get a clear error, a fault of ours never breaks a build, and a signal leaves nothing behind."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.driving import files, has_kernels, patched_xcc, runs_in_parallel
from tests.support import TIMEOUT, call, environment, reference, succeeds, xcc

pytestmark = pytest.mark.usefixtures("project")

LENIENT = {"XCC_STRICT": "0"}
FAULTS = {
    "boom": "def translate(*_): raise KeyError('boom')",
    "compiling the kernels": "def translate(*a): return dataclasses.replace(real(*a), kernels='not C')",
    "compiling the host C": "def translate(*a): return dataclasses.replace(real(*a), host=b'not C')",
}


def adding_a_call(name):
    """An xcc whose kernels call one more function."""
    code = f"\ndouble {name}(double); double added(double x) {{ return {name}(x); }}"
    return patched_xcc(f"def translate(*a): t = real(*a); return dataclasses.replace(t, kernels=t.kernels + {code!r})")


def reasons(command, env=None):
    done = succeeds(call([*command, "audit", "scale.c", "--format=json"], env=env))
    return [loop["reason"]["code"] for loop in json.loads(done.stdout)["loops"]]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-fxcc-math=quick", "'exact' or 'fast'"),
        ("-fxcc-workers=cpu,gpu", "unknown worker 'gpu'"),
        ("-fxcc-workers=", "unknown worker ''"),
        ("-fxcc-emit", "needs a directory"),
        ("-fxcc-emit=main.c/below", "Not a directory"),
        ("-fxcc-fallback=icc", "'gcc' or 'none'"),
        ("-fxcc-budget=0", "a whole number from 1"),
        ("-fxcc-budget=²", "a whole number from 1"),
        ("-fxcc-fast", "unknown argument '-fxcc-fast'"),
    ],
)
def test_bad_flag(flag, cause):
    done = xcc("-O2", "-c", "scale.c", flag)
    assert done.returncode == 1
    assert done.stderr.startswith(b"xcc: error: ")
    assert cause in done.stderr.decode()
    assert not Path("scale.o").exists()


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_gives_the_plain_object_or_a_strict_error(fault):
    command = patched_xcc(FAULTS[fault])
    assert succeeds(call([*command, "-O2", "-c", "scale.c", "-o", "ours.o"], env=LENIENT)).stderr == b""
    succeeds(reference("-O2", "-c", "scale.c"))
    assert Path("ours.o").read_bytes() == Path("scale.o").read_bytes()
    assert reasons(command, LENIENT) == ["internal-error"]

    done = call([*command, "-O2", "-c", "scale.c"])
    assert done.returncode == 1
    assert done.stderr.startswith(b"xcc: internal error: scale.c: ")
    assert fault in done.stderr.decode()
    assert not Path("scale.o").exists()


def test_link_that_only_our_object_breaks_gives_the_plain_program():
    clash = "def translate(*a): t = real(*a); return dataclasses.replace(t, kernels=t.kernels + 'int main() {}')"
    Path("main.c").write_text("int main(void) { return 7; }")
    succeeds(reference("-c", "main.c"))
    command = [*patched_xcc(clash), "-O2", "scale.c", "main.o"]
    assert succeeds(call(command, env=LENIENT)).stderr == b""
    assert call(["./a.out"]).returncode == 7
    assert b"linking with kernels failed" in call(command).stderr


@pytest.mark.parametrize("name", ["cbrt", "defined_nowhere"])
@pytest.mark.parametrize("mode", ["-c", "-S"])
def test_kernels_that_could_break_a_link_are_dropped(name, mode):
    succeeds(call([*adding_a_call(name), "-O2", mode, "scale.c", "-o", "out"]))
    assert not has_kernels("out")
    assert reasons(adding_a_call(name)) == ["unsupported-build"]


@pytest.mark.parametrize(("used", "kept"), [("tan(x)", True), ("ldexp(x, n)", False)])
def test_kernels_may_use_libm_if_the_file_surely_does(used, kept):
    with Path("scale.c").open("a") as source:
        source.write(f"#include <math.h>\ndouble f(double x, int n) {{ return {used}; }}\n")
    succeeds(call([*adding_a_call("cbrt"), "-O2", "-c", "scale.c"]))
    assert has_kernels("scale.o") == kept


LONG_LOOP = "for (int i = 0; i < 100000; i++)"
SWITCHED_OFF = f"""
#include "absent.h"
static const int *const tables[] = {{absent, absent + 1}};
static inline void map(int *out, int wide) {{ {LONG_LOOP} out[i] = wide ? %s : i * i; }}
void narrow(int *out) {{ map(out, 0); }}
"""
UNUSED_RESULTS = f"""
#include <math.h>
static float unread[100000];
void fill(float x) {{ {LONG_LOOP} unread[i] = floorf(i * x) + ceilf(i * x) + truncf(i * x); }}
"""


@pytest.mark.parametrize("source", [SWITCHED_OFF % "absent[i]", SWITCHED_OFF % "tables[wide & 1][i]", UNUSED_RESULTS])
def test_launch_keeps_no_symbol_alive_that_clang_drops(source):
    Path("absent.h").write_text("extern const int absent[];\n")
    Path("dead.c").write_text(source + "int main(void) {}\n")
    succeeds(call([*patched_xcc("translate = real"), "-O2", "-fxcc-workers=cpu", "-c", "dead.c"]))
    succeeds(reference("dead.o"))


@pytest.mark.parametrize(("array", "is_needed"), [("out", True), ("unread", False)])
def test_one_function_of_a_large_file_may_show_that_libm_is_linked(array, is_needed):
    filler = "".join(f"void other{n}(volatile int *p) {{ {'*p += 3 * p[1];' * 40} }}\n" for n in range(30))
    source = UNUSED_RESULTS.replace("(float x)", "(float x, float *out)").replace("unread[i]", f"{array}[i]")
    Path("large.c").write_text(source + filler)
    spy = "from xcc.driver.original import Original as O; whole = O.compiles; translate = real\n"
    spy += "O.compiles = lambda *a: print('whole', flush=True) or whole(*a)"
    done = succeeds(call([*patched_xcc(spy), "-O2", "-fxcc-workers=cpu", "-c", "large.c"]))
    assert has_kernels("large.o") == is_needed
    assert (b"whole" in done.stdout) != is_needed


def test_call_that_only_clang_finds_reached_is_still_an_error():
    Path("late.c").write_text(
        'void fails(void) __attribute__((error("too many")));\n'
        f"void f(int *out) {{ int n = 0; {LONG_LOOP} out[i] = n += 2; if (__builtin_constant_p(n)) fails(); }}\n"
    )
    done, wanted = call([*patched_xcc("translate = real"), "-O2", "-c", "late.c"]), reference("-O2", "-c", "late.c")
    assert (done.returncode, done.stderr) == (1, wanted.stderr)


def test_analysis_may_recurse_deeply():
    deep = "def down(n): return n and list(map(down, [n - 1]))[0]\ndef translate(*a): down(30000); return real(*a)"
    succeeds(call([*patched_xcc(deep), "-O2", "scale.c", "main.c"]))
    assert runs_in_parallel()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["-c scale.c", "scale.c main.c"])
def test_interrupted_build_leaves_nothing(number, command):
    stuck = "def translate(*a):\n real(*a); print('now', flush=True)\n while True: pass"
    before = files()
    with subprocess.Popen(
        [*patched_xcc(stuck), "-O2", *command.split()],
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509 - the tests may run under nohup
    ) as process:
        assert process.stdout.readline() == b"now\n"
        process.send_signal(number)
        assert process.communicate(timeout=TIMEOUT) == (b"", b"")
    assert process.returncode == -number
    assert files() == before
