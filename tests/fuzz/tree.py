"""C text as a tree that can be cut without bringing in undefined behaviour.

Whatever safety depends on (a subscript, a mask, a loop's step) is plain text, which no cut
touches. Only two things are nodes: expressions that may be any value of their type and size,
and statements. A set of cuts maps nodes to their replacements, and applies while printing.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

IDENTIFIER = re.compile(r"[@A-Za-z_]\w*")  # `@` stands for the program's prefix within a batch


@dataclass(frozen=True)
class Type:
    name: str
    size: int
    kind: str  # "signed", "unsigned", "float" or "record"
    fields: tuple[tuple[str, Type], ...] = ()  # a record has no padding

    def __str__(self) -> str:
        return self.name

    @property
    def width(self) -> int:
        return 8 * self.size

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")


I8, U8 = Type("signed char", 1, "signed"), Type("unsigned char", 1, "unsigned")
I16, U16 = Type("short", 2, "signed"), Type("unsigned short", 2, "unsigned")
I32, U32 = Type("int", 4, "signed"), Type("unsigned", 4, "unsigned")
I64, U64 = Type("long", 8, "signed"), Type("unsigned long", 8, "unsigned")
F32, F64 = Type("float", 4, "float"), Type("double", 8, "float")
BOOL = Type("_Bool", 1, "unsigned")  # of conditions, whose text is in parentheses for an `if`
INTEGERS = (I8, U8, I16, U16, I32, U32, I64, U64)
RECORDS = (
    Type("struct particle", 16, "record", (("x", F32), ("y", F32), ("id", I32), ("mask", U32))),
    Type("struct cell", 24, "record", (("u", F64), ("v", F64), ("key", I64))),
    Type("struct pixel", 3, "record", (("red", U8), ("green", U8), ("blue", U8))),
)


@dataclass(frozen=True, eq=False)
class Expr:
    """A value without side effects. An integer's magnitude is below 2**bits."""

    type: Type
    parts: tuple[str | Expr, ...]
    bits: int = 64


@dataclass(frozen=True, eq=False)
class Stmt:
    """Whole lines of C.

    One that is `needed` goes only with its parent. One with an `owner` declares or maintains
    that name, and is printed only while something else uses it. `inner` may stand in for it.
    """

    parts: tuple[str | Expr | Stmt, ...]
    needed: bool = False
    owner: str = ""
    inner: Stmt | None = None


Node = Expr | Stmt
Cuts = Mapping[Node, Node]
NOTHING = Stmt(())


def line(*parts: str | Expr, needed: bool = False, owner: str = "") -> Stmt:
    return Stmt((*parts, "\n"), needed, owner)


def group(*parts: str | Node, needed: bool = False, owner: str = "") -> Stmt:
    return Stmt(parts, needed, owner)


def resolve(node: Node, cuts: Cuts) -> Node:
    while node in cuts:
        node = cuts[node]
    return node


def walk(node: Node, cuts: Cuts) -> Iterator[Node]:
    """The nodes that the cuts leave, parents first."""
    node = resolve(node, cuts)
    yield node
    for part in node.parts:
        if not isinstance(part, str):
            yield from walk(part, cuts)


def replacements(node: Node) -> list[Node]:
    """What may safely stand in for the node, the simplest first."""
    if isinstance(node, Stmt):
        if node.needed or node.owner or node is NOTHING:
            return []
        return [NOTHING, node.inner] if node.inner else [NOTHING]
    operands = [part for part in node.parts if isinstance(part, Expr)]
    one = "(1)" if node.type == BOOL else f"({node.type})1"
    if node.parts == (one,) or (not operands and "[" not in node.parts[0]):
        return []
    fitting = [part for part in operands if part.type == node.type and part.bits <= node.bits]
    return [Expr(node.type, (one,), 1), *fitting]


def _pieces(node: Node, cuts: Cuts, owners: tuple[str, ...], out: list[tuple[str, tuple[str, ...]]]) -> None:
    node = resolve(node, cuts)
    if isinstance(node, Stmt) and node.owner:
        owners = (*owners, node.owner)
    for part in node.parts:
        if isinstance(part, str):
            out.append((part, owners))
        else:
            _pieces(part, cuts, owners, out)


def render(nodes: list[Node], cuts: Cuts) -> tuple[list[str], set[str]]:
    """The text of each node, without the statements of unused owners, and all the names used."""
    pieces: list[list[tuple[str, tuple[str, ...]]]] = [[] for _ in nodes]
    waiting: dict[tuple[str, ...], list[str]] = {}
    for node, out in zip(nodes, pieces, strict=True):
        _pieces(node, cuts, (), out)
        for text, owners in out:
            waiting.setdefault(owners, []).append(text)
    used: set[str] = set()
    while ready := [owners for owners in waiting if used.issuperset(owners)]:
        for owners in ready:
            used.update(IDENTIFIER.findall(" ".join(waiting.pop(owners))))
    return ["".join(text for text, owners in out if owners not in waiting) for out in pieces], used


def indent(text: str) -> str:
    lines, depth = [], 0
    for row in text.splitlines():
        lines.append("    " * (depth - row.startswith("}")) + row if row else "")
        depth += row.count("{") - row.count("}")
    return "\n".join(lines) + "\n"
