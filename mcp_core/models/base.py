"""What every model is: an attrs class whose annotations describe one JSON object.

A field's default says how it is read and written:

=============  ==============  ================  ===========
default        absent or null  malformed         written
=============  ==============  ================  ===========
none           `ModelError`    `ModelError`      always
``None``       ``None``        kept in `extra`   when set
anything else  the default     `ModelError`      always
=============  ==============  ================  ===========

Where null is a value (user data, a lifetime without limit), an optional field reads as ``None`` and the
null is kept in `extra`, so that it is written back.
"""

import copy
import json
from collections import deque
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from attrs import define, field, fields

JSONObject: TypeAlias = dict[str, Any]

#: Field metadata: null is a value of this field, and differs from its absence.
NULLABLE = {"nullable": True}


class ModelError(ValueError):
    """A value does not fit its model. The message names the place and never repeats the value."""

    def __init__(self, problem: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(problem)
        self.problem = problem
        #: The model's name, then the keys and indexes that lead to the fault.
        self.path = path

    def within(self, step: str | int) -> Self:
        """Put `step` at the front of the path."""
        self.path = (step, *self.path)
        return self

    def __str__(self) -> str:
        place = "".join(map(_show_step, self.path)).removeprefix(".")
        return f"{place}: {self.problem}" if place else self.problem


def _show_step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    # The keys of a map are the peer's text, and this message ends up in logs and terminals.
    short = step[:60]
    return f".{short}" if short.isascii() and short.isidentifier() else f"[{json.dumps(short)}]"


_readers: dict[type, Callable[[Any], Any]] = {}
_writers: dict[type, Callable[[Any], Any]] = {}


@define(repr=False)
class Model:
    """A typed view of one JSON object of the protocol."""

    #: Members that no field holds, under their wire names: unknown ones and malformed optional ones.
    extra: JSONObject = field(factory=dict, kw_only=True)

    @classmethod
    def from_wire(cls, value: object) -> Self:
        """Read a parsed JSON value, or raise `ModelError`. Schemas and user data are not copied."""
        read = _readers.get(cls)
        if read is None:
            from .reading import reader

            read = _readers[cls] = reader(cls)
        try:
            model: Self = read(value)
        except ModelError as error:
            error.within(cls.__name__)
            raise
        return model

    def to_wire(self) -> JSONObject:
        """Give the JSON object, or raise `ModelError` if a field holds something of the wrong type."""
        cls = type(self)
        write = _writers.get(cls)
        if write is None:
            from .writing import writer

            write = _writers[cls] = writer(cls)
        try:
            wire: JSONObject = write(self)
        except ModelError as error:
            error.within(cls.__name__)
            raise
        return wire

    def _after_read(self) -> None:
        """Apply the rules that involve more than one field."""

    def _after_write(self, wire: JSONObject) -> None:
        """Apply the rules that involve more than one member."""

    def __repr__(self) -> str:
        shown = []
        for each in sorted(fields(type(self)), key=lambda each: (each.name == "extra", each.kw_only)):
            value = getattr(self, each.name)
            if (value is None and each.default is None) or (each.name == "extra" and not value):
                continue
            long = isinstance(value, bytes) and len(value) > 16
            shown.append(f"{each.name}=<{len(value)} bytes>" if long else f"{each.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


class Listed(Model):
    """An item of a list, whose copies cost next to nothing until they are used.

    A copy starts with empty slots, and fills each from its original when that field is first read. So a host
    can edit a schema to suit its model, and nobody else's copy changes.
    """

    __slots__ = ("_original",)

    @classmethod
    def _copies(cls, originals: Sequence[Self]) -> list[Self]:
        """The originals must never be changed. Both loops run in C, which is several times faster."""
        copies: list[Any] = list(map(object.__new__, repeat(cls, len(originals))))
        deque(map(vars(Listed)["_original"].__set__, copies, originals), maxlen=0)
        return copies

    if not TYPE_CHECKING:  # A type checker would take any name for a field.

        def __getattr__(self, name: str) -> Any:
            if name == "_original" or (original := getattr(self, "_original", None)) is None:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            value = getattr(original, name)
            if type(value) is dict:
                value = json.loads(json.dumps(value))  # Several times quicker than `deepcopy`.
            elif isinstance(value, Model | list):
                value = copy.deepcopy(value)
            setattr(self, name, value)
            return value


@define(repr=False)
class UnknownContent(Model):
    """A content block of a type that we do not know, or a malformed one, exactly as it came."""

    block: Any

    @property
    def type(self) -> str | None:
        """The type that the block claims, if it claims one."""
        claimed = self.block.get("type") if isinstance(self.block, dict) else None
        return claimed if isinstance(claimed, str) else None
