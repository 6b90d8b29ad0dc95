"""Builds the runtime from its shipped C sources on first use, and caches the result.

`runtime_archive` returns a static archive (there is no `runtime_library`). Link it after the
objects, with `-u ANCHOR` and, on Linux, `-pthread`. Its one member is `unity.c` compiled, in which all
is static but ANCHOR, LIST_WORKERS and the entry points of xcc_abi.h; those are hidden.

Every link imports this module, so what only a cache miss needs, `pathlib` included, is imported on a miss.
"""

import os
import stat
import sys
from _blake2 import blake2b  # `hashlib` would load OpenSSL first

ANCHOR = "xcc_runtime_anchor"
LIST_WORKERS = "xcc_list_workers"

_SYMBOLS = (
    ANCHOR,
    "xcc_launch",
    "xcc_ran",
    "xcc_stay_begin",
    "xcc_stay_end",
    "xcc_time_begin",
    "xcc_time_end",
    LIST_WORKERS,
)
_SOURCES = os.path.dirname(os.path.abspath(__file__))
_FOLDERS = ("", "posix/", "linux/", "macos/", "windows/")
_MACH_O = b"\xcf\xfa\xed\xfe"

# For each system that xcc runs on: the macro that a compiler defines for it, and the library in wgpu's wheel.
_HOSTS = {
    "linux": ("__linux__", "libwgpu_native-release.so"),
    "darwin": ("__APPLE__", "libwgpu_native-release.dylib"),
    "win32": ("_WIN32", "wgpu_native-release.dll"),
}
_HOST_MACRO, _WEBGPU_LIBRARY = _HOSTS.get(sys.platform, _HOSTS["linux"])
_FLAGS = ("-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-fasynchronous-unwind-tables", "-w")


class RuntimeBuildError(OSError):
    """The runtime did not compile, or there is nowhere to keep it."""


def abi_header() -> str:
    """The text of xcc_abi.h."""
    return _source("xcc_abi.h").decode()


def _source(name: str) -> bytes:
    with open(os.path.join(_SOURCES, name), "rb") as file:
        return file.read()


def runtime_archive(compiler: list[str]) -> str:
    """The runtime as built by `compiler`, a clang command that already holds the target's flags.

    The archive appears whole or not at all, so any number of builds may ask at once.
    Raises RuntimeBuildError.
    """
    compiler = [*compiler, *_webgpu_flags()]
    name = f"runtime-{_cache_key(compiler)}.a"
    paths = [os.path.join(folder, name) for folder in _cache_folders()]
    if found := next(filter(os.path.isfile, paths), None):
        return found
    from contextlib import nullcontext

    from xcc.runtime.shared_files import turn_to_make

    with turn_to_make(paths[0]) if paths else nullcontext():  # under `make -j`, every link asks at the same time
        return next(filter(os.path.isfile, paths), None) or _build(compiler, name, paths)


def _build(compiler: list[str], name: str, paths: list[str]) -> str:
    contents = _archive(_compile(compiler))
    for path in paths:
        if _publish(path, contents):
            return path
    path = os.path.join(_private_folder(), name)
    if not _publish(path, contents):
        raise RuntimeBuildError(f"cannot write xcc's runtime to {path}; set XDG_CACHE_HOME to a writable folder")
    return path


def webgpu_library() -> str | None:
    """wgpu-native, in the `wgpu` package. Importing that, or even `importlib.util`, would slow every link."""
    candidates = (os.path.join(root, "wgpu", "resources", _WEBGPU_LIBRARY) for root in sys.path if os.path.isabs(root))
    return next((os.path.realpath(path) for path in candidates if os.path.isfile(path)), None)


def _webgpu_flags() -> list[str]:
    """The path goes into the runtime alone, so objects are the same wherever xcc is installed.

    The two macros let the runtime leave it out when it is built for another machine than this one.
    """
    path = webgpu_library()
    if path is None:
        return []
    is_arm = "ARM64" in sys.version if sys.platform == "win32" else os.uname().machine in ("aarch64", "arm64")
    return [
        '-DXCC_WGPU_WHEEL="' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"',
        f"-DXCC_WHEEL_SYSTEM={_HOST_MACRO}",
        f"-DXCC_WHEEL_PROCESSOR={'__aarch64__' if is_arm else '__x86_64__'}",
    ]


def _cache_key(compiler: list[str]) -> str:
    digest = blake2b(repr((list(compiler), _program_stamp(compiler[0]), _FLAGS)).encode())
    for folder in _FOLDERS:
        for name in sorted(os.listdir(os.path.join(_SOURCES, folder))):
            if name.endswith((".c", ".h")):
                digest.update(os.fsencode(folder + name) + b"\0" + _source(folder + name) + b"\0")
    return digest.hexdigest()[:32]


