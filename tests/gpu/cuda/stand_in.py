"""A stand-in for libcuda.so.1, which runs PTX on the CPU. Its speed says nothing of a GPU's.

    LD_LIBRARY_PATH={folder} XCC_WORKERS=cuda ./program

A call or a kernel that breaks a rule of the API is named on stderr, and aborts the program. Variables
that take a LIST have a number for each device, and the last serves for the rest.

    CUDA_STAND_IN_DEVICES=N    how many devices there are; default 1
    CUDA_STAND_IN_MEMORY=LIST  MiB; default 4096
    CUDA_STAND_IN_SPEED=LIST   10^9 instructions a second, each thread's counted apart. Events report the
                               modelled time, and the device sleeps until it is over.
    CUDA_STAND_IN_LINK=LIST    GB/s each way, likewise. With this or a speed, work runs in the background;
                               otherwise it runs only once it is waited for.
    CUDA_STAND_IN_SAMPLE=LIST  runs one group in N, and scales the modelled time. ANSWERS ARE THEN WRONG, but
                               the device can really be faster than the CPU, which shows how work is shared.
    CUDA_STAND_IN_FAULT=NAME[:N][@DEVICE]
                               no-device, old-driver or old-compiler; from the Nth module on, rejected; from the
                               Nth allocation, no-memory or no-pinned-memory; from the Nth launch, no-resources,
                               lost or watchdog. The last two strike when half of the groups have run.
    CUDA_STAND_IN_UUID=HEX     the first device's, to pose as a card that another API sees too
    CUDA_STAND_IN_LOG=PATH     at exit, JSON with each device's launches, bytes, instructions and accesses
    CUDA_STAND_IN_ABORT=0      a broken rule only gives its error
"""

import fcntl
import functools
import hashlib
import importlib.metadata
import platform
import subprocess
from pathlib import Path

from tests.support import ROOT, reference_command

HERE = Path(__file__).parent
FOLDER = ROOT / "build" / "stand-in"
SOURCES = [HERE / f"{name}.c" for name in ("libcuda", "machine", "execute", "operations", "parse", "rejoin")]
FLAGS = ["-std=gnu11", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fPIC", "-shared"]
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-pass-failed"]


def toolkit_file(package, name):
    """A file of one of NVIDIA's wheels, such as ptxas or cuda.h."""
    return next(Path(file.locate()) for file in importlib.metadata.files(package) if file.name == name)


def header_flags():
    return ["-isystem", str(toolkit_file("nvidia-cuda-runtime", "cuda.h").parent)]


def link_flags():
    """For a program that calls the driver itself."""
    return [*header_flags(), f"-L{build()}", "-l:libcuda.so.1"]


def _vector_flags():
    if platform.machine() == "x86_64" and {"avx2", "fma", "bmi2"} <= set(Path("/proc/cpuinfo").read_text().split()):
        return ["-march=x86-64-v3"]
    return []


@functools.cache
def build():
    """The folder of the library, which is rebuilt if its sources have changed."""
    library, stamp = FOLDER / "libcuda.so.1", FOLDER / "stamp"
    flags = [*FLAGS, *WARNINGS, *_vector_flags(), *header_flags(), "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    texts = [path.read_bytes() for path in sorted([*SOURCES, *HERE.glob("*.h")])]
    digest = hashlib.sha256(repr((flags, texts)).encode()).hexdigest()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (library.exists() and stamp.exists() and stamp.read_text() == digest):
            draft = FOLDER / "draft"
            subprocess.run([*reference_command(), *flags, *SOURCES, "-o", draft, "-lm", "-pthread", "-ldl"], check=True)
            draft.replace(library)
            stamp.write_text(digest)
    return FOLDER


def stand_in(**settings):
    """The environment that puts the stand-in in libcuda's place: `stand_in(devices=2, fault="lost:3@1")`."""
    variables = {f"CUDA_STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": str(build()), **variables}


if __name__ == "__main__":
    print(__doc__.format(folder=build()), end="")
