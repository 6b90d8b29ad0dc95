"""The front end's shortcuts give what the long way would."""

import re
import struct

import pytest

from tests.analysis import preprocess, to_llvm
from tests.support import reference, succeeds
from xcc.cfe.headers import without_unused_header_functions
from xcc.cfe.llvm_module import Module
from xcc.cfe.marked import FLAGS
from xcc.cfe.tokens import Source

SPARE = "".join(f"static inline int spare{n}(int x) {{\n  return x + '}}';\n}}\n" for n in range(100))


def system_header(text, name="newintrin.h"):
    return f'# 1 "{name}" 1 3\n{SPARE}{text}\n# 2 "user.c" 2\n'


@pytest.mark.parametrize(
    ("header", "user", "is_kept"),
    [
        ("static inline int f(void) { if (1) { return 7; } }", "", False),
        ("static inline int f(void) { return 7; }\nstatic int g(void) { return f(); }", "", False),
        ("static inline int f(void) { return 7; }\nstatic int g(void) { return f(); }", "void *p = g;", True),
        ("static inline int f(void) { return 7; }", 'int g(void) __attribute__((alias("f")));', True),
        ("static int f(void) __attribute__((used));\nstatic int f(void) { return 7; }", "", True),
        ("static __attribute__((constructor)) int f(void) { return 7; }", "", True),
        ("__attribute__((used))\nstatic int f(void) { return 7; }", "", True),
        ("static int f(void) { extern int v __attribute__((weak)); return 7; }", "", True),
        ("static int (*f(int g))(void) { (void)7; return 0; }", "void *p = f;", True),
        ("", "static int f(void) { return 7; }", True),
        ("static int fn(void) { return 7; }", 'int g(void) __attribute__((alias("f" "n")));', True),
        ("static int abs(int x) { return 7; }", "int g(int x) { return __builtin_abs(x); }", True),
        ("static _Complex float __mulsc3(float a, float b, float c, float d) { return 7; }", "", True),
        ('static int f(void) { char *g(int) __asm__("h"); return 7; }', "", True),
        ("static int f(void) { {} __attribute__((weak)) void g(void); return 7; }", "", True),
        ("static int f(int x) { int y = 7; return spare1(x * spare2(y)); }", "", False),
        ("static int f(int x) {\n  x = 7; if (x > 1'000) { x = 1'000;\n  }\n}", "", True),
    ],
)
def test_only_unused_intrinsics_are_dropped(header, user, is_kept):
    text = (system_header(header) + user + "\n").encode()
    left = without_unused_header_functions(text)
    assert b"spare" not in left
    assert left.count(b"\n") == text.count(b"\n")
    assert (b"7;" in left) == is_kept


def test_other_system_headers_stay_whole():
    text = system_header("", name="intrin/library.h").encode()
    assert without_unused_header_functions(text) == text


def test_none_is_dropped_where_a_pragma_makes_constructors():
    text = system_header("#pragma clang attribute push(__attribute__((constructor)), apply_to = function)").encode()
    assert without_unused_header_functions(text) == text


def test_dropping_them_leaves_the_code_and_its_debug_information_alone():
    text = (
        system_header("static inline int f(int x) {\n  return spare3(x);\n}") + "int g(int x) { return f(x); }\n"
    ).encode()
    left = without_unused_header_functions(text)
    assert left.count(b"static") == 2
    command = ("-O2", "-gdwarf-4", "-w", "-x", "cpp-output", "-", "-S", "-o", "-")
    assert succeeds(reference(*command, stdin=left)).stdout == succeeds(reference(*command, stdin=text)).stdout


def test_tables_of_numbers_have_no_tokens_but_their_braces_still_match():
    rows = "{1, -2.5f}, " * 40
    text = f"int a[] = {{{'0x1F, ' * 40} n, 3}}; float b[][2] = {{{rows} {{1, m}}}};"
    source = Source(text.encode())
    assert "".join(source.words) == "inta[]={n,3};floatb[][2]={{1,m}};"
    assert [text[start:end] for start, end in zip(source.starts, source.ends, strict=True)] == source.words
    assert len(source.partner) == 12


def test_instructions_read_by_their_shape_are_those_of_the_parser():
    text = """
    struct big { double v[5]; }; union either { int i; float f; }; int table[9];
    struct big pass(struct big, struct big);
    double f(struct big *a, struct big *b, union either *u, int n, int m, int (*g)(int, int)) {
        char row[n], other[m];
        for (int i = 0; i < n && i < m; i++) {
            a[i] = pass(a[i], b[i]), b[i] = pass(b[i], a[i]);
            row[i] = other[i] = n > 2 ? u[i].i : g(table[3], m) + g(table[3], n);
            __atomic_fetch_add(&table[i], n, 0), __atomic_fetch_add(&table[m], i, 0);
        }
        return a->v[n] * b->v[m] + u->f;
    }"""
    module = Module(to_llvm()(preprocess(text), FLAGS))
    lines = re.findall(r"\n  ((?:%|store|br|call|ret).*)", module.body("f"))
    assert len(lines) > 100
    for line in lines:
        assert repr(module.instruction(line)) == repr(module._line(line).instruction())


@pytest.mark.parametrize(
    ("declaration", "data"),
    [
        ("short t[] = {1, -2, 1}", struct.pack("<3h", 1, -2, 1)),
        ("float t[][2] = {{0.1f, -2}, {1e30f, 0.1f}}", struct.pack("<4f", 0.1, -2, 1e30, 0.1)),
        ("long t[] = {1, (long)&t, 3}", None),
    ],
)
def test_tables_are_read_whole(declaration, data):
    assert Module(to_llvm()(f"const {declaration};".encode(), FLAGS)).variable("t").data == data
