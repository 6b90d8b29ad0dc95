"""Asks clang what a command line means, and derives xcc's own steps from the answer.

`clang -###` prints the jobs that it would run. A compile job (`clang -cc1 ...`) is canonical:
one input, one output, the target and optimisation level spelled out, and every side file named
by an option of its own. So xcc needs no model of the hundreds of driver options: each of its
steps is the user's own job with a few words changed.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from xcc.driver.session import Session
from xcc.driver.system import with_plain_lines
from xcc.ir.records import dataclass

_WORD = rb' "((?:[^"\\]|\\.)*)"'
_JOB = re.compile(rb"^(?:" + _WORD + rb")+$", re.MULTILINE | re.DOTALL)
_DIAGNOSTIC = re.compile(rb"(?:warning|error|remark|note): ")

# Options that clang's driver acts on itself, so they are left out when it is asked for jobs. It would
# touch the first kind's files even then, and with -save-temps no one job goes from C to an object.
_DRIVER_FILES = ("-MJ", "-gen-cdb-fragment-path", "--serialize-diagnostics", "-serialize-diagnostics")
DRIVER_OUTPUTS = (*_DRIVER_FILES, "-save-temps", "--save-temps", "-time", "-fproc-stat-report")

_ACTIONS = ("-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc")

# The options below whose value is a separate word, and those whose value may look like an option.
_TAKES_VALUE = frozenset(
    """-o -x -D -U -I -include -imacros -include-pch -main-file-name -mllvm -dependency-file -dependency-dot -MT -MQ
    -header-include-file -module-dependency-dir -serialize-diagnostic-file -diagnostic-log-file -stack-usage-file
    -split-dwarf-file -split-dwarf-output -opt-record-file -opt-record-format -opt-record-passes -dumpdir -triple
    -target-cpu -tune-cpu -target-feature -target-abi -mrelocation-model -pic-level -mfpmath -resource-dir
    -dwarf-debug-flags -record-command-line""".split()
)

# The original compile has already written these files and reports.
_SIDE_OUTPUTS = re.compile(
    r"-(dependency-(file|dot)|M[TQPGV]|sys-header-deps|header-include-.*|module-dependency-dir|H|v|verify(=.*)?"
    r"|serialize-diagnostic-file|diagnostic-log-file|stack-usage-file|split-dwarf-output|opt-record-.*"
    r"|ftime-(trace|report).*|stats-file.*|print-stats|R.*)"
)
_REPORTS_ON_CODE = re.compile(
    r"-(R.*|fwarn-stack-size=.*|stack-usage-file|opt-record-.*|ftime-(trace|report).*|stats-file.*|print-stats|mllvm"
    r"|fpass-plugin=.*|load|fdebug-pass-.*|serialize-diagnostic-file|diagnostic-log-file|verify(=.*)?)"
)
_DEPENDENCIES = re.compile(r"-(dependency-(file|dot)|M[TQPGV]|sys-header-deps|header-include-.*|H)")
_SYNTAX_ONLY = re.compile(r"-fsyntax-only")
_LOOKS = re.compile(r"-f(color-diagnostics|no-show-(column|source-location))")
# These would change the form of preprocessed text.
_TEXT_FORMS = re.compile(
    r"-(P|C|CC|d[DIMN]|f(use-line-directives|rewrite-includes|minimize-whitespace|keep-system-includes|directives-only))"
)
# These have done their work in preprocessed text, and must not do it twice.
_MACROS = re.compile(r"-([DU].*|include|imacros|include-pch|main-file-name)", re.DOTALL)
# What kernels must share with the code around them.
_TARGET = re.compile(
    r"-(triple|target-(cpu|feature|abi)|tune-cpu|mfpmath|mrelocation-model|pic-level|pic-is-pie|mcmodel=.*"
    r"|mlarge-data-threshold=.*|mframe-pointer=.*|funwind-tables=.*|disable-red-zone|mstackrealign"
    r"|mstack-alignment=.*|mlong-double-.*|fno-plt|fwchar-type=.*|f(no-)?signed-wchar|fcf-protection.*|mretpoline.*"
    r"|msign-return-address.*|mbranch-.*|mguarded-control-stack|f(no-)?direct-access-external-data|ftls-model=.*"
    r"|exception-model=.*|mstack-probe-size=.*|mno-stack-arg-probe|target-sdk-version=.*"
    r"|femulated-tls|enable-tlsdesc|fmath-errno|fdenormal-fp-math.*|fgnuc-version=.*|resource-dir)"
)
_DEBUG_FORMAT = re.compile(
    r"-(dwarf-version=.*|gdwarf64|debugger-tuning=.*|fdebug-(compilation-dir|prefix-map)=.*|gstrict-dwarf|gpubnames"
    r"|ggnu-pubnames|split-dwarf-file|gcodeview)"
)
_FAST_MATH = re.compile(
    r"-(ffast-math|ffinite-math-only|menable-no-(infs|nans)|fapprox-func|funsafe-math-optimizations"
    r"|fno-signed-zeros|mreassociate|freciprocal-math)"
)
_KERNEL_FLAGS = ("-std=gnu17", "-O2", "-vectorize-loops", "-vectorize-slp", "-ffp-contract=off", "-relaxed-aliasing")

_HIDES_FROM_ANALYSIS = (
    *("-discard-value-names", "-debug-info-kind=", "-debug-info-macro", "-fdebug-prefix-map=", "-gno-column"),
    *("-dwarf-version=", "-gembed-source", "-gdwarf64", "-gcodeview"),
)

# A launch makes its function look larger, and clang would then inline it less often than it
# does the original. This attribute of LLVM's inliner makes each of the host's two calls into
# the kernel unit pay for half of the gate.
_AS_IF_ABSENT = ("-default-function-attr", "call-inline-cost=-15")

# Preprocessed text draws warnings that its source did not, and some warnings are errors by default.
_QUIET = ("-w", "-Wno-everything")
_BACK_END_WARNINGS = ("-Wbackend-plugin", "-Winline-asm", "-Wsource-mgr", "-Wpass-failed", "-Wattribute-warning")

# The only predefined macros that a program may undefine and use as its own names.
UNRESERVED_MACROS = ("linux", "unix")


@dataclass(frozen=True, slots=True)
class Job:
    """One command that clang would run."""

    words: tuple[str, ...]

    def _options(self) -> Iterator[tuple[str, ...]]:
        """Those of a cc1 job, each with its value if that is separate. The input comes last, and is left out."""
        words = iter(self.words[2:-1])
        for word in words:
            yield (word, next(words, "")) if word in _TAKES_VALUE else (word,)

    @property
    def flags(self) -> list[str]:
        return [option[0] for option in self._options()]

    def values(self, name: str) -> list[str]:
        return [option[1] for option in self._options() if option[0] == name]

    @property
    def compiles_c(self) -> bool:
        is_c = self.words[1:2] == ("-cc1",) and self.words[-3:-1] in (("-x", "c"), ("-x", "cpp-output"))
        return is_c and any(flag in _ACTIONS for flag in self.flags)

    @property
    def source(self) -> str:
        return self.words[-1]

    @property
    def output(self) -> str:
        places = [place for place, word in enumerate(self.words[:-1]) if word == "-o"]
        return self.words[places[-1] + 1] if places else ""

    @property
    def level(self) -> str:
        """What follows -O, such as "0", "2" or "s"."""
        return next((flag[2:] for flag in reversed(self.flags) if flag.startswith("-O")), "0")

    @property
    def action(self) -> str:
        return next(flag for flag in reversed(self.flags) if flag in _ACTIONS)

    def _without(self, *patterns: re.Pattern[str]) -> list[str]:
        """The job, less its action, input, outputs and the options that match."""
        kept = list(self.words[:2])
        for option in self._options():
            name = option[0]
            if name not in (*_ACTIONS, "-o", "-x") and not any(p.fullmatch(name) for p in (_SIDE_OUTPUTS, *patterns)):
                kept += option
        return kept

    def _only(self, pattern: re.Pattern[str]) -> list[str]:
        return [word for option in self._options() if pattern.fullmatch(option[0]) for word in option]

    def compile_original(self, output: Path) -> list[str]:
        """Compiles the source to an object, and writes nothing else."""
        return [*self._without(), "-emit-obj", "-o", str(output), *self.words[-3:]]

    def preprocess(self) -> list[str]:
        """Prints the source with line markers and without comments."""
        return [*self._without(_TEXT_FORMS, _SYNTAX_ONLY), *_QUIET, "-E", "-o", "-", *self.words[-3:]]

    def compile_preprocessed(self, text: Path, action: str, output: Path | str, *flags: str) -> list[str]:
        undefined = [f"-U{name}" for name in UNRESERVED_MACROS]
        # When the main file's name is the input's, debug information takes its name from the first line marker.
        source = ["-main-file-name", text.name, "-x", "cpp-output", str(text)]
        return [*self._without(_MACROS), *_QUIET, *undefined, *flags, action, "-o", str(output), *source]

    def compile_host(self, text: Path, action: str, output: Path, *flags: str) -> list[str]:
        """As `compile_preprocessed`, but the optimiser and the back end may speak."""
        command = self.compile_preprocessed(text, action, output, *_BACK_END_WARNINGS, *flags)
        command.remove("-w")  # the user's own stays
        return command

    def check(self) -> list[str]:
        """Gives the front end's diagnostics and its side files, and makes no code."""
        dropped = (*_ACTIONS, "-o", "-split-dwarf-output", "-debug-info-kind")
        kept = [word for option in self._options() if option[0].partition("=")[0] not in dropped for word in option]
        return [*self.words[:2], "-emit-llvm-only", "-disable-llvm-passes", *kept, self.source]

    @property
    def reports_on_code(self) -> bool:
        """Whether it may print or write something that only the whole compile gives."""
        return any(map(_REPORTS_ON_CODE.fullmatch, self.flags))

    def with_flags(self, *flags: str) -> "Job":
        return Job((*self.words[:-3], *flags, *self.words[-3:]))

    def with_output(self, output: str) -> "Job":
        return Job(tuple(output if before == "-o" else word for before, word in pairwise(("", *self.words))))

    def preprocess_with_side_files(self) -> list[str]:
        """Like `preprocess`, for a source that clang cannot compile: this warns, and writes the dependency files."""
        flags = [*self._without(_TEXT_FORMS, _SYNTAX_ONLY), *self._only(_DEPENDENCIES)]
        return [*flags, "-E", "-o", "-", *self.words[-3:]]

    def only_checking(self) -> "Job":
        return Job((*self._without(_SYNTAX_ONLY), "-fsyntax-only", *self.words[-3:]))

    def check_preprocessed(self, text: Path) -> list[str]:
        """Each diagnostic is one line, with its place in the text itself."""
        flags = ["-fno-caret-diagnostics", "-fno-diagnostics-use-presumed-location", "-Wno-unknown-pragmas"]
        flags += ["-Wno-gnu-line-marker", *(f"-U{name}" for name in UNRESERVED_MACROS), "-fsyntax-only"]
        return [*self._without(_MACROS, _LOOKS, _SYNTAX_ONLY), *flags, "-x", "cpp-output", str(text)]

    def for_analysis(self) -> "Job":
        """The same job, with the names of values, and without its own choices of debug information."""
        return Job(tuple(word for word in self.words if not word.startswith(_HIDES_FROM_ANALYSIS)))

    @property
    def is_frugal(self) -> bool:
        """Whether the user asked for a quick compile or for small code, more than for speed."""
        return self.level in ("1", "s", "z", "g")

    @property
    def prefix_map(self) -> tuple[tuple[str, str], ...]:
        """(old, new) for `__FILE__`, in the order in which clang tries them."""
        given = (flag.partition("=")[2].partition("=") for flag in self.flags if flag.startswith("-fmacro-prefix-map="))
        return tuple(sorted(((old, new) for old, _, new in given), key=lambda pair: pair[0], reverse=True))

    @property
    def has_debug_information(self) -> bool:
        return any(flag.startswith("-debug-info-kind=") for flag in self.flags)

    def compile_kernels(self, output: Path) -> list[str]:
        """Compiles kernels, from standard input, to bitcode with xcc's flags, for this job's target."""
        flags = self.flags
        shared = self._only(_TARGET) + (self._only(_FAST_MATH) if "-ffast-math" in flags else [])
        # The merged module goes through the host's passes, so run them here only if those are too weak.
        host_vectorises = self.level in ("2", "3", "fast") and {"-vectorize-loops", "-vectorize-slp"} <= set(flags)
        passes = ["-disable-llvm-passes"] if host_vectorises or self.is_frugal else []
        own = [*_KERNEL_FLAGS, *_AS_IF_ABSENT, *passes, "-DXCC_MERGED", "-discard-value-names", "-disable-free", "-w"]
        if self.has_debug_information:
            # Their unit has the source's name, which addr2line may take for any line's.
            own += ["-debug-info-kind=line-tables-only", "-gno-column-info", *self._only(_DEBUG_FORMAT)]
            own += ["-main-file-name", self.source]
        return [*self.words[:2], *shared, *own, "-emit-llvm-bc", "-o", str(output), "-x", "c", "-"]


