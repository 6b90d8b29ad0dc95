"""The `xcc` command.

A build runs the compiler for many things besides compiling C: probes, preprocessing, links.
Those are recognised from the arguments alone and handed to clang by `exec`, before anything
slow is imported. The rest goes to `build`.
"""

import os
import signal
import sys

from xcc.driver.arguments import Arguments
from xcc.driver.errors import FaultError, UsageError, tell
from xcc.driver.linking import inputs_have_kernels, may_add_runtime, runtime_flags, runtime_libs
from xcc.driver.toolchain import PROBING, find_toolchain


def main() -> int:
    if PROBING in os.environ:
        return 1
    # Python changes these, and the programs that it starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return _dispatch(sys.argv[1:])
    except UsageError as error:
        tell(f"xcc: error: {error}\n")
    except FaultError as error:
        tell(f"xcc: internal error: {error}\n")
    return 1


def _dispatch(argv: list[str]) -> int:
    match argv:
        case ["audit", *rest]:
            from xcc.driver.audit_command import run_audit

            return run_audit(rest)
        case ["devices", *rest]:
            from xcc.driver.devices import list_devices

            return list_devices(rest)
        case ["--libs", *rest]:
            print(*runtime_libs(find_toolchain(), Arguments(rest)))
            return 0
        case _:
            return _cc(Arguments(argv))


def _cc(arguments: Arguments) -> int:
    toolchain = find_toolchain()
    if arguments.may_analyse and not toolchain.lacks(arguments.words):
        from xcc.driver.build import build

        return build(toolchain, arguments)
    needs_runtime = may_add_runtime(arguments) and inputs_have_kernels(arguments)
    command = toolchain.command_for(arguments.words) + arguments.plus(
        runtime_flags(toolchain, arguments) if needs_runtime else []
    )
    try:
        os.execv(command[0], command)
    except OSError as error:
        raise UsageError(f"cannot run '{command[0]}': {error.strerror}") from None