def _program_stamp(program: str) -> tuple[int, int] | None:
    """Changes when the program is upgraded in place."""
    for folder in [""] if os.path.dirname(program) else os.get_exec_path():
        for path in (os.path.join(folder, program + suffix) for suffix in ("", ".exe")):
            if os.path.isfile(path) and os.access(path, os.X_OK):
                status = os.stat(path)
                return status.st_size, status.st_mtime_ns
    return None


def _cache_folders() -> list[str]:
    """Where an archive may be trusted, best first. The XDG specification says to ignore relative paths."""
    roots = (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"))
    folders = [os.path.join(root, "xcc") for root in roots if os.path.isabs(root)][:1]
    return [*folders, _temporary_folder()] if _is_private(_temporary_folder()) else folders


def _temporary_folder() -> str:
    if sys.platform == "win32":
        return os.path.join(os.environ.get("LOCALAPPDATA", ""), "Temp", "xcc")
    root = os.environ.get("TMPDIR", "")
    return os.path.join(root if os.path.isabs(root) else "/tmp", f"xcc-{os.geteuid()}")


def _is_private(folder: str) -> bool:
    """Whoever can write to the folder could put code into the user's programs."""
    if sys.platform == "win32":
        return os.path.isabs(folder) and os.path.isdir(folder)  # it is within the user's profile
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077


def _private_folder() -> str:
    folder = _temporary_folder()
    if not os.path.isabs(folder):
        raise RuntimeBuildError("there is nowhere to keep xcc's runtime; set XDG_CACHE_HOME")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except OSError as error:
        raise RuntimeBuildError(f"cannot create {folder}: {error.strerror}; set XDG_CACHE_HOME") from error
    if not _is_private(folder):
        raise RuntimeBuildError(f"{folder} is not private to this user; remove it or set XDG_CACHE_HOME")
    return folder


def _compile(compiler: list[str]) -> bytes:
    """The object comes through a pipe, so that an interrupted compile leaves no file."""
    import subprocess

    command = [*compiler, *_FLAGS, "-c", os.path.join(_SOURCES, "unity.c"), "-o", "-"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise RuntimeBuildError(f"cannot run {compiler[0]}: {error.strerror}") from error
    if done.returncode or not done.stdout:
        raise RuntimeBuildError(f"{compiler[0]} cannot build xcc's runtime:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def _archive(member: bytes) -> bytes:
    """An archive of one object, with the index of symbols that linkers require."""
    magic = b"!<arch>\n"
    entry, index = (_bsd_entry, _bsd_index) if member.startswith(_MACH_O) else (_system_v_entry, _system_v_index)
    return magic + index(len(magic) + len(index(0))) + entry("xcc_runtime.o", member)


def _entry(name: str, data: bytes) -> bytes:
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n"
    return header.encode() + data + b"\n" * (len(data) % 2)


def _system_v_entry(name: str, data: bytes) -> bytes:
    """For ELF and COFF."""
    return _entry(name + "/", data)


def _system_v_index(offset: int) -> bytes:
    names = b"".join(symbol.encode() + b"\0" for symbol in _SYMBOLS)
    return _system_v_entry("", len(_SYMBOLS).to_bytes(4, "big") + offset.to_bytes(4, "big") * len(_SYMBOLS) + names)


def _bsd_entry(name: str, data: bytes) -> bytes:
    """For Mach-O. The name follows the header, and is padded so that the data is aligned to 8, as Apple's ld needs."""
    return _entry("#1/20", name.encode().ljust(20, b"\0") + data + bytes(-len(data) % 8))


def _bsd_index(offset: int) -> bytes:
    def counted(data: bytes) -> bytes:
        return len(data).to_bytes(4, "little") + data

    places = names = b""
    for symbol in sorted(_SYMBOLS):
        places += len(names).to_bytes(4, "little") + offset.to_bytes(4, "little")
        names += f"_{symbol}\0".encode()
    return _bsd_entry("__.SYMDEF SORTED", counted(places) + counted(names + bytes(-len(names) % 8)))


def _publish(name: str, contents: bytes) -> bool:
    from pathlib import Path

    from xcc.runtime.shared_files import write_whole

    path = Path(name)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path, contents, 0o666)
    except OSError:
        return path.is_file()  # on Windows, another build's archive cannot be replaced while a linker has it open
    return True
