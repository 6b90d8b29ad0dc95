"""The driver with .xc files and pragmas: its diagnostics, its options and the audit."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.driving import has_kernels
from tests.support import BUNDLED, SHUFFLED, audit_file, reference, run, succeeds, xcc
from xcc.driver.arguments import Arguments
from xcc.driver.glance import may_have_blocks

QUICK = ("-fxcc-workers=cpu",)
STRICT = ("-std=c99", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror")
FILL = """\
#include "scale.h"
void fill(float *a, int w, int h)
{
    par fill :grid(w, h) {
        if (par.x == 3)
            return;
        a[par.y * w + par.x] = par.x - 2 * par.y + par.z;
    }
}
"""
MAIN = """\
#include <stdio.h>
void fill(float *a, int w, int h);
int main(void) { static float a[70]; fill(a, 10, 7); printf("%g %g %g\\n", a[2], a[63], a[69]); }
"""
FILLED = b"2 0 -3\n"


@pytest.fixture
def files(project):
    Path("fill.xc").write_text(FILL)
    Path("user.c").write_text(MAIN)


def said(text, *flags, name="f.xc", status=1):
    """The diagnostics of a compile, as (place, level, text), and all of stderr."""
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    Path("f.o").write_text("from an earlier build")
    done = xcc(*QUICK, *flags, "-c", name)
    assert done.returncode == status, done.stderr
    assert Path("f.o").exists() == (status == 0)
    stderr = done.stderr.decode()
    return re.findall(r"^(?:\./)?(\S+:\d+:\d+): (\w+): (.*)$", stderr, re.MULTILINE), stderr


def places(diagnostics):
    return [(place, level) for place, level, _ in diagnostics]


def test_a_hazard_shows_both_accesses(project):
    text = (
        b"\xef\xbb\xbfvoid f(int *a, int n) {\r\n\tpar scan :grid(n) { /* \xe9 */ a[par.x + 1] = a[par.x]; }\r\n}\r\n"
    )
    _, stderr = said(text)
    line = "    2 |         par scan :grid(n) { /* <E9> */ a[par.x + 1] = a[par.x]; }\n"
    assert stderr.startswith(
        "f.xc:2:2: error: the par block `scan` has a hazard: "
        "`a[par.x]` reads what `a[par.x + 1]` writes in another iteration [carried-dependence]\n"
        f"{line}      | {' ' * 8}^\n"
        f"f.xc:2:30: note: one item writes here\n{line}      | {' ' * 39}^\n"
        f"f.xc:2:45: note: another item conflicts with it here\n{line}      | {' ' * 54}^\n"
    )


def test_each_block_that_cannot_be_parallel_says_why(project):
    diagnostics, _ = said(
        """int rand(void);
float f(int *a, int *b, float *x, int w, int h) {
    float s = 0, t = 0; int k = 1;
    par along_x :grid(w, h) { a[par.y * w + par.x] = par.x ? a[par.y * w + par.x - 1] : 0; }
    par unnamed_sum :grid(w) :reduce(+ s) { s += x[par.x]; t += x[par.x]; }
    par carried :grid(w) { a[par.x] = k; k = k * 3 + 1; }
    par splittable :grid(w) { a[par.x + 1] = a[par.x] + 1; b[par.x] = b[par.x] * b[par.x] / 7; }
    par wavefront { for (int y = 1; y < h; y++) for (int x = 1; x < w; x++) a[y * w + x] += a[y * w + x - w]; }
    par mirror :grid(w, h) { a[par.y * w + par.x] = a[par.y * w + w - 1 - par.x]; }
    par calls :grid(w) { a[par.x] = rand(); }
    par operator :grid(w) :reduce(* k) { k += a[par.x]; }
    par maths :grid(w) :device(cuda) { x[par.x] = __builtin_expf(x[par.x]); }
    return s + t + k;
}""",
        "-O2",
        "-fxcc-workers=cpu,cuda",
    )
    found = {re.search(r"block `(\w+)`", text)[1]: (level, text) for _, level, text in diagnostics if level != "note"}
    wanted = {
        "along_x": "[carried-dependence]", "unnamed_sum": "`t` is a floating-point sum", "carried": "[carried-scalar]",
        "splittable": "[carried-dependence]", "wavefront": "[carried-dependence]", "calls": "`rand`",
        "mirror": "[carried-dependence]",
        "operator": "gives `*` for `k`", "maths": "will run on the CPU: it calls `expf`",
    }  # fmt: skip
    assert found.keys() == wanted.keys()
    for name, (level, text) in found.items():
        assert wanted[name] in text
        assert level == ("warning" if name == "maths" else "error")
    assert {("f.xc:6:42", "note"), ("f.xc:6:39", "note")} <= set(places(diagnostics))
    assert any(text.startswith("add `:reduce(+ t)`") for *_, text in diagnostics)


def test_reduce_holds_only_for_what_its_name_means_at_the_block(project):
    diagnostics, _ = said(
        """double total;
