"""Each operation of the IR prints as C that means the same, as a scalar and as a vector."""

import itertools
import math
import struct

import pytest

from tests import support
from tests.test_codegen_harness import (
    FLAGS,
    INDEX,
    ITERATIONS,
    OUT,
    READ,
    SOURCE,
    WRITTEN,
    address,
    disagreements,
    every_form,
    plan_of,
    run_kernels,
    unit_of,
)
from xcc.codegen.c_printer import c_function, c_string, c_type
from xcc.ir.build import DIVISIONS, INT_COMPARISONS, cast, const, i64, op, real, to_i64
from xcc.ir.nodes import Assign, Block, Break, Const, If, Load, Op, Opcode, Store, Table, Type, Var

__all__ = ["every_form"]

C = Opcode
INTEGERS = (Type.I1, Type.I8, Type.I16, Type.I32, Type.I64)
SHIFTS = (C.SHL, C.LSHR, C.ASHR)
BINARY = (C.ADD, C.SUB, C.MUL, C.AND, C.OR, C.XOR, C.SMIN, C.SMAX, C.UMIN, C.UMAX, *SHIFTS)
BINARY += tuple(sorted(DIVISIONS | INT_COMPARISONS, key=str))
UNARY = {
    C.ABS: lambda x: abs(x.signed),
    C.CTPOP: lambda x: x.bits.bit_count(),
    C.CTLZ: lambda x: x.type.bits - x.bits.bit_length(),
    C.CTTZ: lambda x: (x.bits & -x.bits).bit_length() - 1 if x.bits else x.type.bits,
    C.BSWAP: lambda x: int.from_bytes(x.bits.to_bytes(x.type.size, "big"), "little"),
}


def unary_codes(kind):
    return [code for code in UNARY if kind.bits > 8 or (kind.bits == 8 and code is not C.BSWAP)]


def printed_values(functions, calls, tmp_path):
    """Builds as strict C89, and stops at any undefined behaviour."""
    lines = "".join(f'    printf("%lu\\n", {call});\n' for call in calls)
    text = f"int printf(const char *, ...);\n{''.join(functions)}int main(void)\n{{\n{lines}    return 0;\n}}\n"
    (tmp_path / "a.c").write_text(text)
    flags = ["-std=c89", "-Werror=implicit-function-declaration", "-fsanitize=undefined", "-fsanitize-trap=all"]
    flags.append("-fno-sanitize=function")
    support.succeeds(support.reference(*flags, "a.c", "-o", "a", cwd=tmp_path))
    return list(map(int, support.succeeds(support.call([tmp_path / "a"])).stdout.split()))


@pytest.mark.parametrize("kind", INTEGERS, ids=lambda kind: kind.value)
def test_integer_operations_match_constant_folding(kind, tmp_path):
    x, y = Var("x", kind), Var("y", kind)
    edges = list(dict.fromkeys(const(kind, v) for v in (0, 1, 7, -1, -7, 1 << kind.bits - 1, (1 << kind.bits - 1) - 1)))
    functions, cases = [], {}
    for code in BINARY:
        functions.append(c_function(f"f_{code.value}", [x, y], (), to_i64(op(code, x, y), signed=False)))
        for left, right in itertools.product(edges, edges):
            if isinstance(folded := op(code, left, right), Const):
                cases[f"f_{code.value}({left.bits}ul, {right.bits}ul)"] = folded.bits
    for code in unary_codes(kind):
        functions.append(c_function(f"f_{code.value}", [x], (), to_i64(op(code, x), signed=False)))
        cases |= {f"f_{code.value}({value.bits}ul)": const(kind, UNARY[code](value)).bits for value in edges}
    functions.append(c_function("f_sext", [x], (), to_i64(x)))
    cases |= {f"f_sext({value.bits}ul)": i64(value.signed).bits for value in edges}
    assert dict(zip(cases, printed_values(functions, cases, tmp_path), strict=True)) == cases


def test_a_shift_by_too_much_is_defined(tmp_path):
    x = Var("x", Type.I64)
    functions = [c_function(f"f_{code.value}", [x], (), op(code, i64(0), x)) for code in SHIFTS]
    assert printed_values(functions, [f"f_{code.value}(200)" for code in SHIFTS], tmp_path) == [0, 0, 0]


def test_float_constants_keep_their_bits(tmp_path):
    numbers = [0.0, -0.0, 0.1, -2.5, 1e-40, 3e38, 1024.0, 2.0**40, math.inf, -math.inf]
    values = [real(kind, number) for kind in (Type.F32, Type.F64) for number in numbers]
    values += [Const(Type.F32, 0x7FC12345), Const(Type.F64, 1), Const(Type.F64, 0xFFF8000000000123)]
    functions = [
        c_function(f"f{k}", [], (), to_i64(Op(C.BITCAST, Type(f"i{value.type.bits}"), (value,)), signed=False))
        for k, value in enumerate(values)
    ]
    calls = [f"f{k}()" for k in range(len(values))]
    assert printed_values(functions, calls, tmp_path) == [value.bits for value in values]


