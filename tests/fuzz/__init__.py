"""Random loop programs, compared between xcc and clang. docs/testing.md has the map."""

from .campaign import Failure, Summary, fuzz
from .runner import Subject, sanitized_clang

__all__ = ["Failure", "Subject", "Summary", "fuzz", "sanitized_clang"]
