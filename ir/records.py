"""The part of `dataclasses` that xcc uses, at a fraction of the cost. Every compile pays for making 150 classes.

The standard decorator compiles six methods for each class, and fills a frozen one through `object.__setattr__`.
This one compiles a plain constructor when that is first called. A type checker is shown the standard names, so it
is mypy that keeps a frozen class frozen. There is no inheritance, and a class always has slots.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["dataclass", "field", "interned", "memoised", "replace"]

_Class = TypeVar("_Class", bound=type)
_Function = TypeVar("_Function", bound=Callable[..., Any])
_ABSENT: Any = object()


class _Field:
    def __init__(
        self, *, default: object = _ABSENT, default_factory: object = None, compare: bool = True, init: bool = True
    ) -> None:
        self.default, self.factory, self.compare, self.init = default, default_factory, compare, init


class _StandardFields:
    """Lets the functions of `dataclasses` itself take a record too."""

    def __get__(self, _: object, record: Any) -> Any:
        import dataclasses

        twin: Any = dataclasses.make_dataclass(record.__name__, record.__match_args__)
        record.__dataclass_fields__ = twin.__dataclass_fields__
        return twin.__dataclass_fields__


def _compiled(record: Any, name: str, lines: list[str], **known: object) -> Callable[..., Any]:
    """A method that takes the record's fields."""
    given: dict[str, _Field] = {name: record._fields[name] for name in record.__match_args__}
    known |= {f"_{name}_default": it.default for name, it in given.items()}
    known |= {f"_{name}_factory": it.factory for name, it in given.items()}
    parameters = [n if it.default is _ABSENT and not it.factory else f"{n}=_{n}_default" for n, it in given.items()]
    made = [f"if {n} is _{n}_default: {n} = _{n}_factory()" for n, it in given.items() if it.factory]
    exec("\n ".join([f"def {name}(_self, {', '.join(parameters)}):", *made, *lines, "pass"]), known)
    method: Any = known[name]
    method.__qualname__ = f"{record.__qualname__}.{name}"
    return method  # type: ignore[no-any-return]


def _construct_first(self: Any, /, *values: object, **named: object) -> None:
    record = type(self)
    lines = [f"_self.{name} = {name}" for name in record.__match_args__]
    record.__init__ = _compiled(record, "__init__", lines + ["_self.__post_init__()"] * hasattr(self, "__post_init__"))
    record.__init__(self, *values, **named)


def _show(self: Any) -> str:
    return f"{type(self).__qualname__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._fields)})"


def _record(plain: type, *, frozen: bool, eq: bool) -> type:
    members = {name: member for name, member in vars(plain).items() if name not in ("__dict__", "__weakref__")}
    declared = {name: members.pop(name, _ABSENT) for name in members.get("__annotations__", ())}
    fields = {name: it if isinstance(it, _Field) else _Field(default=it) for name, it in declared.items()}
    given = tuple(name for name, it in fields.items() if it.init)
    made: dict[str, object] = {
        "__qualname__": plain.__qualname__,
        "__slots__": tuple(fields),
        "__match_args__": given,
        "__dataclass_fields__": _StandardFields(),
        "__init__": _construct_first,
        "__repr__": _show,
        "_fields": fields,
    }
    if eq:
        key = attrgetter("__class__", *(name for name, it in fields.items() if it.compare))
        made["__eq__"] = lambda self, other: self is other or (type(other) is type(self) and key(self) == key(other))
        made["__hash__"] = (lambda self: hash(key(self))) if frozen else None
    assert plain.__bases__ == (object,), "a record has no base"
    return type(plain.__name__, (), made | members)


def interned(record: _Class) -> _Class:
    """Makes equal values of a frozen record one object, which lasts as long as the process.

    The record has `eq=False`, so it is compared and hashed by its address, without a call into Python.
    """
    target: Any = record
    names = target.__match_args__
    lines = [
        f"_key = {', '.join(names)}",
        "if _made := _find(_key): return _made",
        "_made = _new(_self)",
        *(f"_made.{name} = {name}" for name in names),
        "return _keep(_key, _made)",  # another thread may have been first
    ]
    table: dict[object, object] = {}
    new = _compiled(record, "__new__", lines, _find=table.get, _keep=table.setdefault, _new=object.__new__)
    target.__new__ = staticmethod(new)
    target.__reduce__ = lambda self: (record, tuple(getattr(self, name) for name in names))
    del target.__init__
    return record


def memoised(function: _Function) -> _Function:
    """`functools.cache`, for a pure function of interned values. A type checker still sees its parameters."""
    cached: Any = cache(function)
    return cached  # type: ignore[no-any-return]


if TYPE_CHECKING:
    from dataclasses import dataclass, field, replace
else:
    field = _Field

    def dataclass(plain=None, /, *, frozen=False, slots=True, eq=True):
        if plain is None:
            return lambda plain: _record(plain, frozen=frozen, eq=eq)
        return _record(plain, frozen=frozen, eq=eq)

    @cache
    def _reader(kind):
        return attrgetter(*kind.__match_args__, "__class__")  # gives a tuple, however few the fields are

    def replace(record, /, **changes):
        kind = type(record)
        values = list(_reader(kind)(record))
        for name, value in changes.items():
            if name not in kind.__match_args__:
                raise TypeError(f"{kind.__qualname__} has no field {name!r}")
            values[kind.__match_args__.index(name)] = value
        return kind(*values[:-1])
