"""Takes xcc's own flags out of a cc command line, and makes a first guess at the rest.

The guess only picks the quick path for probes, links and unoptimised builds; whatever may
hold C to analyse is classified by clang itself (see `jobs`). Every command passes through
here, so this file imports nothing that is slow to load.
"""

import os
import sys

from xcc.driver.errors import UsageError

WORKERS = ("cpu", "cuda", "vulkan", "webgpu", "metal", "remote")
DEFAULT_WORKERS = ("cpu", "cuda", "vulkan", "webgpu", "remote")
APPLE_WORKERS = ("cpu", "vulkan", "webgpu", "metal", "remote")  # the default for macOS

# Options whose next argument could be mistaken for an option or an input.
_TAKES_VALUE = frozenset(
    """-o -x -l -L -I -D -U -MF -MT -MQ -MJ -include -imacros -mllvm -Xlinker -Xclang -Xassembler -Xpreprocessor
    --sysroot -target -isystem -iquote -idirafter -isysroot -include-pch -B -T -u -z -e --param -arch -F
    -framework -weak_framework -iframework -rpath -install_name -current_version -compatibility_version -undefined
    -exported_symbols_list -iprefix -iwithprefix -iwithprefixbefore -iwithsysroot -isystem-after -imultilib -ivfsoverlay
    -resource-dir -working-directory --serialize-diagnostics -serialize-diagnostics -gen-cdb-fragment-path -dumpdir
    -dumpbase -dumpbase-ext -aux-info -specs --config --include --include-directory --define-macro --undefine-macro
    --library-directory -Xanalyzer -A""".split()
)
_MAKES_NO_CODE = frozenset(
    ["-E", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help", "-help", "-dumpversion", "-dumpmachine"]
)
_C_LANGUAGES = ("c", "cpp-output")


class Arguments:
    """One command line.

    `own` are xcc's flags, and `clang` is the rest. `words` is that with response files expanded,
    and `options` is `words` with each option paired with its separate value, or with "".
    `gcc` is `clang` as it was given, before `-fxcc-fallback` changed it.
    """

    def __init__(self, argv: list[str]) -> None:
        self.enabled: bool | None = None  # the last of -fxcc and -fno-xcc
        self.fast_math: bool | None = None  # -fxcc-math
        self.workers: tuple[str, ...] = DEFAULT_WORKERS
        self.budget = 1
        self.emit = ""
        self.profile = False
        self.falls_back = False  # -fxcc-fallback=gcc
        self.remark_passed = False
        self.remark_missed = False
        self.own: list[str] = []
        self.clang: list[str] = []
        self.words: list[str] = []
        self.options: list[tuple[str, str]] = []
        awaits_value = False
        for argument in argv:
            expanded = expand(argument)
            kept = []
            for word in expanded:
                if awaits_value:
                    self.options[-1] = (self.options[-1][0], word)
                    awaits_value = False
                elif self._take_own_flag(word):
                    self.own.append(word)
                    continue
                else:
                    self.options.append((word, ""))
                    awaits_value = word in _TAKES_VALUE
                kept.append(word)
            self.words += kept
            # A response file stays one if it can: it may be there to keep the command short.
            self.clang += [argument] if kept == expanded else kept
        self.gcc = self.clang
        self.target = self._target()
        is_apple = "macos" in self.target or "darwin" in (self.target or sys.platform)
        if is_apple and not any(word.startswith("-fxcc-workers") for word in self.own):
            self.workers = APPLE_WORKERS
        if self.falls_back:
            self._leave_out_gccs_flags()

    def _target(self) -> str:
        named = [value or option[9:] for option, value in self.options if option[:9] in ("--target=", "-target")]
        return named[-1] if named else ""

    def _leave_out_gccs_flags(self) -> None:
        from xcc.driver.gcc_flags import FOR_CLANG, is_tuning

        kept = [pair for pair in self.options if not is_tuning(*pair)]
        if kept != self.options:
            self.options = kept
            self.clang = self.words = [word for pair in kept for word in self.words_of(*pair)]
        self.clang = self.plus(list(FOR_CLANG))

    def _take_own_flag(self, word: str) -> bool:
        if not word.startswith(("-fxcc", "-fno-xcc")) and word not in ("-Rpass=xcc", "-Rpass-missed=xcc"):
            return False
        name, _, value = word.partition("=")
        if word in ("-fxcc", "-fno-xcc"):
            self.enabled = word == "-fxcc"
        elif name == "-Rpass":
            self.remark_passed = True
        elif name == "-Rpass-missed":
            self.remark_missed = True
        elif name == "-fxcc-math":
            if value not in ("exact", "fast"):
                raise UsageError(f"invalid value '{value}' in '{word}': expected 'exact' or 'fast'")
            self.fast_math = value == "fast"
        elif name == "-fxcc-workers":
            names = value.split(",")
            for worker in names:
                if worker not in WORKERS:
                    raise UsageError(f"unknown worker '{worker}' in '{word}': expected some of {','.join(WORKERS)}")
            self.workers = tuple(worker for worker in WORKERS if worker in names)
        elif name == "-fxcc-budget":
            if not (value.isascii() and value.isdecimal() and len(value) <= 6 and int(value)):
                raise UsageError(f"invalid value '{value}' in '{word}': expected a whole number from 1 to 999999")
            self.budget = int(value)
        elif name == "-fxcc-emit":
            if not value:
                raise UsageError(f"'{word}' needs a directory, as in '-fxcc-emit=DIR'")
            self.emit = value
        elif word == "-fxcc-profile":
            self.profile = True
        elif name == "-fxcc-fallback":
            if value not in ("gcc", "none"):
                raise UsageError(f"invalid value '{value}' in '{word}': expected 'gcc' or 'none'")
            self.falls_back = value == "gcc"
        else:
            raise UsageError(
                f"unknown argument '{word}': xcc's flags are -fxcc, -fno-xcc, -fxcc-math, -fxcc-workers, -fxcc-emit"
                ", -fxcc-profile, -fxcc-budget and -fxcc-fallback"
            )
        return True

    @staticmethod
    def words_of(option: str, value: str) -> list[str]:
        return [option, value] if option in _TAKES_VALUE else [option]

    def has(self, *names: str) -> bool:
        return any(option in names for option, _ in self.options)

    def values(self, name: str) -> list[str]:
        """The values of an option such as -L, whether joined to it or separate."""
        return [value or option[len(name) :] for option, value in self.options if option.startswith(name)]

    def without(self, *names: str) -> list[str]:
        """The whole command as it was given, less these inputs and options."""
        kept = (pair for pair in Arguments(self.gcc).options if pair[0] not in names)
        return [*self.own, *(word for pair in kept for word in self.words_of(*pair))]

    def plus(self, flags: list[str]) -> list[str]:
        """`clang`, with `flags` as the last options."""
        end = self.clang.index("--") if "--" in self.clang else len(self.clang)
        return [*self.clang[:end], *flags, *self.clang[end:]]

    @property
    def inputs(self) -> list[str]:
        return [option for option, _ in self.options if option == "-" or not option.startswith("-")]

    @property
    def is_probe(self) -> bool:
        """Whether the command only asks a question or preprocesses."""
        return any(option in _MAKES_NO_CODE or option.startswith(("-print-", "--print-")) for option, _ in self.options)

    @property
    def may_link(self) -> bool:
        return not self.is_probe and not self.has("-c", "-S")

    @property
    def may_analyse(self) -> bool:
        """False only if the command surely compiles no C that xcc would look at."""
        levels = [option for option, _ in self.options if option.startswith(("-O", "--optimize"))]
        optimises = bool(levels) and levels[-1] != "-O0"
        wanted = (optimises if self.enabled is None else self.enabled) or self.remark_missed
        has_c = any(option.endswith((".c", ".i")) for option, _ in self.options)
        return wanted and not self.is_probe and (has_c or any(name in _C_LANGUAGES for name in self.values("-x")))


def expand(argument: str, enclosing: tuple[str, ...] = ()) -> list[str]:
    """The words of `@file`. One that cannot be read, or includes itself, is left for clang to report."""
    path = argument[1:]
    # A pipe can be read only once, and that turn is clang's.
    if not argument.startswith("@") or path in enclosing or not os.path.isfile(path):
        return [argument]
    try:
        with open(path, "rb") as file:
            data = file.read()
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # as Windows tools write them
        text = data.decode("utf-16") if is_wide else os.fsdecode(data.removeprefix(b"\xef\xbb\xbf"))
    except (OSError, UnicodeError):
        return [argument]
    return [word for part in _split(text) for word in expand(part, (*enclosing, path))]


def _split(text: str) -> list[str]:
    """Splits as clang does: unlike a shell's, a backslash escapes within either kind of quotes."""
    if not any(special in text for special in "\\'\""):
        return [word for word in text.translate(str.maketrans("\t\r\n", "   ")).split(" ") if word]
    words = [""]
    quote = ""
    characters = iter(text)
    for character in characters:
        if character == "\\":
            words[-1] += next(characters, "\\")
        elif character == quote:
            quote = ""
        elif not quote and character in "'\"":
            quote = character
        elif not quote and character in " \t\r\n":
            words.append("")
        else:
            words[-1] += character
    return [word for word in words if word]
