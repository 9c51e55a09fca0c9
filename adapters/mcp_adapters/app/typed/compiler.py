"""Annotations to shapes. One compiler serves one schema, and gathers its `$defs`."""

import collections
import contextlib
import dataclasses
import functools
import json
import types
import typing
from collections import abc
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Annotated, Any, ForwardRef, Literal, NewType, TypeVar, get_args, get_origin

from .constraints import constrain, flattened, is_field_info
from .containers import array_shape, choice_shape, mapping_shape, object_loader, tuple_shape, union_shape
from .fields import (
    ABSENT,
    Field,
    bind_variables,
    constant_of,
    fields_of,
    is_qualifier,
    is_record,
    is_typed_dict,
    variable_meaning,
)
from .models import is_pydantic_rule, knows_pydantic, model_shape, pydantic_loader, unused_name
from .plain import to_json
from .scalars import scalar_shape
from .scopes import Scope
from .shape import JUDGED, Invalid, Loader, Schema, Shape, reason_of, types_of

# The class that stands for each kind of collection.
_ARRAYS: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys([list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([set, abc.Set, abc.MutableSet], set),
    frozenset: frozenset,
    collections.deque: collections.deque,
}
_MAPPINGS: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys([dict, abc.Mapping, abc.MutableMapping], dict),
    collections.OrderedDict: collections.OrderedDict,
}
UNIONS = (typing.Union, types.UnionType)


def is_alias(thing: Any) -> bool:
    return type(thing).__name__ == "TypeAliasType"


def bare(annotation: Any, scope: Scope) -> Any:
    """The type under any quotes, `Annotated`, `NewType` and aliases."""
    annotation = scope.resolve(annotation)
    if get_origin(annotation) is Annotated:
        return bare(get_args(annotation)[0], scope)
    if isinstance(annotation, NewType):
        return bare(annotation.__supertype__, scope)
    if is_alias(annotation):
        return bare(annotation.__value__, scope.inside(annotation))
    return annotation


@dataclasses.dataclass
class _Named:
    """A type with a name, through which it may refer to itself."""

    identity: Any
    key: str | None = None  # Its key in `$defs`, once it has referred to itself.
    shape: Shape | None = None

    def load(self, value: Any) -> Any:
        return self.shape.load(value) if self.shape and self.shape.load else value


