"""How a model's class maps to a JSON object. Reading and writing both follow this."""

from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import attrs

from .base import Model, ModelError

#: The types whose values cross unchanged, and the Python classes of such a value.
PLAIN: dict[Any, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    dict[str, Any]: (dict,),
}


class Member(NamedTuple):
    """One field of a model, and how it appears in JSON."""

    name: str
    key: str
    #: The field's annotation, without ``None``.
    type: Any
    #: It may be left off the wire.
    optional: bool
    #: It has no default, so it cannot be read as absent.
    needed: bool
    #: Null is one of its values.
    nullable: bool


def members(cls: type[Model]) -> list[Member]:
    """The fields of `cls`, those that it shares with its kind (such as `meta`) last."""
    declared = sorted(attrs.fields(attrs.resolve_types(cls)), key=lambda each: each.kw_only)
    return [
        Member(
            name=each.name,
            key=_wire_name(each.name),
            type=_without_none(each.type),
            optional=each.default is None,
            needed=each.default is attrs.NOTHING,
            nullable=each.type is Any or each.metadata.get("nullable", False),
        )
        for each in declared
        if each.name != "extra"
    ]


def tags(cls: type[Model]) -> dict[str, str]:
    """The members that have one value for the whole class. A model declares them as class variables."""
    return {key: tag for key in ("jsonrpc", "type") if isinstance(tag := getattr(cls, key, None), str)}


def _wire_name(name: str) -> str:
    first, *rest = name.split("_")
    return "_meta" if name == "meta" else first + "".join(map(str.capitalize, rest))


def _without_none(annotation: Any) -> Any:
    if not is_union(annotation):
        return annotation
    return Union[tuple(each for each in get_args(annotation) if each is not NoneType)]  # noqa: UP007


def is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Model)


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (Union, UnionType)


def is_list(annotation: Any) -> bool:
    return get_origin(annotation) is list


def is_map(annotation: Any) -> bool:
    return get_origin(annotation) is dict and annotation not in PLAIN


def is_literal(annotation: Any) -> bool:
    return get_origin(annotation) is Literal


def mismatch(annotation: Any, value: object) -> ModelError:
    """The error for a `value` that is not of this type."""
    if is_literal(annotation) and isinstance(value, str):
        return ModelError(f"expected {_describe(annotation)}")
    return ModelError(
        f"expected {_describe(annotation)}, got {'null' if value is None else type(value).__name__}"
    )


def _describe(annotation: Any) -> str:
    if is_literal(annotation):
        return " or ".join(map(repr, get_args(annotation)))
    if is_union(annotation):
        return " or ".join(map(_describe, get_args(annotation)))
    return str((get_origin(annotation) or annotation).__name__)
