"""Takes one C file, and makes a version with kernels if there is one.

The pipeline is slow to import, so that waits until a file needs it. An installation whose
analysis cannot even be imported then still builds.
"""

import gc
import os
import re
from collections.abc import Callable
from pathlib import Path

from xcc.driver.arguments import Arguments
from xcc.driver.eligibility import refusal_of_build
from xcc.driver.errors import FaultError, UsageError, is_strict
from xcc.driver.jobs import Job
from xcc.driver.session import Session, is_plain_file
from xcc.driver.symbols import doubtful_symbols, keeping, risky_symbols, witnesses
from xcc.driver.toolchain import Toolchain
from xcc.ir.options import Options
from xcc.ir.par import Diagnostic, SourceError, has_errors
from xcc.ir.records import dataclass
from xcc.ir.verdict import Outcome, Reason, Refusal, Verdict

_LARGE_TEXT = 1 << 20  # bytes, preprocessed
_LOOP_HINT = rb"#pragma.*(?:loop|unroll|omp|acc)|omp\s*::"


@dataclass(frozen=True, slots=True)
class Result:
    verdicts: tuple[Verdict, ...]
    code: Path | None = None  # to replace the job's output; None keeps the original
    split_dwarf: Path | None = None  # to replace its .dwo file
    malformed: Diagnostic | None = None  # a pragma

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """About the file's par blocks."""
        if not any(verdict.par for verdict in self.verdicts):
            return (self.malformed,) if self.malformed else ()
        from xcc.audit.diagnostics import block_diagnostics

        return block_diagnostics(self.verdicts)


