"""Callables of every kind, with postponed annotations."""

from __future__ import annotations

import functools
import math
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypedDict, Unpack

import pydantic
import pytest

from mcp_adapters.app.typed import Signature, to_json

if TYPE_CHECKING:
    from fractions import Fraction


class Context:
    pass


class Block:
    def to_wire(self):
        return {"type": "text"}


@dataclass
class Entry:
    date: date | None = None


class Options(TypedDict):
    day: date
    limit: NotRequired[int]


def read(function):
    return Signature(function, (Context,))


def names(function):
    return [parameter.name for parameter in read(function).parameters]


def test_a_function_becomes_a_closed_object():
    def search(text: str, ctx: Context, *, limit: int = 10, top: float = math.inf, tag: str | None = None):
        """Find things.

        Args:
            text: What to find.
        """

    signature = read(search)
    assert (signature.description, signature.context_parameter) == ("Find things.", "ctx")
    assert signature.parameters[:2] == (("text", "What to find.", True), ("limit", None, False))
    assert signature.input_schema == {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "What to find."},
            "limit": {"type": "integer", "default": 10},
            "top": {"type": "number"},
            "tag": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        },
        "required": ["text"],
        "additionalProperties": False,
    }


def test_every_kind_of_callable_is_read():
    async def plain(day: date):
        """Said."""

    async def keyed(key: Fraction, day: date):
        """Said."""

    @functools.wraps(plain)
    def wrapped(*args, **kwargs): ...

    class Service:
        """Said."""

        async def __call__(self, day: date): ...

        async def method(self, day: date):
            """Said."""

    partials = [functools.partial(keyed, 1), functools.partial(keyed, key="secret")]
    for function in (plain, wrapped, Service(), Service().method, *partials):
        signature = read(function)
        assert (signature.is_async, signature.description) == (function is not wrapped, "Said.")
        assert signature.input_schema == read(plain).input_schema
    assert not read(lambda a: a).is_async
    assert read(lambda a: a).input_schema["properties"] == {"a": {}}


def test_the_context_is_found_by_type_or_by_a_bare_name():
    def optional(c: Context | None = None): ...
    def unrelated(ctx: str): ...

    assert (read(optional).context_parameter, names(optional)) == ("c", [])
    assert read(lambda ctx: None).context_parameter == "ctx"
    assert (read(unrelated).context_parameter, names(unrelated)) == (None, ["ctx"])


def test_local_classes_are_resolved():
    @dataclass
    class Inner:
        entry: Entry

    @dataclass
    class Outer:
        inner: Inner

    def function(x: Outer): ...

    bound = read(function).bind({"x": {"inner": {"entry": {"date": "2030-01-31"}}}})
    assert bound == {"x": Outer(Inner(Entry(date(2030, 1, 31))))}


def test_a_closure_is_enough_after_its_maker_has_returned():
    def make():
        class Local(TypedDict):
            a: int

        def keeps(x: Local):
            return Local

        def forgets(x: Local): ...

        return keeps, forgets

    keeps, forgets = make()
    assert names(keeps) == ["x"]
    with pytest.raises(TypeError, match=r"forgets\(\): parameter 'x': cannot resolve the annotation 'Local'"):
        read(forgets)


def test_what_cannot_be_called_by_name_is_refused():
    def two(a: Context, b: Context): ...

    async def stream():
        yield

    for function, message in [
        (lambda *rest: None, r"'rest'.*\*args"),
        (lambda a, /: None, "'a'.*positional-only"),
        (two, "'b'.*already"),
        (stream, "generator"),
        ("text", "Expected a function"),
    ]:
        with pytest.raises(TypeError, match=message):
            read(function)


def test_kwargs_open_the_object_but_not_the_reserved_names():
    def function(ctx: Context, key: str, n: int = 0, **days: date): ...

    signature = read(functools.partial(function, key="secret"))
    assert signature.input_schema["additionalProperties"] == {"type": "string", "format": "date"}
    assert signature.bind({"n": 1, "a": "2030-01-31"}) == {"n": 1, "a": date(2030, 1, 31)}
    for name in ("ctx", "key"):
        with pytest.raises(ValueError, match=f"'{name}': this name is reserved"):
            signature.bind({name: "2030-01-31"})
    assert "additionalProperties" not in read(lambda **rest: None).input_schema


def test_unpacked_kwargs_are_parameters():
    def function(**options: Unpack[Options]): ...

    assert read(function).parameters == (("day", None, True), ("limit", None, False))


def test_arguments_are_copied_only_when_one_changes():
    def function(a: str, b: int, c: list[str]): ...

    signature = read(function)
    ready, unready = {"a": "", "b": 1, "c": []}, {"a": "", "b": 1.0, "c": []}
    assert signature.bind(ready) is ready
    assert (type(signature.bind(unready)["b"]), type(unready["b"])) == (int, float)


