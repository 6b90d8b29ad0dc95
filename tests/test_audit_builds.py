"""`xcc audit` of compilation databases and of builds, with a run's times, and against a baseline."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import XCC, build_xcc, call, succeeds, xcc
from xcc.audit.baseline import find_regressions
from xcc.audit.sources import Sources
from xcc.ir.verdict import Loc, Outcome, Verdict

QUICK = ("-O1", "-fxcc-workers=cpu")
LOOPS = [("main.c", 10, "serial"), ("main.c", 13, "serial"), ("scale.c", 3, "parallel")]


def audited(*arguments, status=0):
    done = xcc("audit", "--format", "json", *arguments)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout), done.stderr.decode()


def verdicts(document):
    return sorted((loop["file"], loop["line"], loop["verdict"]) for loop in document["loops"])


def test_database_gives_each_loop_once_and_names_what_is_stale(project):
    Path("build").mkdir()
    Path("part.cpp").touch()
    here = str(project / "build")
    entries = [
        {"directory": here, "file": "../scale.c", "command": "ccache gcc -O1 -fno-tree-pre -c ../scale.c -o 'a b.o'"},
        {"directory": here, "file": "../scale.c", "arguments": ["clang", "-O0", "-fPIC", "-c", "../scale.c"]},
        {"directory": ".", "file": "main.c", "arguments": ["clang", "-O1", "-Werror", "-c", "main.c", "-lm"]},
        {"directory": here, "file": "../part.cpp", "command": "c++ -c ../part.cpp"},
        {"directory": here, "file": "../gone.c", "command": "cc -c ../gone.c"},
        {"directory": "/absent", "file": "lost.c", "command": "cc -c lost.c"},
        {"directory": here, "file": "../main.c", "command": "cc 'unclosed"},
        7,
        {"directory": ".", "file": "scale.o", "command": "cc scale.o"},
        {"directory": ".", "file": "program", "command": ""},
        {"directory": ".", "file": "template.c", "command": "cp template.c made.c"},
    ]
    Path("compile_commands.json").write_text(json.dumps(entries))
    document, said = audited("compile_commands.json", "-fxcc-workers=cpu", status=1)
    assert verdicts(document) == LOOPS
    assert [skipped["file"] for skipped in document["skipped"]] == [
        "part.cpp",
        "gone.c",
        "/absent/lost.c",
        *["compile_commands.json"] * 2,
    ]
    for cause in ("gone.c: the database is out of date", "no directory '/absent'", "entry 7: No closing", "entry 8"):
        assert cause in said
    assert os.listdir("build") == []


@pytest.mark.parametrize(
    ("text", "cause"), [('[{"file": ', "not JSON: Expecting value at line 1"), ("{}", "not a list")]
)
def test_malformed_database_leaves_the_other_files(text, cause, project):
    Path("bad.json").write_text(text)
    document, said = audited("bad.json", "absent.json", "scale.c", *QUICK, status=1)
    assert verdicts(document) == LOOPS[2:]
    assert cause in said
    assert "absent.json: cannot read it: No such file" in said


MAKEFILE = """\
CFLAGS = -O1
program: main.c scale.o
\t$(CC) $(CFLAGS) main.c scale.o -o $@
\tcp scale.c made.c && $(CC) $(CFLAGS) -c made.c && rm made.c
"""


@pytest.mark.parametrize("compiler", ["cc", shlex.join([*XCC, "-fxcc-workers=cpu"])], ids=["cc", "xcc"])
def test_build_is_audited_as_it_runs(compiler, project):
    Path("Makefile").write_text(MAKEFILE)
    document, said = audited("--", "make", "-j2", f"CC={compiler}")
    assert verdicts(document) == [("made.c", 3, "parallel"), *LOOPS]
    assert "cp scale.c made.c" in said
    assert call(["./program"]).returncode == 0
    assert "compiled no C" in audited("--", "make", status=1)[1]


CMAKE = """\
cmake_minimum_required(VERSION 3.13)
project(p C)
add_subdirectory("a part")
"""
CMAKE_PART = """\
add_library(scale ../scale.c)
target_compile_options(scale PRIVATE -O1 -include "${CMAKE_CURRENT_SOURCE_DIR}/needs.h")
target_compile_definitions(scale PRIVATE "TEXT=\\"a $b\\"")
"""


@pytest.mark.parametrize(("generator", "tool"), [("Unix Makefiles", "make"), ("Ninja", "ninja")])
def test_build_that_names_its_compiler_by_path_is_read_from_its_folder(generator, tool, project):
    if not (shutil.which("cmake") and shutil.which(tool)):
        pytest.skip(f"needs cmake and {tool}")
    Path("a part").mkdir()
    Path("a part/needs.h").write_text('_Static_assert(sizeof TEXT == sizeof "a $b", "");\n')
    Path("a part/CMakeLists.txt").write_text(CMAKE_PART)
    Path("CMakeLists.txt").write_text(CMAKE)
    succeeds(call(["cmake", "-B", "build", "-G", generator, "-DCMAKE_C_COMPILER_FORCED=1"]))
    document, said = audited("--", "cmake", "--build", "build")
    assert (verdicts(document), document["skipped"]) == (LOOPS[2:], [])
    assert "read from the folder 'build'" in said


def test_failing_build_gives_the_audit_of_the_rest(project):
    Path("wrong.c").write_text("int f(void) { return undeclared; }\n")
    document, said = audited("--", "sh", "-c", "cc -O1 -c scale.c && cc -O1 -c wrong.c", status=1)
    assert verdicts(document) == LOOPS[2:]
    assert [skipped["file"] for skipped in document["skipped"]] == ["wrong.c"]
    assert "failed with status 1" in said
    assert b"cannot run 'absent'" in xcc("audit", "--", "absent").stderr


PROFILED = """\
#include <stdio.h>
#include <stdlib.h>
static unsigned mix(unsigned h, long n) {
    for (long i = 0; i < n; i++) {
        h = h * 31 + (h >> 7);
        if (i == n - 2) return h;
    }
    return 0;
}
void shift(int *to, const int *from, int n) { for (int i = 0; i < n; i++) to[i] = from[i] + 1; }
static int copy(int n, int k) { switch (n % 2) { case 0: do { k *= 3; case 1: k++; } while (--n); } return k; }
static int skip(int n, int k) { if (n & 1) goto in; for (; n > 0; n--) { k *= 3; in: k++; } return k; }
int main(int argc, char **argv) {
    int *a = calloc(100001, sizeof *a);
    unsigned h = argc;
    for (int round = 0; round < 3; round++) {
        h = mix(h, 10000000);
        shift(a + 1, a, 100000);
    }
    printf("%u %d %d %d\\n", h, a[100000], copy(9, argc), skip(9, argc));
}
"""


def test_profile_leads_with_what_to_fix(project):
    Path("slow.c").write_text(PROFILED)
    plain = call([build_xcc("slow.c", "./plain", ["-O1", "-fno-xcc"])])
    program = build_xcc("slow.c", "./timed", [*QUICK, "-fxcc-profile"])
    assert call([program], env={"XCC_REPORT": "run.json", "XCC_WORKERS": "cpu"}).stdout == plain.stdout
    entries = {loop["line"]: loop for loop in json.loads(Path("run.json").read_text())["loops"]}
    assert {4, 10, 16} <= {line for line, loop in entries.items() if "own_seconds" in loop}

    # The ranking is judged on times of our own choosing.
    for line, seconds in {4: 3.0, 10: 0.75, 16: 0.25}.items():
        entries[line]["own_seconds"] = seconds
    loops = [entries[line] for line in (16, 10, 4)]
    Path("run.json").write_text(json.dumps({"version": 1, "loops": loops}))
    lines = succeeds(xcc("audit", "slow.c", *QUICK, "--run", "run.json")).stdout.decode().splitlines()
    assert lines[0].startswith("slow.c:4:5: fix next: 3.00 s, 75% of the time in loops: stays sequential")
    assert [line.split()[0] for line in lines[3:6]] == ["slow.c:4:5:", "slow.c:10:47:", "slow.c:16:5:"]
    assert lines[4].endswith("750 ms  19%  in `shift`: as written; 3 guard failures")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ('{"version": 2, "loops": []}', "its version is 2"),
        ('{"version": 1, "loops": [{"verdict": "serial"}]}', "not a run report"),
        (
            '{"version": 1, "loops": [{"parallel_runs": 1, "file": "scale.c", "line": 3, "seconds": "x"}]}',
            "not a number",
        ),
    ],
)
def test_bad_run_report_leaves_the_audit(text, cause, project):
    Path("run.json").write_text(text)
    document, said = audited("scale.c", *QUICK, "--run", "run.json", status=1)
    assert verdicts(document) == LOOPS[2:]
    assert "run.json: " in said
    assert cause in said


def test_baseline_follows_loops_as_lines_move(project):
    def judged(*loops, status=0):
        body = "".join(f"for (int i = 1; i < n; i++)\n{loop}\n" for loop in loops)
        Path("f.c").write_text(f"void f(int *a, int *b, int n) {{\n{body}}}\n")
        return audited("f.c", *QUICK, *["--baseline", "old.json"] * os.path.exists("old.json"), status=status)

    first, second, serial = "a[i] = i;", "b[i] = a[i];", "b[i] = b[i - 1] + i;"
    Path("old.json").write_text(json.dumps(judged(first, second)[0]))
    assert judged(serial, first, second)[0]["regressions"] == []
    assert judged(second)[0]["regressions"] == []
    document, said = judged(first, "\n" + serial, status=1)
    assert [(it["line"], it["old_line"]) for it in document["regressions"]] == [(4, 4)]
    assert said.startswith("f.c:4:1: error: it was parallel (at line 4), and now stays sequential")


@pytest.mark.parametrize(
    ("file", "function", "regressions", "lost"),
    [("/elsewhere/scale.c", "scale", 1, 0), ("old.c", "scale", 1, 0), ("scale.c", "old", 1, 0), ("old.c", "old", 0, 1)],
)
def test_baseline_follows_a_function_that_has_moved_or_has_a_new_name(file, function, regressions, lost, project):
    text = Path("scale.c").read_text().splitlines()[2].strip()
    loop = {"file": file, "line": 9, "function": function, "depth": 0, "text": text, "verdict": "parallel"}
    Path("old.json").write_text(json.dumps({"version": 1, "loops": [loop]}))
    found, missing = find_regressions(
        "old.json", [Verdict(Loc("scale.c", 3, 5), "scale", 0, Outcome.SERIAL)], Sources()
    )
    assert (len(found), missing) == (regressions, lost)


def test_baseline_of_the_first_release_still_serves(project):
    loop = {"file": "main.c", "line": 10, "column": 5, "function": "main", "depth": 0, "verdict": "parallel"}
    Path("old.json").write_text(json.dumps({"version": 1, "loops": [loop, {**loop, "line": 13, "verdict": "serial"}]}))
    assert [it["line"] for it in audited("main.c", *QUICK, "--baseline", "old.json", status=1)[0]["regressions"]] == [
        10
    ]