@dataclass(frozen=True, slots=True)
class Unit:
    session: Session
    toolchain: Toolchain
    arguments: Arguments
    job: Job
    number: int  # among the command's C files
    clang_succeeds: Callable[[], bool] = lambda: True  # has clang compile the file as written, unless it has
    on_kernels: Callable[[], None] = lambda: None  # called once there are some, before they are compiled
    text: bytes = b""  # the source, if it is preprocessed already
    only_blocks: bool = False

    def improve(self, original: Path | None, *, explain: bool) -> Result:
        """`original` is where clang puts its object, if it makes one.

        Only with `explain` are there always verdicts."""
        refusal = refusal_of_build(self.job, self.arguments)
        if not self.text and self.job.source != "-" and not os.path.isfile(self.job.source):
            return Result(())  # a pipe, which the original compile has emptied
        if refusal and not explain:
            return Result(())
        text = b""
        try:
            from xcc.driver import pipeline

            text = self.text or self.session.check("preprocessing", self.job.preprocess())
            return (
                Result(pipeline.refuse_all(text, refusal))
                if refusal
                else self._translate(text, original, explain=explain)
            )
        except SourceError as error:
            return Result((), malformed=error.diagnostic)
        except UsageError:
            raise
        except Exception as error:  # noqa: BLE001 - whatever our fault is, the user's build must survive it
            if is_strict():
                import traceback

                detail = str(error) if isinstance(error, FaultError) else traceback.format_exc().rstrip()
                raise FaultError(f"{self.job.source}: {detail}") from None
            return Result(_after_fault(text, error) if explain else ())

    def _translate(self, text: bytes, original: Path | None, *, explain: bool) -> Result:
        from xcc.driver import pipeline

        chosen = self.arguments.fast_math
        fast_math = bool({"-ffast-math", "-mreassociate"} & set(self.job.flags)) if chosen is None else chosen
        openmp = bool({"-fopenmp", "-fopenmp-simd", "-fopenacc"} & set(self.job.flags))
        options = Options(
            fast_math,
            self.arguments.workers,
            simd=not self.job.is_frugal,
            vectorises="-vectorize-loops" in self.job.flags,
            strict=is_strict(),
            openmp=openmp,
            explains=explain,
            profile=self.arguments.profile,
            budget=self.arguments.budget,
            prefix_map=self.job.prefix_map,
            only_blocks=self.only_blocks,
        )
        translation = pipeline.translate(text, self._to_llvm, options)
        if self.number or len(text) > _LARGE_TEXT:
            gc.collect()  # the analysis is done with, and clang or the next file needs the room
        if self.arguments.emit and self.clang_succeeds():
            from xcc.driver.emit import emit

            emit(self.session, Path(self.arguments.emit), self.job.source, translation, text)
        if not translation.host or has_errors(Result(translation.verdicts).diagnostics):
            return Result(translation.verdicts)

        from xcc.codegen.source_lines import with_line_markers

        self.on_kernels()
        session, job = self.session, self.job
        bitcode = session.temporary(".bc")
        listing = with_line_markers(translation.kernels) if job.has_debug_information else translation.kernels
        session.check("compiling the kernels", job.compile_kernels(bitcode), stdin=os.fsencode(listing))
        # The first line marker names the unit in the symbol table and in debug information.
        marker = text[: text.find(b"\n") + 1]
        host = session.temporary(".i", (b"" if translation.host.startswith(marker) else marker) + translation.host)
        split_dwarf = session.temporary(".dwo") if job.values("-split-dwarf-output") else None

        def compile_host(action: str) -> Path:
            output = session.temporary(".out")
            flags = ["-mlink-bitcode-file", str(bitcode)]
            if "-ffp-contract=fast" in job.flags and not fast_math:
                # The same for the user's code, but the back end may no longer fuse what kernels keep apart.
                flags.append("-ffp-contract=fast-honor-pragmas")
            if not re.search(_LOOP_HINT, text):  # then a hint that clang cannot follow is a kernel's
                flags.append("-Wno-pass-failed")
            flags += ["-split-dwarf-output", str(split_dwarf)] if split_dwarf else []
            done = session.run(job.compile_host(host, action, output, *flags))
            # What the back end has to say of the user's code must be said of the file as written.
            if (done.returncode or done.stderr) and self.clang_succeeds() and done.returncode:
                session.check("compiling the host C", job.compile_preprocessed(host, action, output, *flags))
            return output

        code = compile_host("-emit-obj")
        if not code.exists():
            return Result(())
        if risky := self._risky_symbols(text, code, original, translation.kept_alive):
            why = f"kernels would need `{risky[0]}`, which the file as written links without"
            return Result(_withdraw(translation.verdicts, Refusal(Reason.UNSUPPORTED_BUILD, why)))
        if job.action == "-S":
            return Result(translation.verdicts, compile_host("-S"))
        return Result(translation.verdicts, code, split_dwarf)

    def _risky_symbols(self, text: bytes, code: Path, original: Path | None, kept_alive: frozenset[str]) -> list[str]:
        links_libm, sets_errno = "m" in self.arguments.values("-l"), "-fmath-errno" in self.job.flags
        doubted = doubtful_symbols(text, code, kept_alive, links_libm=links_libm, sets_errno=sets_errno)
        if not doubted:
            return []
        part = self._part_as_written(text, witnesses(code, doubted))
        if (part and doubted.isdisjoint(risky_symbols(part, code, links_libm=links_libm))) or not self.clang_succeeds():
            return []
        if original is None or not is_plain_file(str(original)):
            original = self.session.temporary(".o")
            command = self.job.compile_original(original)
            if self.text:
                command = self.job.compile_preprocessed(self.session.temporary(".i", text), "-emit-obj", original)
            self.session.check("compiling the source", command)
        return risky_symbols(original, code, links_libm=links_libm)

    def _part_as_written(self, text: bytes, functions: list[str]) -> Path | None:
        """An object of these functions alone. clang takes from the bitcode only what they lead to."""
        if not functions:
            return None
        session, job = self.session, self.job
        whole, part = session.temporary(".bc"), session.temporary(".o")
        source, stub = session.temporary(".i", text), session.temporary(".i", keeping(functions))
        steps = (
            job.compile_preprocessed(source, "-emit-llvm-bc", whole, "-disable-llvm-passes"),
            job.compile_preprocessed(stub, "-emit-obj", part, "-mlink-builtin-bitcode", str(whole)),
        )
        return None if any(session.run(step).returncode for step in steps) else part

    def _to_llvm(self, text: bytes, flags: tuple[str, ...]) -> str:
        job = self.job.for_analysis()
        command = job.compile_preprocessed(self.session.temporary(".i", text), "-emit-llvm", "-", *flags)
        llvm = self.session.check("compiling the text for analysis", command).decode("latin-1")
        if '"dontcall-' in llvm:  # whether such a call survives, to draw its warning or error, may hang on a launch
            self.clang_succeeds()
        return llvm


def _withdraw(verdicts: tuple[Verdict, ...], refusal: Refusal) -> tuple[Verdict, ...]:
    """The verdicts once the kernels are dropped. A serial loop keeps its own reason."""
    return tuple(
        verdict
        if verdict.outcome is Outcome.SERIAL
        else Verdict(verdict.loc, verdict.function, verdict.depth, Outcome.SERIAL, refusal, par=verdict.par)
        for verdict in verdicts
    )


def _after_fault(text: bytes, error: Exception) -> tuple[Verdict, ...]:
    message = str(error) if isinstance(error, FaultError) else f"{type(error).__name__}: {error}"
    summary = " ".join(message.splitlines()[:2])
    refusal = Refusal(Reason.INTERNAL_ERROR, f"a fault in xcc, which XCC_STRICT=1 shows in full: {summary}")
    try:
        from xcc.driver import pipeline

        return pipeline.refuse_all(text, refusal)
    except Exception:  # noqa: BLE001 - the fault is in finding the loops, so there are none to name
        return ()