def test_a_pydantic_field_as_the_default_is_honoured():
    def function(a: int = pydantic.Field(description="A"), b: int = pydantic.Field(3, ge=1)): ...

    signature = read(function)
    assert signature.parameters == (("a", "A", True), ("b", None, False))
    assert signature.input_schema["properties"]["b"] == {"type": "integer", "minimum": 1, "default": 3}
    assert signature.bind({"a": 1}) == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    "docstring",
    [
        "Do it.\n\nArgs:\n    a (dict(str, int)): First: one\n        and more.\n    b: Second.\n\n"
        "Returns:\n    Nothing.\n\nNote:\n    Kept.",
        "Do it.\n\nParameters\n----------\na : int\n    First: one\n    and more.\nb\n    Second.\n\n"
        "Returns\n-------\nint\n    Nothing.\n\nNote\n----\nKept.",
        "Do it.\n\n:param int a: First: one\n    and more.\n:param b: Second.\n:type b: int\n"
        ":returns: Nothing.\n:rtype: int\n\nNote: Kept.",
    ],
    ids=["google", "numpy", "sphinx"],
)
def test_a_docstring_describes_the_parameters_and_keeps_the_rest(docstring):
    def function(a, b): ...

    function.__doc__ = docstring
    signature = read(function)
    assert [each.description for each in signature.parameters] == ["First: one and more.", "Second."]
    assert re.fullmatch(r"Do it\.\n\nNote\W+Kept\.", signature.description)


def returning(annotation):
    def function(): ...

    function.__annotations__ = {"return": annotation}
    return read(function)


@pytest.mark.parametrize(
    "annotation", [str, bytes, None, Any, Annotated[str, "a"], Block, list[Block], list[Block | str] | None]
)
def test_text_and_content_have_no_output_schema(annotation):
    assert returning(annotation).output_schema is None


@pytest.mark.parametrize(
    ("annotation", "value", "structured"),
    [
        (Entry, Entry(), {"date": None}),
        (dict, {"a": 1}, {"a": 1}),
        (dict[str, Block], {"a": Block()}, {"a": {"type": "text"}}),
        (int, 1, {"result": 1}),
        (list[Entry], [Entry()], {"result": [{"date": None}]}),
        (Entry | None, Entry(), {"result": {"date": None}}),
    ],
)
def test_only_objects_go_unwrapped(annotation, value, structured):
    assert returning(annotation).structure(to_json(value)) == structured


def test_a_broken_promise_of_an_object_is_named():
    with pytest.raises(TypeError, match="promises an object but returned NoneType"):
        returning(Entry).structure(None)


def test_a_bad_return_type_matters_only_to_those_who_ask():
    signature = returning(complex)
    with pytest.raises(TypeError, match="the return type: the type complex"):
        _ = signature.output_schema


def from_text(annotation, text):
    def function(x): ...

    function.__annotations__ = {"x": annotation}
    return read(function).bind_text({"x": text})["x"]


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (str, "1", "1"),
        (Any, "1", "1"),
        (str | None, "null", "null"),
        (int, " -07", -7),
        (int, 7, 7),
        (int, ["7"], 7),
        (int | None, "null", None),
        (float, "1e3", 1000.0),
        (bool, "False", False),
        (Literal[1, "all"], "1", 1),
        (Decimal, "1.10", Decimal("1.10")),
        (date, "2030-01-31", date(2030, 1, 31)),
        (list[int], ["1", "2"], [1, 2]),
        (list[int] | None, "[1, 2]", [1, 2]),
        (list[str], "a, b", ["a", "b"]),
        (tuple[str, int], ["1", "2"], ("1", 2)),
        (Entry, '{"date": null}', Entry()),
    ],
)
def test_text_is_parsed_as_the_annotation_says(annotation, text, value):
    assert repr(from_text(annotation, text)) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "text", "message"),
    [
        (int, "1.5", "'x': expected an integer, got '1.5'"),
        (int, "9" * 5000, "expected an integer"),
        (int, "", "expected an integer"),
        (float, "nan", "expected a number"),
        (bool, "maybe", "expected true or false"),
        (str, ["a", "b"], "expected a string"),
        (str, 1, "not of type"),
        (Literal["a", "b"], "c", "expected one of ['a', 'b']"),
        (Annotated[int, {"minimum": 1}], "0", "minimum of 1"),
        (Annotated[str, {"maxLength": 1}], "ab", "longer than 1"),
        (list[int], ["1", "b"], "'x[1]': expected an integer"),
        (list[float], "[NaN]", "expected a list"),
        (list, "[" * 100_000, "expected a list"),
        (Entry, '{"typo": 1}', "typo"),
        (date, "soon", "expected a date"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_that_does_not_fit_is_named(annotation, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        from_text(annotation, text)


def test_text_arguments_must_be_complete_and_known():
    def function(a: str, n: int = 1, note: str = "-"): ...

    signature = read(function)
    assert signature.bind_text({"a": "", "n": "", "note": ""}) == {"a": "", "note": ""}
    with pytest.raises(ValueError, match="Missing required argument 'a'"):
        signature.bind_text({})
    with pytest.raises(ValueError, match="Unknown argument 'b'; expected 'a', 'n', 'note'"):
        signature.bind_text({"a": "", "b": ""})


def test_json_types_need_no_heavy_import():
    program = """
import sys
from mcp_adapters.app.typed import Signature
def f(a: int, b: list[str] | None = None) -> dict: ...
Signature(f, ()).bind({"a": 1, "b": []})
print(*{"cattrs", "pydantic", "jsonschema_rs"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
