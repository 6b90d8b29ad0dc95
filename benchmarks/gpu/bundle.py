"""Builds a bundle for a machine that has a card's driver and Python, but no compiler and no network.

`check` holds the test programs, and `bench` the benchmark. Each is a folder under build/, and an archive of it.
"""

import argparse
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xcc.driver.devices import build_lister
from xcc.driver.toolchain import find_toolchain

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
XCC = [sys.executable, "-P", "-m", "xcc.driver"]
MOST_BYTES = 60_000_000
SOURCES = {"programs": ROOT / "tests/gpu/programs", "cases": ROOT / "tests/cases", "workloads": ROOT / "c_examples"}
AS_IN_TESTS = ["-O1", "-fxcc-budget=1000"]  # which the marks of those programs expect
PROBE = "ahead"  # with which check.py looks for devices

# What NVIDIA's Vulkan driver needs besides itself. A machine without a display may lack them.
LOADERS = ("libvulkan.so.1", "libEGL.so.1", "libGLdispatch.so.0")

# nvcc stamps its own version on PTX, which an older driver refuses. ptxas confirms that this one is true.
PTX_VERSION = "7.0"


def run(command: Sequence[str | Path]) -> None:
    done = subprocess.run(command, env=os.environ | {"XCC_STRICT": "1"}, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode(errors='replace')}")


def wheel_file(package: str, name: str) -> Path:
    return next(Path(file.locate()) for file in importlib.metadata.files(package) or () if file.match(name))


def build_program(source: Path, program: Path) -> dict[str, list[int]]:
    """Builds it both ways, and gives the lines of the loops that must run on a device."""
    text = source.read_bytes().decode("latin-1")
    level = AS_IN_TESTS if source.parent == SOURCES["programs"] else ["-O2"]
    flags = [*level, "-w", "-s", *" ".join(re.findall(r"/\* flags: (.*?) \*/", text)).split()]
    program.parent.mkdir(exist_ok=True)
    plain = [flag for flag in flags if not flag.startswith("-fxcc")]
    for command, output in (
        ([*find_toolchain().command_for(plain), *plain], f"{program}.plain"),
        ([*XCC, *flags], program),
    ):
        run([*command, source, "-o", output, "-lm", "-lpthread"])
    return {"device": [number for number, line in enumerate(text.split("\n"), 1) if "/* expect: device */" in line]}


def fill_check(folder: Path, only: Sequence[str]) -> None:
    sources = {f"{kind}/{path.stem}": path for kind, home in SOURCES.items() for path in sorted(home.glob("*.c"))}
    names = [name for name, path in sources.items() if path.stem == PROBE or any(part in name for part in only or [""])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        marks = pool.map(lambda name: build_program(sources[name], folder / name), names)
        (folder / "programs.json").write_text(
            json.dumps({"version": 1, "programs": dict(zip(names, marks, strict=True))})
        )
    build_lister(folder / "devices")
    shutil.copy(wheel_file("wgpu", "libwgpu_native*.so"), folder / "libwgpu_native.so")
    (folder / "loaders").mkdir()
    for name in LOADERS:
        for path in Path("/usr/lib").glob(f"{os.uname().machine}-linux-gnu/{name}"):
            shutil.copy(path, folder / "loaders")


def fill_bench(folder: Path) -> None:
    nvcc, ptxas = wheel_file("nvidia-cuda-nvcc", "nvcc"), wheel_file("nvidia-cuda-nvcc", "ptxas")
    for unit, ours, theirs in (
        ("exact", ["-ffp-contract=off"], ["-fmad=false"]),
        ("fast", ["-fxcc-math=fast"], ["-prec-div=false", "-prec-sqrt=false"]),
    ):
        run([*XCC, "-O2", *ours, "-shared", "-fPIC", HERE / f"{unit}.c", "-o", folder / f"{unit}.so", "-lm"])
        ptx = folder / f"{unit}.ptx"
        run([nvcc, "-arch=compute_75", *theirs, "-ptx", HERE / f"{unit}.cu", "-o", ptx])
        ptx.write_text(re.sub(r"\.version \S+", f".version {PTX_VERSION}", ptx.read_text()))
        with tempfile.TemporaryDirectory() as scratch:
            run([ptxas, "-arch=sm_90", ptx, "-o", Path(scratch, "unused.cubin")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("check", "bench"))
    parser.add_argument("only", nargs="*", metavar="PART", help="check only the programs whose names have one of these")
    options = parser.parse_args()
    name, script = f"gpu-{options.kind}", f"{options.kind}.py"
    folder, archive = ROOT / "build" / name, ROOT / "build" / f"{name}.tar.xz"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copy(HERE / script, folder)
    if options.kind == "check":
        fill_check(folder, options.only)
    else:
        fill_bench(folder)
    with tarfile.open(archive, "w:xz", preset=1) as packed:
        packed.add(folder, name)
    size = archive.stat().st_size
    if size > MOST_BYTES:
        sys.exit(f"{archive} has {size:,} bytes, which is over {MOST_BYTES:,}")
    print(f"{archive.relative_to(ROOT)}, {size / 1e6:.1f} MB. On the machine with the card:")
    print(f"    tar xf {archive.name} && python3 {name}/{script}")


if __name__ == "__main__":
    main()
