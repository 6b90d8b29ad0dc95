"""`xcc audit`, and the renderers behind it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.driving import files
from tests.support import audit, audit_file, reference, succeeds, xcc
from xcc.audit.json_report import render_json
from xcc.audit.report import Report, Skipped
from xcc.audit.sarif import render_sarif
from xcc.audit.sources import Sources
from xcc.audit.text import render_remarks, render_text
from xcc.audit.wording import MEANINGS, duration
from xcc.driver.audit_files import not_c
from xcc.ir.records import replace
from xcc.ir.verdict import Loc, Outcome, Reason, Refusal, Verdict

CARRIED = Refusal(
    Reason.CARRIED_DEPENDENCE, "`a[i - 1]` reads what `a[i]` writes", Loc("a.c", 10, 16), Loc("a.c", 10, 9)
)
FLOAT_SUM = Refusal(Reason.FLOAT_REDUCTION, "`sum` keeps its order")
REPORT = Report(
    (
        Verdict(Loc("a.c", 2, 5), "f", 0, Outcome.PARALLEL, None, ("n <= w", "apart"), ("s",), ("t", "u"), ("cpu",)),
        Verdict(Loc("a.c", 3, 9), "f", 1, Outcome.INSIDE, FLOAT_SUM),
        Verdict(Loc("a.c", 9, 5), "g", 0, Outcome.SERIAL, CARRIED),
    ),
    (Skipped("b.c", "error: expected ';'"),),
)


def test_text_is_a_tree_with_a_summary():
    assert render_text(REPORT).splitlines() == [
        "a.c: in function `f`:",
        "a.c:2:5: parallel on cpu",
        "           guard: n <= w",
        "           guard: apart",
        "           reduces: s",
        "           private: t, u",
        "a.c:3:9: | inside the enclosing kernel: `sum` keeps its order [float-reduction]",
        "",
        "a.c: in function `g`:",
        "a.c:9:5:   stays sequential: `a[i - 1]` reads what `a[i]` writes [carried-dependence]",
        "a.c:10:9:    note: this access writes",
        "a.c:10:16:   note: and this one conflicts with it",
        "             to unlock it: if `a[i - 1]` is meant to be the value from before the loop, write the results to "
        "a second array",
        "",
        "b.c: not analysed: error: expected ';'",
        "3 loops: 1 parallel, 1 inside a parallel loop, 1 sequential; 1 file not analysed",
        "     1 carried-dependence  one iteration reads or writes what another writes",
    ]


def test_text_quotes_each_line_that_it_points_to(project):
    Path("a.c").write_text("\n" * 8 + " " * 4 + "for (;;)" + " x();" * 40 + "\n\ta[i]  =  a[i - 1];\n")
    quotes = [line.partition("> ")[2] for line in render_text(replace(REPORT, sources=Sources())).splitlines()]
    assert list(filter(None, quotes)) == [("for (;;)" + " x();" * 40)[:100] + "...", "a[i] = a[i - 1];"]


def test_files_in_other_languages_are_counted_and_are_no_failure():
    report = Report((), tuple(not_c(name).skipped for name in ("a.cpp", "b.S", "c.cc")))
    assert render_text(report).splitlines()[0] == "a.cpp and 2 more: not analysed: it is not C"
    assert json.loads(render_sarif(report))["runs"][0]["invocations"][0]["executionSuccessful"]


def test_every_reason_has_a_meaning():
    assert set(MEANINGS) == set(Reason)


def test_time_is_rounded_before_its_unit_is_chosen():
    assert [duration(it) for it in (0.9997, 0.0009997, 0.5)] == ["1.00 s", "1 ms", "500 ms"]


def test_json_gives_the_refusals_own_place_if_it_has_one():
    document = json.loads(render_json(REPORT))
    assert [loop["reason"] for loop in document["loops"]] == [
        None,
        {"code": "float-reduction", "text": FLOAT_SUM.text},
        {
            "code": "carried-dependence",
            "text": CARRIED.text,
            "file": "a.c",
            "line": 10,
            "column": 16,
            "write": {"file": "a.c", "line": 10, "column": 9},
        },
    ]
    assert document["loops"][0]["guards"] == ["n <= w", "apart"]
    assert document["summary"] == {"parallel": 1, "inside": 1, "serial": 1}


def test_control_characters_in_names_stay_text():
    verdict = Verdict(Loc("a\n\x1b[2J.c", 1, 1), "f", 0, Outcome.PARALLEL)
    assert render_remarks([verdict], passed=True, missed=False).startswith("a\\x0a\\x1b[2J.c:1:1: remark")


def test_audit_gives_every_loop_and_leaves_no_file(each_clang, project):
    before = files()
    loops = audit_file("scale.c", "main.c", "-MD", "-c", "-o", "x.o", "-g", "-gsplit-dwarf", "-lm")
    assert [(loop["file"], loop["line"], loop["column"], loop["function"], loop["verdict"]) for loop in loops] == [
        ("scale.c", 3, 5, "scale", "parallel"),
        ("main.c", 10, 5, "main", "serial"),
        ("main.c", 13, 5, "main", "serial"),
    ]
    assert loops[0]["workers"] == ["cpu", "cuda", "vulkan", "webgpu", "remote"]
    assert files() == before


@pytest.mark.parametrize(
    ("flag", "code", "cause"),
    [
        ("-O0", "not-enabled", "-O1"),
        ("-fno-xcc", "not-enabled", "-fno-xcc"),
        ("-ffreestanding", "unsupported-build", "freestanding"),
        ("-mgeneral-regs-only", "unsupported-build", "vector registers"),
        ("--target=riscv64-linux-gnu", "unsupported-build", "riscv64"),
    ],
)
def test_audit_says_why_a_build_has_no_kernels(flag, code, cause):
    (loop,) = audit("void f(int *a, int n) { for (int i = 0; i < n; i++) a[i] *= i; }", flag)
    assert (loop["verdict"], loop["reason"]["code"]) == ("serial", code)
    assert cause in loop["reason"]["text"]


@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        ("", "serial"),
        ("-fxcc-math=fast", "parallel"),
        ("-ffast-math", "parallel"),
        ("-Ofast", "parallel"),
        ("-Ofast -fxcc-math=exact", "serial"),
    ],
)
def test_float_sum_is_reordered_only_on_request(flags, verdict):
    text = "float f(float *a, int n) { float s = 0; for (int i = 0; i < n; i++) s += a[i] * a[i]; return s; }"
    assert [loop["verdict"] for loop in audit(text, *flags.split())] == [verdict]


def test_bad_files_get_clangs_errors_and_the_rest_is_audited(project):
    Path("invalid.c").write_text("int f(void) { return undeclared; }\n")
    done = xcc("audit", "invalid.c", "absent.c", "scale.c", "--output", "audit.json")
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(reference("-c", "invalid.c").stderr)
    assert b"no such file or directory: 'absent.c'" in done.stderr
    document = json.loads(Path("audit.json").read_text())
    assert [skipped["file"] for skipped in document["skipped"]] == ["invalid.c", "absent.c"]
    assert [loop["file"] for loop in document["loops"]] == ["scale.c"]


def test_loop_of_a_shared_header_is_listed_once(project):
    for name in ("one.c", "two.c"):
        Path(name).write_text('#include "scale.c"\n')
    assert len(audit_file("one.c", "two.c")) == 1


def test_file_names_keep_their_bytes(project):
    name = os.fsdecode(b"caf\xe9 \xc3\xa9.c")
    shutil.copy("scale.c", name)
    assert audit_file(name)[0]["file"] == name
    assert b"caf\xe9 \xc3\xa9.c:3:5: parallel" in succeeds(xcc("audit", name)).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "no C file"),
        ("make -j", "no C file to audit: put `--` before"),
        ("scale.h", "no C file to audit: name a file that includes 'scale.h'"),
        (".", ".: it has no compile_commands.json"),
        ("scale.c --format yaml", "unknown format 'yaml'"),
        ("scale.c --output", "'--output' needs a value"),
        ("scale.c --output absent/audit.txt", "cannot write 'absent/audit.txt'"),
    ],
)
def test_bad_command(arguments, cause, project):
    done = xcc("audit", *arguments.split())
    assert done.returncode == 1
    assert done.stderr.decode().startswith(f"xcc: error: {cause}")
