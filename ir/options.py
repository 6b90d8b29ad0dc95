"""The choices of one compilation that the stages after the driver care about."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    fast_math: bool = False  # -fxcc-math=fast: float reductions may be reordered
    workers: tuple[str, ...] = ("cpu",)  # -fxcc-workers
    simd: bool = True  # otherwise a loop gets only its plain kernel, for the user's own target
    strict: bool = False  # XCC_STRICT: a fault of ours is raised, not turned into a verdict
    openmp: bool = False  # OpenMP pragmas are in force
    profile: bool = False  # -fxcc-profile: sequential loops are timed too
    budget: int = 1  # -fxcc-budget: multiplies what a file may spend on analysis and on kernels
