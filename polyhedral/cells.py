"""The elements that accesses touch, as isl's maps. All that is said here holds under their layouts' conditions."""

from __future__ import annotations

from collections.abc import Sequence

from xcc.polyhedral.accesses import Access
from xcc.polyhedral.arrays import Arrays
from xcc.polyhedral.poly import Atom
from xcc.polyhedral.solver import CONTEXT, isl


def cells(arrays: Arrays, access: Access, indices: Sequence[Atom], name: str) -> isl.Map:
    """What it may touch, given those indices: { name[y, x] -> A0[y - 1, x] }. Expects a layout."""
    layout, text = arrays.layout(access.root), arrays.text
    assert layout is not None
    element = layout.elements[access]
    text.variables.clear()
    given = [text.variable(index) for index in indices]
    rows = [f"r{level}" for level in range(len(element.rows))]
    facts = [
        text.condition(arrays.domains.of(access)),
        *(f"{row} = {text.affine(poly)}" for row, poly in zip(rows, element.rows, strict=True)),
        f"{text.affine(element.column)} <= c < {text.affine(element.column + element.length)}",
    ]
    hidden = ", ".join(["unused", *(var for var in text.variables.values() if var not in given)])
    cell = f"{arrays.name(access.root)}[{', '.join([*rows, 'c'])}]"
    relation = f"{name}[{', '.join(given)}] -> {cell} : exists ({hidden} : {' and '.join(facts)})"
    return isl.Map.read_from_str(CONTEXT, f"[{', '.join(text.parameters.values())}] -> {{ {relation} }}")