@dataclass(frozen=True, slots=True)
class JobList:
    """`jobs` is empty if clang rejects the command. `warns` tells whether its driver has something to say."""

    jobs: tuple[Job, ...]
    warns: bool
    said: str = ""  # what that is
    after_link: tuple[Job, ...] = ()  # on macOS, the gathering of debug information

    @property
    def units(self) -> list[Job]:
        return [job for job in self.jobs if job.compiles_c]


def without_driver_outputs(arguments: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in pairwise(["", *arguments])
        if before not in _DRIVER_FILES and not word.startswith(DRIVER_OUTPUTS)
    ]


def list_jobs(session: Session, command: Sequence[str], arguments: Sequence[str]) -> JobList:
    """The files that pass between jobs are named within the session's scratch directory."""
    plain = without_driver_outputs(arguments)
    scratch = dict.fromkeys(("TMPDIR", "TMP"), str(session.scratch))  # the second is for Windows
    done = session.run([*command, "-###", *plain], env={**os.environ, **scratch})
    printed = with_plain_lines(done.stderr)
    jobs = tuple(
        Job(tuple(os.fsdecode(_unescape(word)) for word in re.findall(_WORD, line[0], re.DOTALL)))
        for line in _JOB.finditer(printed)
    )
    said = _JOB.sub(b"", printed)
    rejected = done.returncode != 0 or b"error: " in said
    warnings = b"".join(line for line in said.splitlines(keepends=True) if _DIAGNOSTIC.search(line))
    last = len(jobs) - (bool(jobs) and os.path.basename(jobs[-1].words[0]).startswith("dsymutil"))
    return JobList(() if rejected else jobs[:last], bool(warnings), os.fsdecode(warnings), jobs[last:])


def _unescape(word: bytes) -> bytes:
    return re.sub(rb"\\(.)", rb"\1", word, flags=re.DOTALL) if b"\\" in word else word
