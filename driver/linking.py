"""Decides whether a link needs the runtime, without running anything.

An object with kernels defines a weak `xcc_launch` that declines, so it links anywhere and runs
as written. The runtime overrides that stub, and is added only if some input holds one: a
program without kernels is linked exactly as clang would link it.
"""

import mmap
import os

from xcc.driver.arguments import Arguments, expand
from xcc.driver.errors import FaultError, is_strict
from xcc.driver.toolchain import Toolchain, find_toolchain

_STUB = b"xcc_launch\0"
_RELOCATABLE_ELF = b"\x01\x00"  # e_type, at offset 16
_COFF = (b"\x64\x86", b"\0\0\xff\xff")
_MACH_O, _MH_OBJECT = b"\xcf\xfa\xed\xfe", 1  # its filetype, at offset 12
_ARCHIVE_MAGICS = (b"!<arch>\n", b"!<thin>\n")
_NO_RUNTIME = ("-r", "-nostdlib", "-nodefaultlibs", "-nolibc", "-nostartfiles", "--emit-static-lib")
_TARGET_OPTIONS = ("--target=", "-target", "--sysroot", "--gcc-toolchain=", "-isysroot", "-arch", "-mmacos")


def may_add_runtime(arguments: Arguments) -> bool:
    """Whether the command makes a whole program or library, with the C library that the runtime needs."""
    partial = {"-r", "-i", "--relocatable"} & set(_linker_words(arguments))
    return arguments.may_link and not arguments.has(*_NO_RUNTIME) and not partial


def inputs_have_kernels(arguments: Arguments) -> bool:
    passed = _linker_words(arguments)
    files = [word for word in (*(option for option, _ in arguments.options), *passed) if not word.startswith("-")]
    names = arguments.values("-l") + _values(passed, "-l", "--library=")
    folders = arguments.values("-L") + _values(passed, "-L", "--library-path=") + _default_folders()
    return any(map(_holds_stub, files)) or any(_holds_stub(_find_archive(name, folders)) for name in names)


def plain_command(compiler: list[str], toolchain: Toolchain, arguments: Arguments) -> list[str]:
    """The whole of a command in which xcc has no C to analyse."""
    needs_runtime = may_add_runtime(arguments) and inputs_have_kernels(arguments)
    return compiler + arguments.plus(runtime_flags(toolchain, arguments) if needs_runtime else [])


def runtime_flags(toolchain: Toolchain, arguments: Arguments) -> list[str]:
    """What to add to the link. Without a runtime the program still works, sequentially."""
    try:
        anchor, archive, threads = runtime_libs(toolchain, arguments)
    except FaultError:
        if is_strict():
            raise
        return []
    if _wraps_a_call_of(archive, arguments):
        return []
    return [anchor, "-Xlinker", archive, threads]  # a bare file would be taken for C after `-x c`


def _wraps_a_call_of(archive: str, arguments: Arguments) -> bool:
    """`--wrap` would send the runtime's calls to the program's mock too, which may count them, or not exist."""
    wrapped = _values(_linker_words(arguments), "--wrap=", "--wrap", "-wrap=", "-wrap")
    if not wrapped:
        return False
    from xcc.driver.objects import undefined_symbols

    with open(archive, "rb") as file:
        data = file.read()
    # The archive has one member, and for another format the worst is assumed.
    return (start := data.find(b"\x7fELF")) < 0 or not undefined_symbols(data[start:]).isdisjoint(wrapped)


def runtime_libs(toolchain: Toolchain, arguments: Arguments) -> tuple[str, str, str]:
    """The flags that link the runtime with any driver. The stub is a definition, so only the anchor pulls it in."""
    from xcc.driver.targets import system_of
    from xcc.runtime.build import ANCHOR, RuntimeBuildError, runtime_archive

    target = [word for pair in arguments.options if pair[0].startswith(_TARGET_OPTIONS) for word in pair if word]
    compiler, system = toolchain.command + target, system_of(toolchain, arguments)
    if toolchain.platform:  # one runtime, however the target is spelled
        compiler = find_toolchain(Arguments([f"--target={toolchain.platform.name}"])).command
    prefix, threads = "_" * (system == "macos"), "-lkernel32" if system == "windows" else "-lpthread"
    try:
        return f"-Wl,-u,{prefix}{ANCHOR}", runtime_archive(compiler), threads
    except RuntimeBuildError as error:
        raise FaultError(str(error)) from None


def _linker_words(arguments: Arguments) -> list[str]:
    words = []
    for option, value in arguments.options:
        if option == "-Xlinker":
            words.append(value)
        elif option.startswith("-Wl,"):
            words += option.split(",")[1:]
    return [word for given in words for word in expand(given)]


def _values(words: list[str], *spellings: str) -> list[str]:
    """Those of one of the linker's options, joined to it or separate."""
    pairs = list(zip(words, [*words[1:], ""], strict=False))
    return [word.removeprefix(name) or after for name in spellings for word, after in pairs if word.startswith(name)]


def _default_folders() -> list[str]:
    multiarch = f"{os.uname().machine}-linux-gnu" if hasattr(os, "uname") else ""
    system = [f"{root}/{lib}" for root in ("/usr/local", "/usr") for lib in (f"lib/{multiarch}", "lib64", "lib")]
    return [*filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep)), *system]


def _find_archive(name: str, folders: list[str]) -> str:
    """The linker may prefer a shared library of that name; then the runtime is merely unused."""
    file = name[1:] if name.startswith(":") else f"lib{name}.a"
    paths = (os.path.join(folder, file) for folder in folders)
    return next(filter(os.path.isfile, paths), "")


def _holds_stub(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:8] in _ARCHIVE_MAGICS:
                # An index, if there is one, is the first member, and names all that the others define.
                # GNU ar leaves out the weak symbols of COFF.
                indexed = data[8:24].rstrip() in (b"/", b"/SYM64/") and data.find(b"\x7fELF", 68) >= 0
                return data.find(_STUB, 0, 68 + int(data[56:66]) if indexed else len(data)) >= 0
            head = data[:18]
            is_object = head.startswith(b"\x7fELF") and head[16:] == _RELOCATABLE_ELF
            is_object |= head.startswith(_COFF) or (head.startswith(_MACH_O) and head[12] == _MH_OBJECT)
            return is_object and data.find(_STUB) >= 0
    except (OSError, ValueError):
        return False  # unreadable, empty or malformed: the linker will say so
