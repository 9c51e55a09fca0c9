"""A function as the protocol sees it: schemas for what goes in and comes out, and the conversions."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, get_args, get_origin

from mcp_core.protocol.arguments import Mender

from .compiler import UNIONS, Compiler, bare
from .constraints import check_headers
from .containers import mapping_shape
from .docstrings import parse_docstring
from .fields import ABSENT, Field, fields_of, is_named_tuple
from .models import pydantic_writer
from .promises import keepable
from .scopes import Scope, function_scope, signature_of
from .shape import Invalid, Loader, Schema, Shape, accepted, published, shown
from .text import TextReader

_ROUTINES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType)
_UNSTRUCTURED = (ABSENT, Any, object, None, type(None), str, bytes, bytearray, typing.NoReturn, typing.Never)


class Parameter(NamedTuple):
    """One parameter of a function, as a client sees it."""

    name: str
    description: str | None
    required: bool


class Signature:
    """Reads a callable once, at registration. Raises TypeError if it cannot be called with JSON arguments.

    A parameter annotated with one of the `injected` classes is the caller's to supply. Keywords fixed by
    `functools.partial` are neither shown to clients nor open to them.
    """

    def __init__(self, function: Callable[..., Any], injected: tuple[type, ...] = ()) -> None:
        if not callable(function):
            raise TypeError(f"Expected a function, got {type(function).__qualname__}")
        layers = list(_layers(function))
        self._name: str = getattr(layers[-1], "__qualname__", type(layers[-1]).__qualname__)
        if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError(f"{self._name}() is a generator; a handler returns one result")
        self.is_async = is_coroutine_function(function)
        self.wraps_async = is_async(function)
        docstring = parse_docstring(_docstring(layers))
        self.description: str | None = docstring.description
        self.context_parameter: str | None = None
        self._reserved = {
            key for each in layers if isinstance(each, functools.partial) for key in each.keywords
        }

        scope = function_scope(layers[-1], _owner(layers), {cls.__name__: cls for cls in injected})
        try:
            signature = signature_of(function)
            self._read_parameters(signature, scope, injected, docstring.parameters)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{self._name}(): {error}") from None  # It repeats all that its causes say.

        self._output_schema: Schema | None = None
        self._output_fault: str | None = None
        self._wrapped = False
        self.judge_result: Loader | None = None
        """Has pydantic validate a result whose type is pydantic's, or holds one that is."""
        try:
            self._read_result(signature.return_annotation, scope)
        except TypeError as error:
            self._output_fault = f"{self._name}(): the return type: {error}"

    @property
    def output_schema(self) -> Schema | None:
        """Raises TypeError if the return type has no JSON form, which matters only to those who ask."""
        if self._output_fault:
            raise TypeError(self._output_fault)
        return self._output_schema

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Keyword arguments from JSON that fits `accepted_schema`. The result may be `arguments` itself."""
        if self._load is None:
            return arguments
        try:
            bound: dict[str, Any] = self._load(arguments)
        except Invalid as error:
            # Pydantic has seen the argument as it was sent, which a validator may need. Now it is mended.
            refused = {name: arguments[name] for name in error.path[:1] if name in arguments}
            if (mended := self._mender.mend(refused)) == refused:
                raise error.explain("argument") from error
            return self.bind(
                {name: value for name, value in arguments.items() if name not in refused} | mended
            )
        except RecursionError:
            raise ValueError("The arguments are nested too deeply") from None
        return bound

    def bind_text(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Keyword arguments from unchecked strings, or lists of strings."""
        required = self.input_schema.get("required", ())
        if missing := [name for name in required if name not in arguments]:
            raise ValueError(f"Missing required argument {', '.join(map(repr, missing))}")
        values = {}
        for name, text in arguments.items():
            reader = self._readers.get(name) or self._readers.get(None)
            if reader is None:
                known = ", ".join(repr(parameter.name) for parameter in self.parameters) or "none"
                raise ValueError(f"Unknown argument {shown(name)}; expected {known}")
            # Hosts send an optional field that was left blank as an empty string.
            if text == "" and name not in required and name not in self._takes_blank:
                continue
            try:
                values[name] = reader.read(text)
            except Invalid:
                values[name] = self._read_leniently(name, text)
        return self.bind(values)

    def structure(self, plain: Any) -> dict[str, Any]:
        """The JSON of what the function returned, as structured content. Checking it is the caller's duty."""
        if not self._wrapped and isinstance(plain, dict):
            return plain
        if self._wrapped or self._output_schema is None:
            return {"result": plain}
        raise TypeError(f"{self._name}() promises an object but returned {type(plain).__qualname__}")

    def _read_leniently(self, name: str, text: Any) -> Any:
        """An argument that breaks its published schema, and that pydantic may yet take."""
        whole = self.accepted_schema
        schema = whole["properties"].get(name, whole.get("additionalProperties", {}))
        try:
            return TextReader(schema, whole.get("$defs", {})).read(text)
        except Invalid as error:
            raise Invalid.at(name, error).explain("argument") from error

    @functools.cached_property
    def _mender(self) -> Mender:
        return Mender(self.input_schema)

    @functools.cached_property
    def _readers(self) -> dict[str | None, TextReader]:
        """By parameter, with None for `**kwargs`."""
        schemas = dict(self.input_schema["properties"])
        if (rest := self.input_schema.get("additionalProperties", {})) is not False:
            schemas[None] = rest
        return {name: TextReader(each, self.input_schema.get("$defs", {})) for name, each in schemas.items()}

    @functools.cached_property
    def _takes_blank(self) -> set[str | None]:
        return {name for name, reader in self._readers.items() if reader.takes_any_text}

    def _read_parameters(
        self, signature: inspect.Signature, scope: Scope, injected: tuple[type, ...], said: dict[str, str]
    ) -> None:
        compiler = Compiler(output=False)
        fields: list[Field] = []
        rest = None
        for name, parameter in signature.parameters.items():
            if name in self._reserved:
                continue
            try:
                if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                    raise TypeError("arguments arrive by name, so it cannot be *args or positional-only")
                annotation = scope.resolve(parameter.annotation)
                if parameter.kind is parameter.VAR_KEYWORD:
                    if getattr(get_origin(annotation), "_name", None) == "Unpack":
                        fields += fields_of(bare(get_args(annotation)[0], scope), (), scope, output=False)
                    else:
                        rest = compiler.shape(annotation, scope)
                elif name == "self" and annotation is ABSENT:
                    raise TypeError("register the method of an instance, as in server.add_tool(shop.buy)")
                elif name == "ctx" if annotation is ABSENT else _is_injected(annotation, scope, injected):
                    if self.context_parameter:
                        raise TypeError(f"the context already goes to {self.context_parameter!r}")
                    self.context_parameter = name
                    self._reserved.add(name)
                else:
                    default = parameter.default
                    fields.append(Field(name, annotation, scope, default is ABSENT, default, said.get(name)))
            except TypeError as error:
                raise TypeError(f"parameter {name!r}: {error}") from error

        shape = compiler.members(fields, "parameter")
        if rest is not None:
            shape = _with_rest(shape, rest, frozenset(self._reserved))
        self._load: Loader | None = shape.load
        marked = compiler.document(shape.schema)
        self.input_schema = published(marked)
        self.accepted_schema = accepted(marked)
        """What is left to check of `input_schema`, since `bind` asks pydantic about its own types."""
        self.open_ended = rest is not None
        check_headers(self.input_schema)
        self.parameters: Sequence[Parameter] = tuple(
            Parameter(name, schema.get("description"), name in shape.schema.get("required", ()))
            for name, schema in shape.schema["properties"].items()
        )

    def _read_result(self, annotation: Any, scope: Scope) -> None:
        returned = bare(annotation, scope)
        if returned in _UNSTRUCTURED:
            return
        compiler = Compiler(output=True)
        shape = compiler.shape(annotation, scope)
        if shape.content:
            return
        schema = compiler.opened(shape.schema)
        cls = get_origin(returned) or returned
        self._wrapped = schema.get("type") != "object" or (isinstance(cls, type) and is_named_tuple(cls))
        if self._wrapped:
            schema = {"type": "object", "properties": {"result": shape.schema}, "required": ["result"]}
        self._output_schema = keepable(compiler.document(schema), pydantic=compiler.has_pydantic)
        if compiler.has_pydantic:
            self.judge_result = pydantic_writer(scope.resolve(annotation), serializes=compiler.has_serializer)