struct sums { double plain; };
static void add(double *sum, double v) { *sum += v; }
static void add_to(struct sums *sum, double v) { sum->plain += v; }
static void add_to_total(double v) { total += v; }
double f(double *other, struct sums *sums, double *a, int n) {
    double sum = 0, total = 0; int found = 0;
    par parameter :grid(n) :reduce(+ sum) { sum += a[par.x]; add(other, a[par.x]); }
    par hidden :grid(n) :reduce(+ total) { total += a[par.x]; add_to_total(a[par.x]); }
    par named :grid(n) :reduce(+ other, sums) { add(other, a[par.x]); add_to(sums, a[par.x]); }
    par short_circuit :grid(n) :reduce(|| found) { found = found || a[par.x] > 0; }
    par advised :grid(n) :reduce(|| found) { found |= a[par.x] > 0; }
    return sum + total + found;
}"""
    )
    assert [place for place, level, _ in diagnostics if level == "error"] == ["f.xc:8:5", "f.xc:9:5", "f.xc:11:5"]
    for advice in ("add `:reduce(+ other)`", "two variables are called `total`", "write `found |= condition`"):
        assert any(advice in text for *_, text in diagnostics)


def test_a_grids_index_becomes_a_float_in_32_bits(project):
    text = """struct picture { int w; unsigned h; float *at; };
void f(struct picture *p) { par :grid(p->w, p->h) { p->at[par.y * p->w + par.x] = (par.x + 1) * 0.5f + par.y; } }
"""
    said(text, "-fxcc-emit=kept", status=0)
    outermost = Path("kept/f.plans.txt").read_text().split("plan at")[1]
    assert outermost.count("itofp.f32(trunc.i32(") == outermost.count("itofp") == 2


def test_prose_about_xcc_is_no_pragma(project):
    for text, is_one in (("/* xcc parallelises and xcc serialises */", False), ("PRAGMA(xcc serial)", True)):
        Path("f.c").write_text(text)
        assert may_have_blocks(Arguments(["-c", "f.c"])) == is_one


def test_clangs_own_diagnostics_keep_their_places(project):
    Path("h.h").write_text(
        "#define EACH(n) \\\n  par :grid(n)\n#define GET(p) p.w\n"
        "static void g(int *a) { EACH(4) { a[par.x] = in_header; } }\n"
    )
    diagnostics, stderr = said(
        """#include "h.h"
int f(int *a, int n) {
    par one :grid(n, in_extent) { return; a[0] = in_block; } a[1] = after_block;
    par two :grid(n) { a[par.x] = GET(par); par.x = 1; }
    par three :grid(n * 0.5) { }
    return 0;
}"""
    )
    assert places(diagnostics) == [
        ("h.h:4:46", "error"), ("f.xc:3:22", "error"), ("f.xc:3:50", "error"), ("f.xc:3:69", "error"),
        ("f.xc:4:35", "error"), ("h.h:3:18", "note"), ("f.xc:4:51", "error"), ("f.xc:4:13", "note"),
        ("f.xc:5:15", "error"),
    ]  # fmt: skip
    assert "    3 |     par one :grid(n, in_extent) { return; a[0] = in_block; } a[1] = after_block;\n" in stderr
    assert "an extent of `:grid` must be an integer" in stderr
    assert "__xc" not in stderr


def test_macros_draw_no_warning_that_clang_would_not_give(project):
    text = """#define NOTHING(x)
