"""Writes the part of the kernel unit that describes a file's stays to the runtime."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from xcc.codegen.c_printer import c_string
from xcc.codegen.host import Bracket

_STUBS = """\
/* Without the runtime, no stay is entered twice. */
__attribute__((weak, visibility("hidden"))) xcc_i64 xcc_stay_begin(
    struct xcc_stay *stay, void *record, const struct xcc_host_span *spans, xcc_i64 span_count)
{
    __atomic_store_n(&stay->wanted, 0, __ATOMIC_RELAXED);
    return 0;
}

__attribute__((weak, visibility("hidden"))) void xcc_stay_end(void *record)
{
}
"""


def emit_stays(brackets: Sequence[Bracket]) -> str:
    """For each, defines `struct xcc_stay SYMBOL`, `SYMBOL_begin` and `SYMBOL_end`. It follows the loops' text."""
    return "\n".join(["", _STUBS, *map(_stay, brackets)]) if brackets else ""


def _stay(bracket: Bracket) -> str:
    symbol, stay, loc = bracket.symbol, bracket.stay, bracket.loc
    names = {port: f"pointer{number}" for number, port in enumerate(stay.inputs)}
    spans = "".join(
        f"        {{(xcc_i64){names[span.port]} + {span.low}, (xcc_i64){names[span.port]} + {span.high}, "
        f"XCC_{span.mode.name}}},\n"
        for span in stay.spans
    )
    file, function = (c_string(text.encode(errors="surrogateescape")) for text in (loc.file, bracket.function))
    parameters = ", ".join(["void *record", *(f"char *{name}" for name in names.values())])
    identity = hashlib.sha256(symbol.encode()).hexdigest()[:16]
    entry = "XCC_ENTRY __attribute__((noinline, cold))"
    return f"""\
static struct xcc_loop *const {symbol}_members[] = {{{", ".join(f"&{member}" for member in bracket.members)}}};
static const struct xcc_stay_info {symbol}_info = {{
    XCC_ABI_VERSION, {len(bracket.members)}, {file}, {function}, {loc.line}, {loc.column},
    0x{identity}ul, {symbol}_members}};
XCC_ENTRY struct xcc_stay {symbol} = {{1, 0, &{symbol}_info}};

{entry} xcc_i64 {symbol}_begin({parameters})
{{
    const struct xcc_host_span spans[] = {{
{spans}        {{0}}}};
    return xcc_stay_begin(&{symbol}, record, spans, {len(stay.spans)});
}}

{entry} void {symbol}_end(void *record)
{{
    xcc_stay_end(record);
}}
"""