def is_async(function: Any) -> bool:
    """Whether it is async, or wraps a function that is."""
    return any(map(inspect.iscoroutinefunction, _layers(function)))


def is_coroutine_function(function: Any) -> bool:
    """Whether a call does no more than make a coroutine. A plain wrapper of an async function may block."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _with_rest(named: Shape, rest: Shape, reserved: frozenset[str]) -> Shape:
    """Open an object to the further members that `**kwargs` takes."""
    load_rest = mapping_shape(Shape({}), rest, dict).load
    known = frozenset(named.schema["properties"])

    def load(values: dict[str, Any]) -> dict[str, Any]:
        if taken := reserved.intersection(values):
            raise Invalid("this name is reserved", min(taken))
        if load_rest:
            values = values | load_rest({name: value for name, value in values.items() if name not in known})
        return named.load(values) if named.load else values

    schema = named.schema | {"additionalProperties": rest.schema}
    if not rest.schema:
        del schema["additionalProperties"]
    return Shape(schema, load if reserved or load_rest else named.load)


def _is_injected(annotation: Any, scope: Scope, injected: tuple[type, ...]) -> bool:
    annotation = bare(annotation, scope)
    cls = get_origin(annotation) or annotation
    if cls in UNIONS:
        members = [member for member in get_args(annotation) if member is not type(None)]
        return all(_is_injected(member, scope, injected) for member in members)
    return isinstance(cls, type) and issubclass(cls, injected)


def _layers(function: Any) -> Iterator[Any]:
    """A callable, then what it stands for, and so on down to the function that has the annotations."""
    while True:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isfunction(call := type(function).__call__):
            function = call
        else:
            return


def _owner(layers: list[Any]) -> type | None:
    """The class of the method or callable object, whose nested classes an annotation may name."""
    for layer in reversed(layers):
        if inspect.ismethod(layer):
            return layer.__self__ if isinstance(layer.__self__, type) else type(layer.__self__)
        if inspect.isfunction(type(layer).__call__):
            return type(layer)
    return None


def _docstring(layers: list[Any]) -> str | None:
    """The outermost that was written for this callable, or else that of a callable object's class."""
    for layer in layers:
        text = (
            inspect.getdoc(layer)
            if isinstance(layer, _ROUTINES)
            else getattr(layer, "__dict__", {}).get("__doc__")
        )
        # getdoc finds `type.__call__`'s words for a `__call__` that has none.
        if text and text != type.__call__.__doc__:
            return text
    return next((each.__doc__ for each in layers if inspect.isfunction(type(each).__call__)), None)
