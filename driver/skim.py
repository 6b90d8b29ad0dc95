"""Tells from a glance at the sources, without running clang, that a command compiles no loop.

That is true of nearly every program that a `configure` script tries, and such a command goes
straight to clang. The glance follows each `#include` into every folder that the command names,
whatever `#if` surrounds it, and gives up on what it cannot follow. Like all that a probe runs,
it imports nothing slow, not even `re`.
"""

import os

from xcc.driver.arguments import Arguments
from xcc.driver.toolchain import Toolchain

_MOST_BYTES = 1 << 20
_MOST_FILES = 100
_FOLDER_OPTIONS = ("-I", "-iquote", "-isystem", "-idirafter")
# These may bring in text from elsewhere. All of clang's `-i` options are about includes.
_OPAQUE_OPTIONS = ("-i", "--i", "-Xclang", "-Xpreprocessor", "--config", "-F", "@", "-Wp,")
_PLAIN_OPTIONS = (*_FOLDER_OPTIONS, "-Wp,-M", "-Wp,-D", "-Wp,-U")
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"


def may_gain_kernels(toolchain: Toolchain, arguments: Arguments) -> bool:
    if not arguments.may_analyse or toolchain.lacks(arguments.words):
        return False
    return bool(arguments.emit) or _may_have_loops(arguments)


def _may_have_loops(arguments: Arguments) -> bool:
    options = [option for option, _ in arguments.options]
    if any(option.startswith(_OPAQUE_OPTIONS) and not option.startswith(_PLAIN_OPTIONS) for option in options):
        return True
    if arguments.values("-x") or arguments.has("--") or os.environ.get("CPATH"):
        return True
    if any(_has_loop_keyword(b"#define " + os.fsencode(macro)) for macro in arguments.values("-D")):
        return True
    folders = [folder for name in _FOLDER_OPTIONS for folder in arguments.values(name)]
    pending = [name for name in arguments.inputs if name.endswith((".c", ".i"))]
    seen = set()
    left = _MOST_BYTES
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            left -= status.st_size
            if left < 0 or len(seen) > _MOST_FILES or not os.path.isfile(path):
                return True
            with open(path, "rb") as file:
                text = file.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\\\n", b"")
        except OSError:
            return True
        if _has_loop_keyword(text) or (names := _included(text)) is None:
            return True
        paths = (os.path.join(folder, name) for name in names for folder in (os.path.dirname(path), *folders))
        pending += filter(os.path.isfile, paths)
    return False


def _around(text: bytes, word: bytes) -> list[tuple[bytes, bytes]]:
    """For each use of `word`, the start of its line and some of what follows, without spaces around them."""
    found = []
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        if all(byte not in _NAME_BYTES for byte in text[max(start - 1, 0) : start] + text[end : end + 1]):
            line = text[text.rfind(b"\n", 0, start) + 1 : start].removeprefix(b"\xef\xbb\xbf")
            found.append((line.strip(), text[end : end + 4096].lstrip()))
        start = text.find(word, end)
    return found


def _has_loop_keyword(text: bytes) -> bool:
    """Prose in comments says "for" too, but seldom before a parenthesis."""
    for before, after in _around(text, b"for") + _around(text, b"while"):
        if after[:16].replace(b" ", b"").startswith(b"(0)"):
            continue
        is_in_macro = before.startswith(b"#") and b"/*" not in before and b"//" not in before
        if after.startswith((b"(", b"/")) or is_in_macro:
            return True
    return False


def _included(text: bytes) -> list[str] | None:
    """The names of the headers, or None if a macro gives one."""
    names = []
    for before, after in _around(text, b"include") + _around(text, b"include_next") + _around(text, b"import"):
        if after.startswith((b'"', b"<")):
            names.append(os.fsdecode(after[1:].partition(b">" if after.startswith(b"<") else b'"')[0]))
        elif before == b"#":
            return None
    return names
