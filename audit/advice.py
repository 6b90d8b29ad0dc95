"""What would let a refused loop run in parallel. tests/test_advice.py applies each kind to a loop."""

import re

from xcc.ir.records import dataclass
from xcc.ir.verdict import Reason, Refusal


def _calls(names: str) -> str:
    """Headers give some functions another name, for `_FORTIFY_SOURCE` or for a standard's version."""
    return rf"it calls `(?:__(?:isoc\d\d_)?)?(?P<name>{names})(?:_chk|_unlocked|64)?`"


_PRINTS = _calls("v?[fd]?printf|f?puts|f?putc|putchar|fwrite|p?write|fflush|perror")
_READS = _calls("v?f?scanf|f?gets|f?getc|getchar|getline|fread|p?read|readdir|recv|feof")
_DRAWS = _calls("rand|random|[dlm]rand48")
_PLAIN_LIBRARY = _calls(
    r"mem(r?chr|cmp|mem)|bcmp|str(n?len|n?(case)?cmp|n?cpy|n?cat|r?chr|str|c?spn|pbrk|to(u?ll?|[fd]))|ato[ilf]|qsort"
    r"|bsearch|v?sn?printf|sscanf|to(upper|lower)|is(alnum|alpha|x?digit|space|upper|lower|print|punct)|frexpf?|modff?"
)


@dataclass(frozen=True, slots=True)
class Advice:
    """It suits a refusal for `reason` whose text has `pattern`. `text` may use the pattern's groups."""

    kind: str
    reason: Reason
    pattern: str
    text: str


# The first that suits is given.
ADVICE = (
    Advice(
        "allow-reordering",
        Reason.FLOAT_REDUCTION,
        "whose bits",
        "build with -fxcc-math=fast, if its last bits may change",
    ),
    Advice("fuse-alike", Reason.FLOAT_REDUCTION, "fuses only some", "build with -ffp-contract=off, or -fno-vectorize"),
    Advice("remove-the-pragma", Reason.FLOAT_REDUCTION, "a pragma", "remove the pragma that forces vectorisation"),
    Advice("switch-on", Reason.NOT_ENABLED, "-O1", "build with -O2, or add -fxcc"),
    Advice("drop-the-flag", Reason.NOT_ENABLED, r"(?P<flag>-f[\w-]+)", "build this file without {flag}"),
    Advice("plain-build", Reason.UNSUPPORTED_BUILD, "", "move the loop to a file that is built without that option"),
    Advice("leave-it-to-xcc", Reason.OPENMP, "", "remove the OpenMP pragma, if xcc is to run it instead"),
    Advice(
        "read-a-copy",
        Reason.CARRIED_DEPENDENCE,
        r"(?P<read>`.*?`) reads what",
        "if {read} is meant to be the value from before the loop, write the results to a second array",
    ),
    Advice(
        "own-place",
        Reason.CARRIED_DEPENDENCE,
        "the same place",
        "give each iteration a place of its own to write, and combine those in a second loop",
    ),
    Advice(
        "copy-the-bound",
        Reason.CARRIED_DEPENDENCE,
        r"what (?P<read>`.*?`) uses throughout",
        "if the loop is not meant to change {read}, copy it to a local variable first",
    ),
    Advice(
        "work-it-out-first",
        Reason.CARRIED_SCALAR,
        r"(?P<name>`.*?`) carries",
        "work {name} out from the loop's index, or store its values in an array in a loop of their own",
    ),
    Advice("count-first", Reason.UNKNOWN_TRIP_COUNT, "", "find the number of iterations first, and count up to that"),
    Advice(
        "count-alone",
        Reason.UNKNOWN_ADDRESS,
        r"the range of (?P<bins>`.*?`)",
        "update {bins} in a loop of its own, with a subscript that is read straight from an array",
    ),
    Advice(
        "separate-indices",
        Reason.UNKNOWN_ADDRESS,
        "",
        "keep the subscripts and bounds in memory that the loop does not write",
    ),
    Advice(
        "go-to-the-end",
        Reason.EARLY_EXIT,
        "",
        "if the rest is safe to run, go to the end, and keep the least index at which the loop would stop",
    ),
    Advice(
        "enter-at-the-top", Reason.IRREGULAR_CONTROL, "", "enter the loop only at its top, and use no computed goto"
    ),
    Advice(
        "print-afterwards",
        Reason.UNKNOWN_CALL,
        _PRINTS,
        "keep the results in an array, and call `{name}` in a second loop",
    ),
    Advice(
        "draw-beforehand",
        Reason.UNKNOWN_CALL,
        _DRAWS,
        "fill an array from `{name}` in a loop of its own, or derive each number from the loop's index",
    ),
    Advice("read-beforehand", Reason.UNKNOWN_CALL, _READS, "fill an array from `{name}` in a loop of its own"),
    Advice("free-afterwards", Reason.UNKNOWN_CALL, "it calls `free`", "call `free` before the loop, or after it"),
    Advice("grow-first", Reason.UNKNOWN_CALL, _calls("realloc"), "allocate all that the loop needs before it starts"),
    # A file that defines such a function under the library's name may lose all its kernels.
    Advice(
        "own-version",
        Reason.UNKNOWN_CALL,
        _PLAIN_LIBRARY,
        "do the work of `{name}` in a static function of another name, or call it outside the loop",
    ),
    Advice("compare-characters", Reason.UNKNOWN_CALL, "`__ctype_", "compare the characters without <ctype.h>"),
    Advice(
        "make-it-static",
        Reason.UNKNOWN_CALL,
        r"(?P<name>`.*?`), which the linker may replace",
        "make {name} static, or at least not weak",
    ),
    Advice(
        "show-the-body",
        Reason.UNKNOWN_CALL,
        r"(?P<name>`.*?`), whose effects",
        "if {name} is yours, define it in this file or as `static inline` in a header; else call it outside the loop",
    ),
    Advice("call-directly", Reason.UNKNOWN_CALL, "through a pointer", "call a function of this file by its name"),
    Advice("iterate", Reason.RECURSION, r"(?P<name>`.*?`)", "write {name} with a loop in place of its recursion"),
    Advice(
        "plain-variable",
        Reason.VOLATILE_OR_ATOMIC,
        "",
        "use a plain variable within the loop, and the volatile or atomic one before or after it",
    ),
    Advice("write-it-in-c", Reason.INLINE_ASSEMBLY, "", "write the assembly in C, or move it to another function"),
    Advice(
        "ordinary-types",
        Reason.UNSUPPORTED,
        "the type|with vectors",
        "compute with `float`, `double` and integers of up to 64 bits; xcc makes the vectors",
    ),
    Advice(
        "allocate-first",
        Reason.ESCAPING_POINTER,
        "",
        "allocate one block before the loop, and give each iteration its part",
    ),
    Advice(
        "split",
        Reason.TOO_LARGE,
        "instructions|variables|pairs",
        "split it into smaller loops, or roll up what repeats",
    ),
    Advice("split", Reason.BUDGET, "^(?!the file)", "split it into smaller loops, or roll up what repeats"),
)


def advice_for(refusal: Refusal | None) -> tuple[str, str] | None:
    """Its kind and its text. A loop that is unused or tiny needs none."""
    for advice in ADVICE:
        if refusal and advice.reason is refusal.reason and (match := re.search(advice.pattern, refusal.text)):
            return advice.kind, advice.text.format_map(match.groupdict())
    return None
