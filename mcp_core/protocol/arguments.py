"""Arguments as hosts really send them, mended to fit the schema that they were meant for.

Hosts send `"5"` for a number, an object as its JSON text, null for an argument that was left out, and keys of
their own. The model cannot correct what its host does, so a refusal would be for ever.

Only arguments that failed their check come here, and the outcome is checked again. So this need not know
every keyword: it follows those that give a value its type and its members.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from ..errors import Misuse
from ..limits import DEFAULT_LIMITS, Limits
from ..wire.codec import DecodeError, Object, decode, member
from .schemas import Schema

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_NOTHING: Any = object()
_STEPS = 20_000
"""The most values that one mending looks at. A long array or object that fits counts as one."""
_LONG = 32


class _TooMuch(Exception):
    """A mending has used up its steps."""


class Mender:
    """Mends values for one schema. What fits already is kept, and a value is never changed in place.

    With `convert`, a string that does not fit gives way to the JSON in it, and a null that does not fit is
    left out where its member is optional. With `ignore_unknown`, members that the schema forbids are dropped.
    """

    def __init__(
        self,
        schema: Object,
        *,
        convert: bool = True,
        ignore_unknown: bool = False,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.convert = convert
        self.ignore_unknown = ignore_unknown
        self._root = schema
        self._limits = limits
        self._steps = 0
        self._compiled: dict[int, Schema | None] = {}

    def mend(self, value: Any) -> Any:
        try:
            # A copy counts the steps, since hubs on several threads may share an entry.
            return copy.copy(self)._mend(self._root, value, self._limits.nesting)
        except (_TooMuch, RecursionError):
            return value

    def _mend(self, node: Any, value: Any, room: int) -> Any:
        """`room` is how much deeper the value may go, which text inside text must not get round."""
        self._steps += 1
        if self._steps > _STEPS:
            raise _TooMuch
        if type(node) is not dict:
            return value
        if type(value) is str and self.convert:
            inner = _json_in(value, room)
            if inner is _NOTHING or not self._may_be(node, inner) or self._fits(node, value):
                return value
            value = inner
        if type(value) not in (dict, list) or (len(value) > _LONG and self._fits(node, value)):
            return value
        for part in self._parts(node):
            if branches := part.get("anyOf") or part.get("oneOf"):
                value = self._mend_union(branches, value, room)
            if type(value) is dict:
                value = self._mend_members(part, value, room - 1)
            else:
                leading, rest = _item_schemas(part)
                value = [
                    self._mend(leading[index] if index < len(leading) else rest, item, room - 1)
                    for index, item in enumerate(value)
                ]
        return value

    def _mend_union(self, branches: list[Any], value: Any, room: int) -> Any:
        """One branch is chosen at a glance, since trying each would double the work at every level."""
        possible = [branch for branch in branches if self._may_be(branch, value)]
        if len(possible) > 1 and len(value) > _STEPS:
            return value
        if not possible or (len(possible) > 1 and any(self._fits(branch, value) for branch in possible)):
            return value
        return self._mend(min(possible, key=lambda branch: self._misfits(branch, value)), value, room)

    def _mend_members(self, node: Object, members: Object, room: int) -> Object:
        known, required = node.get("properties", {}), node.get("required", ())
        rest = True if "patternProperties" in node else node.get("additionalProperties")
        mended = {}
        for name, given in members.items():
            schema = known.get(name, rest)
            if schema is False and self.ignore_unknown:
                continue
            optional = self.convert and name in known and name not in required
            blank = optional and given in (None, "null") and not self._may_be(schema, None)
            if blank and not self._fits(schema, given):
                continue
            mended[name] = self._mend(schema, given, room)
        return mended

    def _misfits(self, node: Any, value: Any) -> int:
        """How many of an object's members are missing, unknown or of another type or tag."""
        count = 0
        for part in self._parts(node) if type(value) is dict else ():
            known = part.get("properties", {})
            count += sum(name not in value for name in part.get("required", ()))
            for name, given in value.items():
                if name not in known:
                    count += "additionalProperties" not in part or part["additionalProperties"] is False
                elif given is not None and not self._may_be(known[name], given):
                    count += type(given) is not str or not self._may_be(known[name], _json_in(given, 1000))
        return count

    def _may_be(self, node: Any, value: Any) -> bool:
        """Whether the schema allows the value's type and tag. What is inside the value is not looked at."""
        kind = "null" if value is None else _TYPES.get(type(value))
        whole = kind == "integer" or (kind == "number" and value.is_integer())
        kinds = {"integer", "number"} if whole else {kind}
        for part in self._parts(node):
            named, branches = part.get("type"), part.get("anyOf") or part.get("oneOf")
            if named is not None and kinds.isdisjoint([named] if type(named) is str else named):
                return False
            if value not in part.get("enum", [value]) or value != part.get("const", value):
                return False
            if branches and not any(self._may_be(branch, value) for branch in branches):
                return False
        return node is not False

    def _fits(self, node: Any, value: Any) -> bool:
        if type(node) is not dict or not self._may_be(node, value):
            return node is True
        if id(node) not in self._compiled:
            shared = {
                key: self._root[key] for key in ("$schema", "$defs", "definitions") if key in self._root
            }
            self._compiled[id(node)] = None
            with contextlib.suppress(Misuse):  # It refers to another part of the whole; the glance must do.
                self._compiled[id(node)] = Schema(shared | node, self._limits)
        schema = self._compiled[id(node)]
        return schema is None or schema.fits(value)

    def _parts(self, node: Any) -> Iterator[Object]:
        """A schema, and those that it takes in by `$ref` and `allOf`."""
        if type(node) is not dict:
            return
        yield node
        if (reference := node.get("$ref", "")).startswith("#"):
            path = [step.replace("~1", "/").replace("~0", "~") for step in reference.split("/")[1:]]
            yield from self._parts(member(self._root, *path) if path or reference == "#" else None)
        for each in node.get("allOf", ()):
            yield from self._parts(each)


def _json_in(text: str, room: int) -> Any:
    """What the text says as JSON, unless that is text again: a string keeps its quotes."""
    if text in ("True", "False"):  # Hosts written in Python, which the official SDK understands.
        return text == "True"
    try:
        value = decode(text.encode("utf-8", "surrogatepass"), max(room, 0))
    except DecodeError:
        return _NOTHING
    return _NOTHING if type(value) is str else value


def _item_schemas(node: Object) -> tuple[list[Any], Any]:
    """The schemas of an array's first items, and that of the rest. Older drafts have a list for `items`."""
    items = node.get("items")
    return (
        (items, node.get("additionalItems")) if type(items) is list else (node.get("prefixItems", []), items)
    )