def test_odd_names_deep_expressions_tables_and_jumps(tmp_path):
    first, second, loaded = Var("int", Type.I64), Var('9 */"é.1', Type.I64), Var("int.2", Type.I32)
    deep = first
    for _ in range(50):
        deep = op(C.SMAX, op(C.ADD, deep, i64(1)), second)
    table = op(C.PTRADD, Table(b'??/"\\' + struct.pack("<I", 1000)), i64(5))
    skip = If(op(C.EQ, first, i64(0)), (Break(1),))
    body = (Assign(loaded, const(Type.I32, 0)), Block(1, (skip, Load(loaded, table))))
    function = c_function("f", [first, second], body, op(C.ADD, deep, to_i64(loaded)))
    assert printed_values([function], ["f(0, 0)", "f(1, 0)"], tmp_path) == [50, 1051]


def test_spellings():
    assert c_type(Type.PTR) == "char *"
    assert c_string(b'a"\n1') == r'"a\042\0121"'


def integer_operations(x, y):
    kind = x.type
    divisor = op(C.OR, op(C.AND, y, const(kind, 0x3F)), const(kind, 1))
    for code in BINARY:
        if code not in DIVISIONS:
            yield op(code, x, y)
        elif kind is not Type.I1:
            yield from (op(code, x, divisor), op(code, x, const(kind, 7)))
    yield from (op(code, x) for code in unary_codes(kind))
    yield op(C.SELECT, op(C.SLT, x, y), x, const(kind, 5))
    for other in INTEGERS:
        yield from (cast(code, other, x) for code in ((C.TRUNC,) if other.bits < kind.bits else (C.ZEXT, C.SEXT)))
    yield from (cast(code, to, x) for code in (C.SITOFP, C.UITOFP) for to in (Type.F32, Type.F64))


def float_operations(x, y):
    binary = (C.FADD, C.FSUB, C.FMUL, C.FDIV, C.COPYSIGN, C.MINNUM, C.MAXNUM, C.FEQ, C.FNE, C.FLT, C.FLE, C.FGT, C.FGE)
    yield from (op(code, x, y) for code in binary)
    yield from (op(code, x) for code in (C.FNEG, C.FABS, C.FLOOR, C.CEIL, C.FTRUNC, C.ROUND, C.RINT, C.NEARBYINT))
    yield from (op(C.FMA, x, y, x), op(C.SQRT, op(C.FABS, x)), op(C.FUNO, op(C.SQRT, x), y))
    yield cast(C.FPEXT, Type.F64, x) if x.type is Type.F32 else cast(C.FPTRUNC, Type.F32, x)
    for kind in INTEGERS[1:]:
        yield from (cast(C.FPTOSI, kind, x), cast(C.FPTOUI, kind, op(C.FABS, x)))


def plan_for(kind):
    """Stores a hash of every operation on two random operands."""
    raw = [Var(name, Type.I64) for name in ("a", "b")]
    x, y, digest = Var("x", kind), Var("y", kind), Var("digest", Type.I64)
    body = [Load(var, address(SOURCE, (INDEX, 8), plus=k * 8 * ITERATIONS), READ) for k, var in enumerate(raw)]
    for var, bits in zip((x, y), raw, strict=True):
        if kind.is_float:
            body.append(Assign(var, op(C.FDIV, cast(C.SITOFP, kind, cast(C.TRUNC, Type.I8, bits)), real(kind, 6))))
        else:
            body.append(Assign(var, cast(C.TRUNC, kind, bits)))
    body.append(Assign(digest, i64(0)))
    for value in (float_operations if kind.is_float else integer_operations)(x, y):
        bits = cast(C.BITCAST, Type(f"i{value.type.bits}"), value) if value.type.is_float else value
        body.append(Assign(digest, op(C.ADD, op(C.MUL, digest, i64(33)), to_i64(bits, signed=False))))
    return plan_of([*body, Store(address(OUT, (INDEX, 8)), digest, WRITTEN)])


def test_vector_operations_match_scalar_ones(tmp_path, every_form):
    hashes = run_kernels([plan_for(kind) for kind in (*INTEGERS, Type.F32, Type.F64)], tmp_path)
    assert disagreements(hashes) == []
    assert all(max(kernels)[0] > 0 for kernels in hashes)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_units_compile_for_every_instruction_set(arch, tmp_path, every_form):
    text = unit_of([plan_for(Type.F32)], arch).text
    (tmp_path / "kernels.c").write_text(text)
    done = support.reference(*FLAGS, f"--target={arch}-linux-gnu", "-S", "kernels.c", "-o", "-", cwd=tmp_path)
    assembly = support.succeeds(done).stdout
    assert b"%zmm" in assembly if arch == "x86_64" else b".2d" in assembly
