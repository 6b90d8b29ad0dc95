"""Finding loops by their tokens, and what a region says of the variables around it."""

import pytest

from tests.analysis import preprocess, regions
from xcc.cfe.loops import find_loops
from xcc.cfe.tokens import Source
from xcc.ir.plan import Binding
from xcc.ir.printer import show_region


def loop_texts(body, openmp=False):
    source = Source(preprocess(f"void f(void) {{\n{body}\nafter: ; }}", "-std=gnu2x"))
    return [" ".join(source.text[loop.start : loop.end].split()) for loop in find_loops(source, openmp=openmp)]


@pytest.mark.parametrize(
    "loop",
    [
        "for (;;) ;",
        "while (x) if (y) a(); else if (z) b(); else { c(); }",
        "do x++; while (x < 3);",
        "for (;;) switch (x) case 1 ? 2 : 3: default: label: y = (struct s){1, 2};",
        "for (;;) <% a<:0:> = '}' + \";\"[0]; %>",
        "#pragma unroll 2\nfor (;;) x();",
        "[[likely]] while (x) [[fallthrough]];",
    ],
)
def test_a_loop_ends_where_its_statement_does(loop):
    assert loop_texts(loop) == [" ".join(loop.split())]


def test_an_else_after_a_loop_belongs_to_the_if_before_it():
    assert loop_texts("if (a) while (b) c(); else d();") == ["while (b) c();"]


def test_do_while_zero_is_no_loop():
    assert loop_texts("do { while (x) y(); } while (0);") == ["while (x) y();"]


def test_loops_have_the_lines_and_columns_of_the_original(tmp_path):
    path = tmp_path / 'odd "name\xe9.c'
    path.write_text("#define EACH for (;;)\nvoid f(void) {\n\t/* note */  x  =  1;   while (x)   EACH  y();\n}\n")
    loops = find_loops(
        Source(preprocess(f"#include <{path.name}>".encode().decode("latin-1"), f"-I{tmp_path}")), openmp=False
    )
    assert [(it.loc.file, it.loc.line, it.loc.column, it.depth, it.function) for it in loops] == [
        (str(path), 3, 25, 0, "f"),
        (str(path), 3, 37, 1, "f"),
    ]


def ports(text):
    ((_, region),) = regions(text)
    inputs = {(port.name, port.offset): port.binding for port in region.inputs}
    return inputs, [port.name for port in region.outputs]


def test_only_a_variable_that_is_read_later_is_an_output():
    text = "int f(int *a, int n) { int i, t; for (i = 0; i < n; i++) a[i] = t = i; i = 0; return i + t; }"
    assert ports(text)[1] == ["t"]


def test_a_struct_whose_address_goes_nowhere_is_passed_by_its_fields():
    inputs, _ = ports(
        "struct s { int unused[9], n; int *a; }; static int size(const struct s *v) { return v->n; }\n"
        "void f(struct s v) { for (int i = 0; i < size(&v); i++) v.a[i] = 0; }"
    )
    assert inputs == {("v", 36): Binding.VALUE, ("v", 40): Binding.VALUE}


def test_a_variable_whose_address_is_kept_is_memory():
    inputs, _ = ports("void keep(int *); void f(int *a, int n) { keep(&n); for (int i = 0; i < n; i++) a[i] = 0; }")
    assert inputs["n", 0] is Binding.ADDRESS


def test_globals_are_passed_as_clang_can_see_them():
    inputs, _ = ports(
        "static int fixed = 3, size; int shared; void set(int n) { size = n; }\n"
        "void f(int *a) { for (int i = 0; i < size; i++) a[i] = fixed + shared; }"
    )
    assert inputs == {("a", 0): Binding.VALUE, ("size", 0): Binding.GLOBAL_VALUE, ("shared", 0): Binding.GLOBAL}


@pytest.mark.parametrize(("flags", "fused"), [((), False), (("-mfma",), True), (("-mfma", "-ffp-contract=off"), False)])
def test_multiply_and_add_are_fused_only_where_the_users_target_fuses_them(flags, fused):
    text = "void f(float *x, int n) { for (int i = 0; i < n; i++) x[i] = x[i] * x[i] + 1; }"
    ((_, region),) = regions(text, "--target=x86_64-linux-gnu", *flags)
    assert ("fma(" in show_region(region)) is fused