#define SAME(a, b) ((a) == (b))
%s
int f(int *a, int n) {
    if (n) NOTHING(n);
    par :grid(n) %s { if (SAME(a[par.x], 1)) %s; a[par.x] = 1; }
    %s
    return 0;
}
"""
    whole, in_pieces = ("", "", "return"), ("#define ON_CPU :device(cpu)\n#define DONE return", "ON_CPU", "DONE")
    assert said(text % (*whole, ""), *STRICT, status=0)[1] == ""
    assert said(text % (*in_pieces, ""), *STRICT, status=0)[1] == ""
    assert places(said(text % (*in_pieces, "{ int unused;   a[0] = missing; }"))[0]) == [("f.xc:8:28", "error")]
    assert places(said(text % (*in_pieces, "{   int unused; }"), *STRICT)[0]) == [("f.xc:8:13", "error")]


def test_xc_and_c_files_link_together_at_o0(files):
    assert succeeds(xcc(*QUICK, *STRICT, "-g", "user.c", "fill.xc", "-MD", "-o", "program")).stderr == b""
    got = run("./program", env=SHUFFLED)
    assert (got.stdout, got.parallel) == (FILLED, {("fill.xc", 4)})
    assert Path("program.d").read_text().split() == ["program:", "fill.xc", "scale.h"]
    assert os.environb[b"TMPDIR"] not in Path("program").read_bytes()


def test_without_xcc_a_block_is_sequential_c(files):
    Path("fill.xc").write_text(FILL.replace("par.z", "par.z + 0 * a[0]"))
    assert succeeds(xcc("-O2", "-fno-xcc", "user.c", "fill.xc", env=BUNDLED)).stderr == b""
    assert (run("./a.out").stdout, has_kernels("a.out")) == (FILLED, False)
    warned = succeeds(xcc("-O2", "-ftrapv", "-Werror", "-c", "fill.xc")).stderr
    assert b"fill.xc:4:5: warning: the par block `fill` runs sequentially, unchecked: -ftrapv" in warned


def test_the_preprocessed_text_is_c(files):
    succeeds(xcc("-E", "fill.xc", "-o", "fill.i"))
    succeeds(reference("user.c", "fill.i"))
    assert run("./a.out").stdout == FILLED
    assert [(it["name"], it["line"], it["column"]) for it in audit_file("fill.i", *QUICK)] == [
        ("fill", 4, 5), ("fill.x", 4, 5),
    ]  # fmt: skip
    assert b"#pragma xcc par fill" in succeeds(xcc("-E", "-P", "fill.xc")).stdout
    assert succeeds(xcc("-MM", "fill.xc")).stdout == b"fill.o: fill.xc scale.h\n"


def test_other_outputs_and_languages(files):
    assert b"xcc_launch" in succeeds(xcc(*QUICK, "-S", "-x", "xc", "-", "-o", "-", stdin=FILL.encode())).stdout
    succeeds(xcc(*QUICK, "-c", "fill.xc", "user.c", "-MMD", "-MP", "-fxcc-emit=kept"))
    assert (has_kernels("fill.o"), has_kernels("user.o")) == (True, False)
    assert Path("fill.d").read_text().startswith("fill.o: fill.xc scale.h\n")
    assert '.par_name = "fill"' in Path("kept/fill.kernels.c").read_text()
    assert succeeds(xcc("-fsyntax-only", *STRICT, "fill.xc")).stderr == b""
    assert xcc("-x", "c", "-c", "fill.xc").returncode == 1
    assert b"no such file or directory: 'gone.xc'" in xcc("gone.xc").stderr


PRAGMAS = """\
#define PRAGMA(words) _Pragma(#words)
static inline void twice(int *a, int n) {
    PRAGMA(xcc par twice :device(cpu))
    for (int i = 0; i < n; i++) a[i] *= 2;
}
"""


def test_pragmas_in_plain_c(project):
    Path("twice.h").write_text(PRAGMAS)
    text = """#include "twice.h"
void f(int *a, int n) {
    twice(a, n);
    %s
    for (int i = 1; i < n; i++) a[i] += %s;
}
"""
    assert said(text % ("", "1"), *STRICT, name="f.c", status=0)[1] == ""
    assert has_kernels("f.o")
    succeeds(reference("-c", "f.c"))
    foreign, _ = said(text % ("#pragma mystery", "1"), *STRICT, name="f.c")
    assert places(foreign) == [("f.c:4:13", "error")]
    hazard, _ = said(text % ('_Pragma("xcc par")', "a[i - 1]"), name="f.c")
    assert places(hazard)[:3] == [("f.c:5:5", "error"), ("f.c:5:33", "note"), ("f.c:5:41", "note")]
    Path("f.c").write_text(text % ("#pragma xcc serial", "1"))
    serial, twice = sorted(audit_file("f.c", *QUICK, *STRICT), key=lambda it: it["function"])
    assert (serial["verdict"], serial["reason"]["code"], serial["par"]) == ("serial", "pragma-serial", None)
    assert (twice["name"], twice["par"]["device"], twice["workers"]) == ("twice", "cpu", ["cpu"])


def test_a_pragma_that_only_the_preprocessor_finds_holds_too(project):
    Path("hidden.h").write_text(PRAGMAS.replace("*= 2", "+= a[i - 1]").replace("static inline ", ""))
    diagnostics, _ = said('#define HEADER "hidden.h"\n#include HEADER\n', "-O1", name="f.c")
    assert places(diagnostics)[0] == ("hidden.h:4:5", "error")


def test_no_budget_drops_a_block(project):
    blocks = "".join(f"par b{k} :grid(n) {{ a[par.x] += {k}; }}\n" for k in range(1, 31))
    Path("many.xc").write_text(f"void f(int *a, int n) {{\n{blocks}}}\n")
    assert [it["verdict"] for it in audit_file("many.xc", "-O0", *QUICK)] == ["parallel"] * 30


def test_the_audit_names_blocks_and_fails_on_a_hazard(files):
    Path("bad.xc").write_text("void f(int *a, int n) { par shift :grid(n) { a[par.x] = a[par.x + 1]; } }\n")
    entries = [{"directory": ".", "file": it, "arguments": ["xcc", *QUICK, "-c", it]} for it in ("bad.xc", "fill.xc")]
    Path("compile_commands.json").write_text(json.dumps(entries))
    done = xcc("audit", "compile_commands.json")
    assert done.returncode == 1
    assert b"bad.xc:1:25: error: the par block `shift` has a hazard" in done.stderr
    assert re.search(rb"fill.xc:4:5: +par `fill`: parallel on cpu", done.stdout)
    assert b"__par" not in done.stdout
    (result,) = json.loads(xcc("audit", "bad.xc", "--format", "sarif").stdout)["runs"][0]["results"]
    assert (result["level"], result["message"]["text"][:12]) == ("error", "par `shift`:")
    assert b"par <samp>shift</samp>: stays sequential" in xcc("audit", "bad.xc", "--format", "html").stdout
