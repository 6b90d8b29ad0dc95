"""A safety net: an object with kernels must link wherever the original would.

clang may fold away a call that a kernel still makes. If that was the file's only use of libm,
or of a function that is defined nowhere, a link that worked would break.
"""

import re
from pathlib import Path

from xcc.driver.objects import ELF, Function, functions_of_elf, undefined_symbols

# What every hosted link provides, from libc proper, the compiler's support library or the linker.
_ALWAYS_LINKED = frozenset(
    """memcpy memmove memset memcmp bcmp malloc calloc free abort __errno_location __stack_chk_fail
    __stack_chk_guard __tls_get_addr __emutls_get_address _GLOBAL_OFFSET_TABLE_ _TLS_MODULE_BASE_
    __mulsc3 __muldc3 __divsc3 __divdc3 __powisf2 __powidf2 __multi3 __divti3 __udivti3 __modti3 __umodti3
    __popcountsi2 __popcountdi2 _errno ___chkstk_ms _tls_index _fltused __error bzero __bzero memset_pattern16
    __chkstk_darwin _tlv_bootstrap __sincos_stret __sincosf_stret __exp10 __exp10f""".split()
)
_OUTLINED_ATOMICS = "__aarch64_"

_LEAST_SPARED = 8_000  # bytes of code, which take clang about as long as two more runs
_SEVERAL = 3  # a launch may keep one or two from being folded
_WITHOUT_ARGUMENTS = re.compile(rb"void\s+(\w+)\s*\(\s*(?:void\s*)?\)")


def _in_all_precisions(names: str) -> frozenset[str]:
    return frozenset(name + suffix for name in names.split() for suffix in ("", "f", "l"))


_ONLY_IN_LIBM = _in_all_precisions(
    """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim floor fma
    fmax fmin fmod hypot ilogb j0 j1 jn lgamma llrint llround log log10 log1p log2 logb lrint lround nan nearbyint
    nextafter nexttoward pow remainder remquo rint round roundeven scalbln sin sincos sinh sqrt tan tanh tgamma trunc
    y0 y1 yn cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp clog cpow cproj csin csinh csqrt ctan
    ctanh"""
)
# glibc has these in libc as well, so that a call of one says nothing about the link.
_ALSO_IN_LIBC = _in_all_precisions("copysign frexp ldexp modf scalbn")
_IN_LIBM = _ONLY_IN_LIBM | _ALSO_IN_LIBC
# These never set errno, so clang drops a call whose result is unused. A launch may make it look used.
_WITHOUT_EFFECTS = _in_all_precisions("cbrt ceil fabs floor fma fmax fmin nan nearbyint rint round roundeven trunc")


def doubtful_symbols(
    text: bytes, new: Path, kept_alive: frozenset[str], *, links_libm: bool, sets_errno: bool
) -> set[str]:
    """Those about which `risky_symbols` must be asked, which takes a compile of the preprocessed `text` as written.

    What a header declares is taken to be defined, unless it is the program's own `void f(void)`: that is how one
    looks whose only purpose is to fail a link. Nor does the program's header vouch for what a launch has
    `kept_alive`. libm is taken to be linked if the user's own code still calls it from several places, in earnest.
    """
    data = new.read_bytes()
    needed = {name for name in undefined_symbols(data) - _ALWAYS_LINKED if not name.startswith(_OUTLINED_ATOMICS)}
    doubted = set()
    if (maths := needed & _IN_LIBM) and not links_libm and data.startswith(ELF):
        lasting = _ONLY_IN_LIBM - _WITHOUT_EFFECTS if sets_errno else ()
        if sum(name in lasting for function in _users_functions(data) for name in function.uses) < _SEVERAL:
            doubted = maths
        needed -= maths
    return doubted | _not_vouched_for(needed, text, kept_alive)


def witnesses(new: Path, doubted: set[str]) -> list[str]:
    """A few of the user's functions whose compile as written may settle all doubt, if that is quicker than the file's.

    Other objects can call each with any arguments, so what it needs when it is compiled alone, the file needs too.
    """
    data = new.read_bytes()
    if not data.startswith(ELF):
        return []
    functions = sorted(_users_functions(data), key=lambda function: function.size)
    exported = [it for it in functions if it.is_exported and it.name.isascii() and it.name.isidentifier()]
    chosen = {}
    for name in sorted(doubted):
        enough = _ONLY_IN_LIBM if name in _IN_LIBM else {name}
        witness = next((function for function in exported if not enough.isdisjoint(function.uses)), None)
        if witness is None:
            return []
        chosen[witness.name] = witness.size
    return list(chosen) if sum(it.size for it in functions) - sum(chosen.values()) >= _LEAST_SPARED else []


def keeping(names: list[str]) -> bytes:
    """C that only refers to these functions."""
    return "".join(
        f'void witness{n}(void) __asm__("{name}"), (*xcc_witness{n})(void) = witness{n};\n'
        for n, name in enumerate(names)
    ).encode()


def _users_functions(data: bytes) -> list[Function]:
    return [function for function in functions_of_elf(data) if not function.name.startswith("xcc_")]


def _not_vouched_for(names: set[str], preprocessed: bytes, kept_alive: frozenset[str]) -> set[str]:
    if not names:
        return set()
    from xcc.cfe.headers import names_in
    from xcc.cfe.tokens import stretches

    _, *parts = stretches(preprocessed.decode("latin-1"))
    system = b" ".join(preprocessed[it.start : it.end] for it in parts if it.system)
    own = b" ".join(
        preprocessed[it.start : it.end] for it in parts if not it.system and it.quoted_file != parts[0].quoted_file
    )
    wanted = {name.encode() for name in names}
    vouched_for = wanted.intersection(names_in(own)) - {name.encode() for name in kept_alive}
    if left := wanted - vouched_for:
        left.difference_update(names_in(system))
    return {name.decode() for name in left | wanted.intersection(_WITHOUT_ARGUMENTS.findall(own))}


def risky_symbols(original: Path, new: Path, *, links_libm: bool) -> list[str]:
    """What `new` needs that a link of `original` may not provide."""
    data = original.read_bytes()
    needed = undefined_symbols(data)
    provided = needed | _ALWAYS_LINKED
    if links_libm or needed & _ONLY_IN_LIBM or not data.startswith(ELF):  # only Linux keeps libm apart
        provided |= _IN_LIBM
    missing = undefined_symbols(new.read_bytes()) - provided
    return sorted(name for name in missing if not name.startswith(_OUTLINED_ATOMICS))
