"""Reads the JSON that users hand to the audit. Whatever is wrong with it is named."""

import json
import math
from collections.abc import Mapping
from typing import TypeVar

_Kind = TypeVar("_Kind")
_NAMES: dict[type, str] = {int: "a whole number", float: "a number", str: "a string", list: "a list", dict: "an object"}


class BadDocumentError(Exception):
    """The text follows the file's name, as in "run.json: ..."."""


def read_json(path: str) -> object:
    try:
        with open(path, "rb") as file:
            return json.loads(file.read().decode("utf-8-sig", "surrogateescape"))
    except OSError as error:
        raise BadDocumentError(f"cannot read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise BadDocumentError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (RecursionError, ValueError):
        raise BadDocumentError("it is nested too deeply, or has too long a number") from None


def read_loops(path: str, what: str, marker: str) -> list[Mapping[str, object]]:
    """The `loops` of an audit or a run report, which is told from the other by a field that each loop has."""
    document = read_json(path)
    loops = document.get("loops") if isinstance(document, dict) else None
    if not isinstance(loops, list) or not all(isinstance(loop, dict) and marker in loop for loop in loops):
        raise BadDocumentError(f"it is not {what}")
    assert isinstance(document, dict)
    if document.get("version") != 1:
        raise BadDocumentError(f"its version is {json.dumps(document.get('version'))}, and this xcc reads version 1")
    return loops


def field_of(item: Mapping[str, object], name: str, default: _Kind) -> _Kind:
    """A field of the same type as `default`, which stands for one that is absent or null."""
    value, kind = item.get(name), type(default)
    if value is None:
        return default
    if kind is float and isinstance(value, int) and abs(value) < 1 << 63:
        value = float(value)
    if not isinstance(value, kind) or (isinstance(value, float) and not math.isfinite(value)):
        raise BadDocumentError(f'"{name}" is not {_NAMES[kind]}')
    return value
