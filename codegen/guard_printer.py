"""Prints the statements that only a guard has: those of a plan's `setup` and `inspector`.

The C around them provides `shape`, its `regions`, `services` and `spans`, and returns zero for a failure.
"""

from __future__ import annotations

from xcc.codegen.c_printer import Externals, Printer
from xcc.ir.nodes import TRUE, Assign, Call, Describe, Load, Op, Opcode, Require, Separate, Stmt, Touch, Var
from xcc.ir.plan import READABLE

_CHECKED = {Opcode.CHECKED_ADD: "add", Opcode.CHECKED_MUL: "mul"}


class GuardPrinter(Printer):
    """`index` is the iteration that a `Touch` speaks of. If it `announces`, it tells the runtime of each load first."""

    def __init__(self, externals: Externals, index: Var, *, announces: bool = False) -> None:
        super().__init__(externals, speculative=True)
        self._index = index
        self._announces = announces
        self.overflow = self.local("int", "overflow", " = 0")

    def operation(self, node: Op) -> str:
        if node.code not in _CHECKED:
            return super().operation(node)
        return self._checked(node, self.local("unsigned long", ""))

    def _checked(self, node: Op, result: str) -> str:
        left, right = map(self.signed, node.args)
        self.line(f"{self.overflow} |= __builtin_{_CHECKED[node.code]}_overflow({left}, {right}, (long *)&{result});")
        return result

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Assign(target, Op(code) as value) if code in _CHECKED:
                self._checked(value, self.name(target))
            case Require(condition) if condition == TRUE:
                self.line(f"if ({self.overflow}) return 0;")
            case Require(condition, only_for_apart=True):
                self.line(f"if (!{self.expr(condition)}) shape->apart = 0;")
            case Require(condition):
                self.line(f"if (!{self.expr(condition)} || {self.overflow}) return 0;")
            case Load(target, address) if self._announces:
                self.line(f"if (shape->fetch) shape->fetch((long){self.expr(address)}, {target.type.size});")
                super().statement(stmt)
            case Call((target,), name, args) if name == READABLE:
                ends = ", ".join(map(self.signed, args))
                self.line(f"{self.name(target)} = services->readable({ends}) != 0;")
            case Describe():
                self._describe(stmt)
            case Separate(pairs) if pairs:
                rows = ", ".join(f"{{{first}, {second}, XCC_NEED_{need.name}}}" for first, second, need in pairs)
                table = self.local("static const struct xcc_pair", "xcc_pairs", f"[] = {{{rows}}}")
                self.line(f"if ({self.overflow} || !services->separate(shape, {table}, {len(pairs)})) return 0;")
            case Separate():
                self.statement(Require(TRUE))
            case Touch(low, high, mode):
                span = f"{self.name(self._index)}, {self.text(low)}, {self.text(high)}"
                self.line(f"services->touch(spans, {span}, XCC_{mode.name});")
            case _:
                super().statement(stmt)

    def _describe(self, stmt: Describe) -> None:
        region = f"regions[{stmt.number}]"
        fields = {"low": stmt.low, "high": stmt.high, "start": stmt.start, "size": stmt.size, "step": stmt.step}
        for number, (stride, count) in enumerate(stmt.dims):
            fields |= {f"dim[{number}].stride": stride, f"dim[{number}].count": count}
        for field, value in fields.items():
            self.line(f"{region}.{field} = {self.text(value)};")
        self.line(f"{region}.mode = XCC_{stmt.mode.name};")
        self.line(f"{region}.dims = {len(stmt.dims)};")
