"""The formulas for the maths functions, printed as C, keep their bounds and leave errors to the CPU."""

import os
from pathlib import Path

import pytest

from tests.support import call, reference, succeeds
from xcc.codegen.c_printer import Printer, c_type
from xcc.codegen.gpu.kernel import GIVES_UP, Unsuited
from xcc.codegen.gpu.maths import check_calls, without_calls
from xcc.codegen.gpu.uniforms import RESERVED
from xcc.ir.build import Names, const
from xcc.ir.nodes import FALSE, Assign, Block, Call, Type, Var
from xcc.ir.verify import verify_body

COUNT = int(os.environ.get("MATHS_ARGUMENTS", "20000"))  # for each function
ANY, POSITIVE, UNIT = (-1e6, 1e6), (1e-30, 1e6), (-0.99999, 0.99999)

# The bound in units of the last place, which docs/gpu.md repeats, and ranges that must stay on the device.
# pow's bound is for each unit of 1 + |y|.
BOUNDS = {
    "exp": (2, (-100, 88)), "exp2": (2, (-148, 127)), "exp10": (2, (-44, 38)), "expm1": (3, (-100, 86)),
    "log": (2, POSITIVE), "log2": (3, POSITIVE), "log10": (3, POSITIVE), "log1p": (2, (-0.999, 100)),
    "pow": (2, (1e-3, 1e3), (-12, 12)), "cbrt": (2, ANY), "hypot": (2, ANY, ANY),
    "sinh": (3, (-86, 86)), "cosh": (3, (-86, 86)), "tanh": (3, (-30, 30)),
    "asinh": (3, ANY), "acosh": (3, (1, 100)), "atanh": (3, UNIT), "erf": (3, (-8, 8)), "erfc": (7, (-8, 9.9)),
    "sin": (4, (-99999, 99999)), "cos": (4, (-99999, 99999)), "tan": (6, (-99999, 99999)),
    "asin": (4, (-1, 1)), "acos": (4, (-1, 1)), "atan": (3, (-50, 50)), "atan2": (3, ANY, ANY),
    "fmod": (0, ANY, (0.1, 100)), "ldexp": (0, ANY, (-40, 40)), "ilogb": (0, POSITIVE), "logb": (0, POSITIVE),
    "lrint": (0, ANY), "lround": (0, ANY), "fdim": (0.501, ANY, ANY),
}  # fmt: skip
RESULTS = {"ilogb": Type.I32, "lrint": Type.I64, "lround": Type.I64}
SUFFIXES = {Type.F32: "f", Type.F64: ""}


def entry(stem, kind):
    """The C of one function, and its row of the table."""
    name, ranges = stem + SUFFIXES[kind], BOUNDS[stem][1:]
    args = (Var("x", kind), Var("y", Type.I32 if stem == "ldexp" else kind))[: len(ranges)]
    result = Var("result", RESULTS.get(stem, kind))
    expansion = without_calls((Call((result,), name, args, sets_errno=True),), 0, Names("m"))
    body = (Assign(RESERVED, const(Type.I32, 0)), Assign(GIVES_UP, FALSE), Assign(result, const(result.type, 0)))
    body += (Block(0, expansion),)
    verify_body(body, args)

    operands = ["x", "(int)fmax(fmin(y, 1e9), -1e9)" if stem == "ldexp" else "y"][: len(args)]
    printer, passed = Printer(None), ", ".join(operands)
    for arg, operand in zip(args, operands, strict=True):
        printer.line(f"{printer.name(arg)} = ({c_type(arg.type)}){operand};")
    printer.body(body)
    printer.line(f"*result = {printer.signed(result) if result.type.is_int else printer.name(result)};")
    printer.line(f"return !{printer.name(GIVES_UP)};")
    text = printer.function(f"static int formula_{name}(double x, double y, long double *result)")
    text += f"static long double library_{name}(double x, double y) {{ return {name}({passed}); }}\n"
    text += f"static long double precise_{name}(long double x, long double y) {{ return {stem}l({passed}); }}\n"
    low, high = (f"{{{', '.join(map(str, ends))}}}" for ends in zip(*ranges, strict=True))
    return (
        text,
        f'{{"{name}", {kind.bits}, formula_{name}, library_{name}, precise_{name}, {low}, {high}, {stem == "pow":d}}}',
    )


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maths")
    texts, rows = zip(*(entry(stem, kind) for stem in BOUNDS for kind in SUFFIXES), strict=True)
    table = f"const struct function functions[] = {{{', '.join(rows)}, {{0}}}};"
    (folder / "all.c").write_text("\n".join(['#include "maths_check.c"', *texts, table]))
    flags = ["-D_GNU_SOURCE", "-ffp-contract=off", "-fno-builtin", f"-I{Path(__file__).parent}"]
    succeeds(reference(*flags, "all.c", "-o", "check", "-lm", cwd=folder))
    lines = succeeds(call([folder / "check", str(COUNT)])).stdout.decode().splitlines()
    return {name: tuple(map(float, figures)) for name, *figures in map(str.split, lines)}


@pytest.mark.parametrize("stem", BOUNDS)
def test_formula(measured, stem):
    for suffix in SUFFIXES.values():
        worst, declined, missed = measured[stem + suffix]
        assert worst <= BOUNDS[stem][0], suffix
        assert (declined, missed) == (0, 0), suffix


def test_what_has_no_formula_is_named():
    x = Var("x", Type.F64)
    check_calls((Call((x,), "exp", (x,), sets_errno=True),), exact=False)
    check_calls((Call((x,), "fmod", (x, x), sets_errno=True),), exact=True)
    with pytest.raises(Unsuited, match=r"`exp`.*-fxcc-math=fast"):
        check_calls((Call((x,), "exp", (x,), sets_errno=True),), exact=True)
    with pytest.raises(Unsuited, match="`tgamma`, which devices lack"):
        check_calls((Call((x,), "tgamma", (x,), sets_errno=True),), exact=False)
