"""Runs the stages in order, from preprocessed C to host C, kernels and verdicts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xcc.ir.options import Options
from xcc.ir.verdict import Refusal, Verdict


@dataclass(frozen=True, slots=True)
class Translation:
    """`host` is empty if no loop is parallel: then the original object is the result."""

    verdicts: tuple[Verdict, ...]
    host: bytes = b""  # preprocessed C, for the user's flags
    kernels: str = ""  # C, for xcc's flags
    stubs: bytes = b""  # appended to `host`, lets it link without `kernels`
    plans: str = ""  # the IR of the plans, readable


def translate(preprocessed: bytes, to_llvm: Callable[[bytes, tuple[str, ...]], str], options: Options) -> Translation:
    """`to_llvm(text, flags)` compiles preprocessed text to textual LLVM IR, with the user's
    flags and then `flags`. It is not called for a file that has no loop."""
    raise NotImplementedError


def refuse_all(preprocessed: bytes, refusal: Refusal) -> tuple[Verdict, ...]:
    """The verdicts of a file that is not analysed."""
    raise NotImplementedError
