"""Python values to plain JSON values."""

import contextlib
import dataclasses
import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence, Set
from enum import Enum
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from .models import adapter_for, knows_pydantic, refuse_sdk_class
from .scalars import WRITERS
from .shape import place

_ATOMS = frozenset({str, int, float, bool, type(None)})

# No writer refers to its class, so a class made inside a handler can still be collected.
_writers: WeakKeyDictionary[type, Callable[[Any], Any]] = WeakKeyDictionary()


class _Unwritable(TypeError):
    """A value has no JSON form. The path to it grows as the error leaves each container."""

    path: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        return f"{self.args[0]}, at {place(self.path)}" if self.path else str(self.args[0])


def to_json(value: Any) -> Any:
    """`value` as dicts, lists, strings, numbers, booleans and None. What is plain already is not copied.

    Raises TypeError for a value that has no JSON form.
    """
    try:
        return _plain(value)
    except RecursionError:
        name = type(value).__qualname__
        raise TypeError(f"Cannot write a {name} as JSON: it holds itself, or is nested too deeply") from None


def without_nan(plain: Any) -> Any:
    """JSON has no NaN and no infinity. In a result they become null, as JavaScript writes them."""
    if isinstance(plain, dict):
        return {key: without_nan(item) for key, item in plain.items()}
    if isinstance(plain, list):
        return [without_nan(item) for item in plain]
    return None if isinstance(plain, float) and not math.isfinite(plain) else plain


def _plain(value: Any) -> Any:
    cls = type(value)
    if cls in _ATOMS:
        return value
    if cls is dict:
        return _dict(value)
    if cls is list:
        return _list(value)
    write = _writers.get(cls)
    if write is None:
        write = _writers[cls] = _writer(cls)
    return write(value)


def _dict(value: dict[Any, Any]) -> dict[str, Any]:
    result = value
    try:
        for key, item in value.items():
            if type(key) is not str:
                break
            if type(item) not in _ATOMS and (written := _plain(item)) is not item:
                if result is value:
                    result = value.copy()
                result[key] = written
        else:
            return result
    except _Unwritable as error:
        error.path = (key, *error.path)
        raise
    return _mapping(result)


def _list(value: list[Any]) -> list[Any]:
    result = value
    try:
        for index, item in enumerate(value):
            if type(item) not in _ATOMS and (written := _plain(item)) is not item:
                if result is value:
                    result = value.copy()
                result[index] = written
    except _Unwritable as error:
        error.path = (index, *error.path)
        raise
    return result


def _mapping(value: Mapping[Any, Any]) -> dict[str, Any]:
    result = {_key(key): item for key, item in value.items()}
    if len(result) != len(value):
        raise _Unwritable(f"Cannot write a {type(value).__qualname__} as JSON: two keys have the same text")
    return _dict(result)


def _key(key: Any) -> str:
    written = _plain(key)
    if type(written) not in _ATOMS:
        raise _Unwritable(f"Cannot write a {type(key).__qualname__} as the key of a JSON object")
    return written if isinstance(written, str) else json.dumps(written)


def _set(value: Iterable[Any]) -> list[Any]:
    # Sorted, so that a schema's defaults and a tool's result are the same in every process.
    items = [_plain(item) for item in value]
    with contextlib.suppress(TypeError):
        return sorted(items)
    return sorted(items, key=repr)


def _record(names: list[tuple[str, str]]) -> Callable[[Any], Any]:
    return lambda value: _dict({key: getattr(value, attribute) for key, attribute in names})


def _writer(cls: Any) -> Callable[[Any], Any]:
    if hasattr(cls, "to_wire"):
        return lambda value: value.to_wire()
    if issubclass(cls, Enum):
        return lambda member: _plain(member.value)
    if hasattr(cls, "model_dump"):
        refuse_sdk_class(cls)
        return lambda model: model.model_dump(mode="json", by_alias=True)
    if knows_pydantic(cls):
        return lambda value: adapter_for(type(value)).dump_python(value, mode="json", by_alias=True)
    if dataclasses.is_dataclass(cls):
        return _record([(field.name, field.name) for field in dataclasses.fields(cls)])
    if hasattr(cls, "__attrs_attrs__"):
        return _record([(field.alias, field.name) for field in cls.__attrs_attrs__])
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _record([(name, name) for name in cls._fields])
    for base in cls.__mro__:
        if base in WRITERS:
            return WRITERS[base]
    if issubclass(cls, Mapping):
        return _mapping
    if issubclass(cls, Sequence | deque | MappingView | Iterator):
        return lambda items: _list(list(items))
    if issubclass(cls, Set):
        return _set
    if issubclass(cls, SimpleNamespace):
        return lambda value: _dict(vars(value))
    if hasattr(cls, "tolist"):  # The arrays and numbers of NumPy and its like.
        return lambda value: _plain(value.tolist())
    # An address, an id or a fraction is its text. That of a collection may leave items out.
    if cls.__str__ is not object.__str__ and not hasattr(cls, "__len__"):
        return str
    raise _Unwritable(f"Cannot write a value of type {cls.__qualname__} as JSON")
