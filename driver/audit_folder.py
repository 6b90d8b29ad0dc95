"""Finds the compile commands of a configured build folder, as the entries of a compilation database.

CMake, Meson and Ninja name their compiler by its full path, so an audit of the running build sees none of its
compiles. But each has written them down. Nothing in the folder is changed.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from xcc.audit.documents import BadDocumentError, read_json
from xcc.driver.session import Session

_DATABASE, _NINJA, _CMAKE_TARGETS = "compile_commands.json", "build.ninja", "CMakeFiles/TargetDirectories.txt"
_VARIABLE = re.compile(r"^(C_\w+) =(.*)$", re.MULTILINE)
_RECIPE = re.compile(r"^\t(?:cd (.+?) && )?(.*\$\(C_FLAGS\).* -c .+)$", re.MULTILINE)


def has_commands(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in (_DATABASE, _NINJA, _CMAKE_TARGETS))


def folder_of_build(command: Sequence[str]) -> str:
    """Where `cmake --build`, `ninja`, `meson compile` or `make` works."""
    for word, after in pairwise([*command, ""]):
        if word.startswith("-C") or word == "--build":
            return after if word in ("-C", "--build") else word[2:]
    return "."


def commands_in(session: Session, folder: str) -> object:
    """Raises `BadDocumentError`."""
    if os.path.isfile(database := os.path.join(folder, _DATABASE)):
        return read_json(database)
    try:
        if os.path.isfile(os.path.join(folder, _NINJA)):
            return _from_ninja(session, folder)
        if os.path.isfile(os.path.join(folder, _CMAKE_TARGETS)):
            return list(_from_makefiles_of_cmake(folder))
    except (OSError, ValueError) as error:
        raise BadDocumentError(f"cannot read its build files: {error}") from None
    raise BadDocumentError(f"it has no {_DATABASE}, and is no build folder of CMake's or Ninja's: name its C files")


def _from_ninja(session: Session, folder: str) -> object:
    if not shutil.which("ninja"):
        raise BadDocumentError(f"there is no `ninja` on the PATH to read its {_NINJA}")
    done = session.run(["ninja", "-C", folder, "-t", "compdb", "-x"])
    if done.returncode:
        raise BadDocumentError(os.fsdecode(done.stderr).strip())
    return json.loads(os.fsdecode(done.stdout))


def _from_makefiles_of_cmake(folder: str) -> Iterator[dict[str, object]]:
    """Each target has its variables in flags.make, and a recipe for each object in build.make."""

    def text(*names: str) -> str:
        return os.fsdecode(Path(*names).read_bytes())

    for target in text(folder, _CMAKE_TARGETS).splitlines():
        if not os.path.isfile(os.path.join(target, "flags.make")):
            continue  # it compiles nothing
        variables = _VARIABLE.findall(text(target, "flags.make"))
        for directory, command in _RECIPE.findall(text(target, "build.make")):
            for name, value in variables:
                command = command.replace(f"$({name})", value)
            words = shlex.split(command.replace("$$", "$"))
            yield {"directory": "".join(shlex.split(directory)) or ".", "file": words[-1], "arguments": words}
