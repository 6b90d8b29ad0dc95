"""Builds and runs C programs for the tests, with xcc and with the clang that is its oracle."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from xcc.driver.toolchain import find_toolchain

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests" / "cases"
EXAMPLES = ROOT / "c_examples"

XCC = [sys.executable, "-P", "-m", "xcc.driver"]
LIBS = ["-lm", "-lpthread"]
TIMEOUT = 300
NO_BUDGET = "-fxcc-budget=1000"  # for a file that packs many unrelated loops

# Environments, to be passed as `env`.
BUNDLED = {"XCC_CLANG": "bundled"}
FORCED = {"XCC_WORKERS": "cpu"}
SHUFFLED = {"XCC_WORKERS": "cpu", "XCC_CHECK": "shuffle", "XCC_THREADS": "4"}


def environment(env=None):
    """The tests' own, strict, and without the caller's run-time settings. `env` adds to it."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("XCC_") or name == "XCC_CLANG"}
    return {**kept, "XCC_STRICT": "1", **(env or {})}


def reference_command(flags=(), env=None):
    """The compiler that xcc itself would run for these flags, as a list of words."""
    with mock.patch.dict(os.environ, env or {}):
        return list(find_toolchain().command_for([str(flag) for flag in flags]))


def call(command, *, env=None, cwd=None, stdin=b""):
    """Runs any command and returns its CompletedProcess, with the output as bytes."""
    return subprocess.run(
        command, env=environment(env), cwd=cwd, input=stdin, capture_output=True, timeout=TIMEOUT, check=False
    )


def xcc(*arguments, env=None, cwd=None, stdin=b""):
    return call([*XCC, *arguments], env=env, cwd=cwd, stdin=stdin)


def reference(*arguments, env=None, cwd=None, stdin=b""):
    """Runs the reference compiler. xcc's own flags are left out, so that both can take one list."""
    arguments = [word for word in arguments if not str(word).startswith(("-fxcc", "-fno-xcc"))]
    return call([*reference_command(arguments, env), *arguments], env=env, cwd=cwd, stdin=stdin)


def succeeds(done):
    """Fails the test, with the command's own words, unless it succeeded."""
    assert done.returncode == 0, f"{done.args} gave {done.returncode}:\n{done.stderr.decode(errors='replace')}"
    return done


def build_xcc(source, program, flags=("-O2",), env=None):
    """Builds the C file `source` into `program`, which it returns. It may hold any number of loops."""
    succeeds(xcc(NO_BUDGET, *flags, source, "-o", program, *LIBS, env=env))
    return program


def build_reference(source, program, flags=("-O2",), env=None):
    succeeds(reference(*flags, source, "-o", program, *LIBS, env=env))
    return program


@dataclass(frozen=True)
class Run:
    status: int
    stdout: bytes
    stderr: bytes
    loops: list  # of the run report; empty if the program wrote none

    @property
    def result(self):
        """What must equal the reference's."""
        return self.status, self.stdout

    @property
    def parallel(self):
        """(base name of the file, line) of each loop that ran in parallel, as two tiles or more."""
        return {
            (Path(loop["file"]).name, loop["line"])
            for loop in self.loops
            if loop["parallel_runs"] > 0 and sum(loop["tiles"].values()) >= 2
        }

    @property
    def parallel_lines(self):
        return {line for _, line in self.parallel}


def run(program, *arguments, env=None):
    """Runs a built program with empty settings, and collects its run report."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        own = {"XCC_SETTINGS_DIR": scratch, "XCC_REPORT": str(report)}
        done = call([program, *map(str, arguments)], env={**own, **(env or {})})
        loops = json.loads(report.read_bytes())["loops"] if report.exists() else []
    return Run(done.returncode, done.stdout, done.stderr, loops)


def marked(case, mark):
    """(base name, line) of each loop marked `expect: MARK`, in a C file or its own header."""
    return {
        (file.name, number)
        for file in (case, case.with_suffix(".h"))
        if file.exists()
        for number, line in enumerate(file.read_bytes().split(b"\n"), 1)
        if f"/* expect: {mark} */".encode() in line
    }


def audit_file(source, *flags, env=None):
    """The `loops` of the file's JSON audit."""
    return json.loads(succeeds(xcc("audit", source, *flags, "--format", "json", env=env)).stdout)["loops"]


def audit(text, *flags, env=None):
    """The same, for C given as a string or bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.c")
        source.write_bytes(text.encode() if isinstance(text, str) else text)
        return audit_file(source, *flags, env=env)
