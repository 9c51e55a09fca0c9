"""JSON Schema validation that never fetches a reference and never quotes a whole value.

The default dialect is 2020-12 (SEP-1613), and a `$ref` must not reach the network (SEP-2106).
`format` is an annotation, as that dialect has it, in the older dialects too.
"""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import Misuse
from ..limits import DEFAULT_LIMITS, Limits
from ..text import excerpt
from ..wire.codec import encode, levels, member

_SURROGATE = re.compile("[\ud800-\udfff]")
_REFERENCES = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})
_UNIONS = ("anyOf", "oneOf")
_NULL = {"type": "null"}
_WITHOUT_IF = re.compile("draft-0[46]")
_PROBLEMS_SHOWN = 5
_LISTING_WORK = 100_000
"""The members of a schema times the bytes of a value. With no references, that bounds the errors."""
_ITEM_BYTES, _COPIED_BYTES = 32, 64 << 20
"""An error copies its value, again for each branch of a union: the cost of an item, and the most in all."""


class Schema:
    """A compiled schema: 2020-12 unless `$schema` names another draft. Raises `Misuse` if it is unusable.

    A verdict is cheap, but the validator makes every error before it gives the first. A long array has
    millions, and under a recursive union their number doubles with each level of the value. So problems
    are listed only where there cannot be many, and otherwise at most the first is sought.
    """

    __slots__ = ("_branches", "_listable_bytes", "_schema", "_terse", "_validator")

    def __init__(self, schema: Any, limits: Limits = DEFAULT_LIMITS) -> None:
        nodes = [node for level in levels(schema) for node in level]
        if len(nodes) > limits.schema_nodes:
            raise Misuse(f"the schema is larger than the limit schema_nodes, which is {limits.schema_nodes}")
        self._schema = schema
        self._validator = _compile(schema)
        self._terse: Any = None
        objects = [node for node in nodes if type(node) is dict]
        unions = [node.get(key) for node in objects for key in _UNIONS]
        self._branches = sum(len(union) for union in unions if type(union) is list)
        refers = not all(map(_REFERENCES.isdisjoint, objects))
        self._listable_bytes = 0 if refers else _LISTING_WORK // (1 + sum(map(len, nodes)))

    def fits(self, value: Any) -> bool:
        """The verdict alone, which costs less than a problem."""
        try:
            return bool(self._validator.is_valid(value))
        except ValueError:
            return self.problem(value) is None

    def problem(self, value: Any) -> str | None:
        """What is wrong with the value, or None."""
        try:
            return None if self._validator.is_valid(value) else self._explain(value)
        except ValueError:
            pass  # A lone surrogate, most likely; the second look below does without it.
        try:
            value = _whole(value)
            return None if self._validator.is_valid(value) else self._explain(value)
        except (ValueError, RecursionError) as error:
            return excerpt(str(error))

    def _explain(self, value: Any) -> str:
        data = encode(value)
        problems: Iterable[str] = ()
        if len(data) <= self._listable_bytes:
            problems = itertools.islice(_problems(self._validator.iter_errors(value)), _PROBLEMS_SHOWN)
        elif (len(data) + _ITEM_BYTES * data.count(b",")) * (1 + self._branches) <= _COPIED_BYTES:
            problems = self._first_problem(value)
        return "; ".join(problems) or "it does not fit the schema"

    def _first_problem(self, value: Any) -> list[str]:
        import jsonschema_rs

        if self._terse is None:
            self._terse = _compile_terse(self._schema)
        try:
            self._terse.validate(value)
        except jsonschema_rs.ValidationError as error:
            return [_describe(error)]
        return []


def terse(schema: Any, *, optionals: bool = False) -> Any:
    """The schema with each branch of a union under two `not`s, which ask for its verdict and no errors.

    With `optionals`, a union of null and one other branch becomes a condition, which gives that one's error.
    """
    if type(schema) is list:
        return [terse(child, optionals=optionals) for child in schema]
    if type(schema) is not dict:
        return schema
    copy = {key: terse(child, optionals=optionals) for key, child in schema.items()}
    for key in _UNIONS:
        if type(branches := copy.get(key)) is not list:
            continue
        others = [branch for branch in branches if branch != _NULL]
        is_optional = key == "anyOf" and len(others) == 1 < len(branches)
        if optionals and is_optional and copy.keys().isdisjoint(("if", "then", "else")):
            del copy[key]
            copy |= {"if": _NULL, "else": others[0]}
        else:
            copy[key] = [{"not": {"not": branch}} for branch in branches]
    return copy


def _compile_terse(schema: Any) -> Any:
    has_if = not _WITHOUT_IF.search(str(member(schema, "$schema")))
    for optionals in (has_if, False):
        with contextlib.suppress(Misuse):  # A reference points into a branch, which has moved.
            return _compile(terse(schema, optionals=optionals))
    return _compile(True)


def _compile(schema: Any) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(_whole(schema), offline=True, validate_formats=False)
    except (ValueError, TypeError, jsonschema_rs.ReferencingError) as error:
        reason = excerpt(str(error).partition("\n")[0])
        if reason.startswith("Unknown meta-schema"):
            reason = "its dialect is not supported; $schema may name draft 4, 6, 7, 2019-09 or 2020-12"
        raise Misuse(f"the schema is not usable: {reason}") from None


def _problems(errors: Iterable[Any]) -> Iterator[str]:
    """A union's own error says only that no branch fits, so it gives way to those of its branches."""
    for error in errors:
        branches = error.kind.context if error.kind.name in _UNIONS else None
        if not branches or not all(branches):  # An empty one fits: `oneOf` found several that do.
            yield _describe(error)
            continue
        depth = len(error.instance_path)
        branches = [each for each in branches if not _wants_null(each[0], depth)] or branches
        meant = [each for each in branches if not any(_rules_out(one, depth) for one in each)] or branches
        if len(meant) == 1:
            yield from _problems(meant[0])
        else:
            reasons = dict.fromkeys(_describe(each[0]) for each in meant[:_PROBLEMS_SHOWN])
            yield f"no alternative fits ({' | '.join(reasons)})"


def _wants_null(error: Any, depth: int) -> bool:
    return error.kind.name == "type" and error.kind.types == ["null"] and len(error.instance_path) == depth


def _rules_out(error: Any, depth: int) -> bool:
    """The value is of another type than the branch, or has another tag."""
    return (error.kind.name, len(error.instance_path) - depth) in (("type", 0), ("const", 1))


def _describe(error: Any) -> str:
    path, message = error.instance_path, error.message
    # The message starts with the value and ends with the rule, so a long one loses its middle.
    if len(message) > 240:
        message = f"{message[:60]} … {message[-170:]}"
    place = excerpt(".".join(map(str, path)), 100)
    return f"{place}: {excerpt(message, 300)}" if place else excerpt(message, 300)


def _whole(value: Any) -> Any:
    """The value with lone surrogates replaced, since the validator raises on them."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_whole(key): _whole(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_whole(child) for child in value]
    return value