class Compiler:
    """Turns annotations into the shapes of one schema, and collects the `$defs` of recursive types."""

    def __init__(self, *, output: bool) -> None:
        self.definitions: dict[str, Schema] = {}
        self.has_pydantic = False
        self.has_serializer = False
        self._output = output
        self._named: list[_Named] = []

    def document(self, schema: Schema) -> Schema:
        """`schema` as a whole document, still marked, which shares nothing with any other."""
        whole = schema | {"$defs": self.definitions} if self.definitions else schema
        copy: Schema = json.loads(json.dumps(whole))
        return copy

    def opened(self, schema: Schema) -> Schema:
        """`schema` with a reference at its root replaced by the target."""
        rest = dict(schema)
        return self.definitions.get(rest.pop("$ref", "").removeprefix("#/$defs/"), {}) | rest

    def shape(self, annotation: Any, scope: Scope) -> Shape:
        if isinstance(annotation, str | ForwardRef):
            target = scope.resolve(annotation)
            if isinstance(target, type):
                return self.shape(target, scope)
            name = annotation if isinstance(annotation, str) else annotation.__forward_arg__
            return self._maybe_recursive(name, (name, target), lambda: self.shape(target, scope), scope)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if annotation is Any or annotation is object or annotation is ABSENT or annotation is typing.Final:
            return Shape({})
        if annotation is None or annotation is typing.LiteralString:
            return self.shape(types.NoneType if annotation is None else str, scope)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:], scope)
        if origin is Literal:
            return choice_shape(arguments)
        if origin in UNIONS:
            return union_shape([self.shape(member, scope) for member in arguments], self.definitions)
        if is_qualifier(origin):
            return self.shape(arguments[0], scope)
        if isinstance(annotation, dataclasses.InitVar):
            return self.shape(annotation.type, scope)
        if isinstance(annotation, NewType):
            return self.shape(annotation.__supertype__, scope)
        if isinstance(annotation, TypeVar):
            return self.shape(*variable_meaning(annotation, scope))
        if is_alias(origin):
            inner = scope.inside(origin)._replace(variables=bind_variables(origin, arguments, scope))
            build = functools.partial(self.shape, origin.__value__, inner)
            return self._maybe_recursive(origin.__name__, annotation, build, scope)
        if isinstance(origin, type) and (shape := self._class(annotation, origin, arguments, scope)):
            return shape
        name = annotation.__qualname__ if isinstance(annotation, type) else repr(annotation)
        raise TypeError(f"the type {name} has no JSON form; use JSON's own types, or a dataclass of them")

    def _class(self, annotation: Any, cls: Any, arguments: tuple[Any, ...], scope: Scope) -> Shape | None:
        if hasattr(cls, "to_wire") and (self._output or hasattr(cls, "from_wire")):
            return Shape({"type": "object"}, getattr(cls, "from_wire", None), content=True)
        if issubclass(cls, Enum):
            return choice_shape(list(cls))
        if knows_pydantic(cls):
            self.has_pydantic = True
            return model_shape(annotation, self.definitions, output=self._output)
        if is_record(cls):
            build = functools.partial(self._record, cls, arguments, scope)
            return self._maybe_recursive(cls.__name__, annotation, build, scope)
        if cls in _ARRAYS:
            return array_shape(self.shape(arguments[0] if arguments else Any, scope), _ARRAYS[cls])
        if cls in _MAPPINGS:
            key, item = (self.shape(each, scope) for each in arguments or (Any, Any))
            return mapping_shape(key, item, _MAPPINGS[cls])
        if cls is tuple:
            if not hasattr(annotation, "__args__") or arguments[1:] == (...,):
                return array_shape(self.shape(arguments[0] if arguments else Any, scope), tuple)
            return tuple_shape([self.shape(each, scope) for each in arguments])
        return scalar_shape(cls)

    def _annotated(self, inner: Any, metadata: tuple[Any, ...], scope: Scope) -> Shape:
        items = list(flattened(metadata))
        whole = Annotated[(scope.resolve(inner), *metadata)]  # type: ignore[valid-type]
        if not any(map(knows_pydantic, items)):
            shape = constrain(self.shape(inner, scope), metadata, output=self._output)
            if not any(map(is_pydantic_rule, items)) or not (load := pydantic_loader(whole)):
                return shape
            self.has_pydantic = True
            if any(getattr(item, "pattern", None) for item in items):
                return Shape(shape.schema | {JUDGED: [*shape.schema.get(JUDGED, ()), "pattern"]}, load)
            return Shape(shape.schema, load)
        # A validator that only pydantic can run must not be lost, so pydantic gets the whole annotation.
        self.has_pydantic = True
        self.has_serializer |= any(type(item).__name__.endswith("Serializer") for item in items)
        shape = model_shape(whole, self.definitions, output=self._output)
        ours = [item for item in metadata if type(item).__module__ in ("builtins", constrain.__module__)]
        return constrain(shape, ours, output=self._output)

    def _maybe_recursive(self, name: str, identity: Any, build: Callable[[], Shape], scope: Scope) -> Shape:
        """Build in place, unless the type turns out to hold itself: many hosts cannot follow `$ref`."""
        identity = _substituted(identity, scope)
        named = next((each for each in self._named if each.identity == identity), None)
        if named is None:
            named = _Named(identity)
            self._named.append(named)
            named.shape = build()
            if named.key is None:
                self._named = [each for each in self._named if each is not named]
                return named.shape
            self.definitions[named.key] = named.shape.schema
        elif named.key is None:
            named.key = unused_name(name, self.definitions)
            self.definitions[named.key] = {}
        return Shape({"$ref": f"#/$defs/{named.key}"}, named.load)

    def _record(self, cls: type, arguments: tuple[Any, ...], scope: Scope) -> Shape:
        members = self.members(fields_of(cls, arguments, scope, output=self._output), "field")
        if is_typed_dict(cls):
            return members

        def load(values: dict[str, Any]) -> Any:
            values = members.load(values) if members.load else values
            try:
                return cls(**values)
            except (ValueError, TypeError, AssertionError) as error:
                raise Invalid(reason_of(error)) from error

        return Shape(members.schema, load)

    def members(self, fields: Iterable[Field], noun: str) -> Shape:
        """An object with these fields, which loads as a dict."""
        properties: dict[str, Schema] = {}
        required: list[str] = []
        loaders: dict[str, Loader] = {}
        defaults: dict[str, Callable[[], Any]] = {}
        for declared in fields:
            try:
                field, supply = _apply_field_info(declared)
                shape = self.shape(field.annotation, field.scope)
            except TypeError as error:
                raise TypeError(f"{noun} {declared.name!r}: {error}") from error
            properties[field.name] = _described(shape.schema, field)
            if field.required:
                required.append(field.name)
            if shape.load:
                loaders[field.name] = shape.load
            if supply:
                defaults[field.name] = supply
        schema: Schema = {"type": "object", "properties": properties}
        if required:
            schema["required"] = required
        if not self._output:  # a result may be an instance of a subclass, with more fields
            schema["additionalProperties"] = False
        return Shape(schema, object_loader(loaders, defaults))


def _substituted(annotation: Any, scope: Scope) -> Any:
    """Something to compare, in which `Tree[T]` inside `Tree[int]` equals `Tree[int]`."""
    if isinstance(annotation, tuple):
        return [_substituted(each, scope) for each in annotation]
    if isinstance(annotation, TypeVar) and annotation in scope.variables:
        return _substituted(*scope.variables[annotation])
    if arguments := get_args(annotation):
        return _substituted((get_origin(annotation), *arguments), scope)
    return annotation


def _apply_field_info(field: Field) -> tuple[Field, Callable[[], Any] | None]:
    """Read pydantic's `Field()`, in either place. Python knows nothing of its default, so we supply that."""
    annotation = field.scope.resolve(field.annotation)
    field = field._replace(annotation=annotation)
    if is_field_info(field.default):
        annotation = Annotated[Any if annotation is ABSENT else annotation, field.default]
        field = field._replace(annotation=annotation, required=True, default=ABSENT)
    if field.required and get_origin(annotation) is Annotated:
        for info in reversed(get_args(annotation)[1:]):
            if is_field_info(info) and not info.is_required():
                default = constant_of(info.default_factory) if info.default_factory else info.default
                supply = functools.partial(info.get_default, call_default_factory=True)
                return field._replace(required=False, default=default), supply
    return field, None


def _described(schema: Schema, field: Field) -> Schema:
    schema = dict(schema)
    if field.description:
        schema.setdefault("description", field.description)
    if field.default is not ABSENT and (field.default is not None or "null" in types_of(schema)):
        # A sentinel or an infinity is a fine default that JSON cannot show.
        with contextlib.suppress(TypeError, ValueError):
            schema.setdefault("default", json.loads(json.dumps(to_json(field.default), allow_nan=False)))
    return schema
