"""The named members of a dataclass, an attrs class, a TypedDict or a NamedTuple, in one form."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from .docstrings import parse_docstring
from .scopes import Scope, annotations_of

ABSENT: Any = inspect.Parameter.empty


class Field(NamedTuple):
    """One named member of a class, with its annotation and its default."""

    name: str
    annotation: Any
    scope: Scope
    required: bool
    default: Any = ABSENT  # shown in the schema
    description: str | None = None


def is_typed_dict(cls: type) -> bool:
    # typing.is_typeddict does not know typing_extensions' class.
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_record(cls: type) -> bool:
    declared = dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")
    return declared or is_typed_dict(cls) or is_named_tuple(cls)


def bind_variables(generic: Any, arguments: tuple[Any, ...], scope: Scope) -> dict[Any, tuple[Any, Scope]]:
    variables = getattr(generic, "__type_params__", None) or getattr(generic, "__parameters__", ())
    return {variable: (argument, scope) for variable, argument in zip(variables, arguments, strict=False)}


def fields_of(cls: Any, arguments: tuple[Any, ...], outer: Scope, *, output: bool) -> Iterator[Field]:
    """What the constructor takes or, for `output`, what an instance holds."""
    scope = outer.inside(cls)._replace(variables=bind_variables(cls, arguments, outer))
    declared = _declarations(cls, scope)
    described = parse_docstring(cls.__doc__).parameters

    def field(name: str, key: str, required: bool, default: Any, fallback: Any = Any) -> Field:
        annotation, where = declared.get(name, (fallback, scope))
        return Field(key, annotation, where, required, default, described.get(name))

    if is_typed_dict(cls):
        for name, (annotation, where) in declared.items():
            try:
                required = _stated_requirement(where.resolve(annotation))
            except TypeError as error:
                raise TypeError(f"field {name!r}: {error}") from error
            yield field(name, name, name in cls.__required_keys__ if required is None else required, ABSENT)
    elif is_named_tuple(cls):
        for name in cls._fields:
            yield field(name, name, name not in cls._field_defaults, cls._field_defaults.get(name, ABSENT))
    elif hasattr(cls, "__attrs_attrs__"):
        import attrs

        for item in cls.__attrs_attrs__:
            if output or item.init:
                required = item.default is attrs.NOTHING
                default = ABSENT if required else item.default
                if type(default) is attrs.Factory:
                    default = constant_of(item.default.factory)
                yield field(item.name, item.alias, required, default, item.type or Any)
    else:
        stored = {item.name for item in dataclasses.fields(cls)}
        for name, item in cls.__dataclass_fields__.items():
            taken = item.init and (name in stored or "InitVar" in repr(item.type))
            if name in stored if output else taken:
                if item.default_factory is not dataclasses.MISSING:
                    yield field(name, name, False, constant_of(item.default_factory))
                else:
                    required = item.default is dataclasses.MISSING
                    yield field(name, name, required, ABSENT if required else item.default)


def constant_of(factory: Callable[..., Any]) -> Any:
    """A factory's value where it is always the same. Others (a clock, a new id) must not be run or shown."""
    return factory() if factory in (list, dict, set, frozenset, tuple) else ABSENT


def _declarations(cls: type, scope: Scope) -> Mapping[str, tuple[Any, Scope]]:
    """Each annotation of a class and its bases, with the scope that it was written in."""
    found: dict[str, tuple[Any, Scope]] = {}
    bases = vars(cls).get("__orig_bases__", cls.__bases__)
    for base in reversed(bases):
        origin = get_origin(base) or base
        if isinstance(origin, type) and origin not in (object, typing.Generic):
            variables = bind_variables(origin, get_args(base), scope)
            found |= _declarations(origin, scope.inside(origin)._replace(variables=variables))
    for name, annotation in annotations_of(cls).items():
        # A TypedDict repeats the annotations of its bases as its own.
        if not (is_typed_dict(cls) and name in found and found[name][0] is annotation):
            found[name] = (annotation, scope)
    return found


def _stated_requirement(annotation: Any) -> bool | None:
    """`__required_keys__` cannot see into postponed annotations, so look for the marker ourselves."""
    origin = get_origin(annotation)
    if origin in (typing.Required, typing.NotRequired):
        return origin is typing.Required
    if origin is Annotated or is_qualifier(origin):
        return _stated_requirement(get_args(annotation)[0])
    return None


def is_qualifier(origin: Any) -> bool:
    return getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly", "Final")


def variable_meaning(variable: TypeVar, scope: Scope) -> tuple[Any, Scope]:
    if variable in scope.variables:
        return scope.variables[variable]
    if variable.__constraints__:
        return typing.Union[variable.__constraints__], scope  # noqa: UP007
    return variable.__bound__ or Any, scope
