"""Each supported type: its schema, the way in, and the way out."""

import collections
import enum
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID, uuid4

import annotated_types as at
import attrs
import jsonschema_rs
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typing_extensions import TypeAliasType

from mcp_adapters.app.typed import Header, Signature, to_json

T = TypeVar("T")
UserId = NewType("UserId", int)
Days = TypeAliasType("Days", list[date])
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))
Nest = date | list["Nest"]
Rings = list["Rings"]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclass
class Span:
    start: date
    days: int = 1

    def __post_init__(self):
        if self.days < 1:
            raise ValueError("a span lasts at least a day")


@attrs.define
class Account:
    _owner: str
    age: int = attrs.field(default=18, validator=attrs.validators.in_(range(18, 150)))
    tags: list[str] = attrs.Factory(list)


class Query(TypedDict):
    since: date
    limit: NotRequired[int]


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclass
class Tree(Generic[T]):
    value: T
    children: list["Tree[T]"] = field(default_factory=list)


@dataclass
class Diary(Tree[date]):
    pass


class Address(pydantic.BaseModel, strict=True):
    since: date
    zip_code: str = pydantic.Field(alias="zip")

    @pydantic.field_validator("zip_code")
    @classmethod
    def digits(cls, value):
        if not value.isdigit():
            raise ValueError("digits only")
        return value


class Person(pydantic.BaseModel):
    home: Address


class Thread(pydantic.BaseModel):
    replies: list["Thread"] = []


def signature(annotation):
    def function(x): ...

    function.__annotations__ = {"x": annotation, "return": annotation}
    return Signature(function, ())


def schema(annotation):
    return signature(annotation).input_schema["properties"]["x"]


def bind(annotation, value):
    read = signature(annotation)
    jsonschema_rs.validate(read.input_schema, {"x": value})
    return read.bind({"x": value})["x"]


DAY, TEXT = date(2030, 1, 31), "2030-01-31"
HOME = {"since": TEXT, "zip": "1"}
BOTH_WAYS = [
    (str, "a", "a"),
    (bool, True, True),
    (None, None, None),
    (Any, {"a": [1]}, {"a": [1]}),
    (int, 1.0, 1),
    (float, 1, 1.0),
    (UserId, 7.0, 7),
    (Literal["a", 1, True], True, True),
    (Literal[True, 1], 1.0, 1),
    (Literal[Colour.RED], "red", Colour.RED),
    (Colour, "blue", Colour.BLUE),
    (Level, 2.0, Level.HIGH),
    (bytes, "AP8=", b"\0\xff"),
    (date, TEXT, DAY),
    (datetime, "2030-01-31T09:30:00+00:00", datetime(2030, 1, 31, 9, 30, tzinfo=UTC)),
    (time, "09:30:00", time(9, 30)),
    (timedelta, "P1DT2H0M0.5S", timedelta(days=1, hours=2, seconds=0.5)),
    (UUID, "00000000-0000-0000-0000-000000000001", UUID(int=1)),
    (Path, "a.txt", Path("a.txt")),
    (Decimal, "1.10", Decimal("1.10")),
    (date | None, None, None),
    (date | str, TEXT, DAY),
    (date | str, "soon", "soon"),
    (float | int, 1, 1),
    (int | float, 1.5, 1.5),
    (int | str, 2.0, 2),
    (Span | Point, {"x": 1, "y": 2}, Point(1, 2)),
    (list[int] | list[date], [TEXT], [DAY]),
    (list, [1, "a"], [1, "a"]),
    (Sequence[date], [TEXT], [DAY]),
    (set[int], [1, 2], {1, 2}),
    (frozenset[str], ["a"], frozenset("a")),
    (collections.deque[int], [1], collections.deque([1])),
    (tuple, [1, "a"], (1, "a")),
    (tuple[()], [], ()),
    (tuple[date, ...], [TEXT], (DAY,)),
    (tuple[int, date], [1, TEXT], (1, DAY)),
    (Mapping[str, date], {"a": TEXT}, {"a": DAY}),
    (dict[int, str], {"-1": "a"}, {-1: "a"}),
    (dict[Colour, int], {"red": 1}, {Colour.RED: 1}),
    (dict[Level, int], {"1": 1}, {Level.LOW: 1}),
    (Days, [TEXT], [DAY]),
    (Pair[date], [TEXT, TEXT], (DAY, DAY)),
    (Nest, [[TEXT], TEXT], [[DAY], DAY]),
    (Span, {"start": TEXT, "days": 2}, Span(DAY, 2)),
    (Account, {"owner": "a", "age": 20, "tags": []}, Account("a", 20)),
    (Query, {"since": TEXT}, {"since": DAY}),
    (Point, {"x": 1, "y": 0}, Point(1)),
    (Tree[date], {"value": TEXT, "children": [{"value": TEXT, "children": []}]}, Tree(DAY, [Tree(DAY)])),
    (Diary, {"value": TEXT, "children": [{"value": TEXT, "children": []}]}, Diary(DAY, [Tree(DAY)])),
    (Person, {"home": HOME}, Person(home=Address(since=DAY, zip="1"))),
    (Thread, {"replies": [{"replies": []}]}, Thread(replies=[Thread()])),
    (pydantic.AnyUrl, "x://a/b", pydantic.AnyUrl("x://a/b")),
]


@pytest.mark.parametrize(("annotation", "plain", "value"), BOTH_WAYS, ids=[str(row[0]) for row in BOTH_WAYS])
def test_a_value_goes_both_ways_and_fits_both_schemas(annotation, plain, value):
    assert repr(bind(annotation, plain)) == repr(value)
    assert to_json(value) == plain
    read = signature(annotation)
    assert jsonschema_rs.meta.is_valid(read.input_schema)
    if read.output_schema:
        assert read.output_schema["type"] == "object"
        jsonschema_rs.validate(read.output_schema, read.structure(plain))


@pytest.mark.parametrize(
    ("annotation", "plain"),
    [
        (int, 1.5),
        (int, True),
        (Colour, "RED"),
        (set[int], [1, 1]),
        (tuple[int, str], ["a", 1]),
        (tuple[int, int], [1]),
        (dict[int, str], {"a": "b"}),
        (dict[Colour, int], {"green": 1}),
        (Span, {}),
        (Span, {"start": TEXT, "typo": 1}),
        (Query, {"limit": 1}),
        (Tree[int], {"value": 1, "children": [{"value": "a"}]}),
        (Thread, {"replies": [{"replies": 1}]}),
    ],
)
def test_the_schema_refuses_what_the_type_cannot_hold(annotation, plain):
    assert not jsonschema_rs.is_valid(signature(annotation).input_schema, {"x": plain})


@pytest.mark.parametrize(
    ("annotation", "plain", "message"),
    [
        (date, "2030-02-30", "'x': expected a date such as 2030-01-31, got '2030-02-30'"),
        (date | None, "a" * 10_000, "'x': expected a date"),
        (list[Span], [{"start": TEXT}, {"start": "?"}], "'x[1].start': expected a date"),
        (Span, {"start": TEXT, "days": 0}, "'x': a span lasts at least a day"),
        (Account, {"owner": "a", "age": 3}, "'x': 'age' must be in range(18, 150) (got 3)"),
        (Person, {"home": HOME | {"zip": "a"}}, "'x.home.zip': Value error, digits only"),
        (bytes, "not base64", "'x': expected base64"),
        (timedelta, "P1M", "no years or months"),
        (timedelta, "P99999999999D", "expected a duration"),
        (Decimal, "NaN", "expected a decimal"),
        (float, 10**400, "64-bit float"),
        (set[Any], [[1]], "cannot be members of a set"),
        (dict[int, int], {"1": 1, "01": 2}, "two keys mean the same"),
        (Annotated[date, at.Gt(DAY)], TEXT, "must be greater than 2030-01-31"),
        (Annotated[Decimal, at.Ge(0)], "-1", "must be at least 0"),
        (Annotated[bytes, at.MaxLen(1)], "AP8=", "must hold at most 1 bytes"),
        (Annotated[str, at.Predicate(str.islower)], "A", "must satisfy islower"),
        (Annotated[str, pydantic.AfterValidator(int)], "a", "'x': Value error"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_the_schema_cannot_catch_is_named_briefly(annotation, plain, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        bind(annotation, plain)
    assert len(str(caught.value)) < 200


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Annotated[int, "How many", {"minimum": 1}], {"description": "How many", "minimum": 1}),
        (Annotated[int, at.Interval(gt=0, le=9)], {"exclusiveMinimum": 0, "maximum": 9}),
        (Annotated[int, pydantic.Field(ge=1, description="d")], {"minimum": 1, "description": "d"}),
        (Annotated[str, pydantic.Field(pattern="^a", max_length=3)], {"pattern": "^a", "maxLength": 3}),
        (Annotated[list[str] | None, at.Len(1, 2)], {"minItems": 1, "maxItems": 2}),
        (Annotated[str, Header("Region")], {"x-mcp-header": "Region"}),
        (Annotated[str, object()], {}),
    ],
)
def test_annotated_adds_keywords(annotation, expected):
    assert schema(annotation) == schema(annotation.__origin__) | expected


@pytest.mark.parametrize(
    "annotation", [Annotated[int | None, Header("N")], Annotated[int, Header("N")] | None]
)
def test_an_optional_header_keeps_its_primitive_type(annotation):
    assert schema(annotation) == {"type": "integer", "x-mcp-header": "N"}


def test_a_header_that_clients_would_reject_is_refused():
    def twice(a: Annotated[str, Header("A")], b: Annotated[str, Header("a")]): ...

    with pytest.raises(TypeError, match=r"'b'.*used twice"):
        Signature(twice, ())
    with pytest.raises(TypeError, match=r"'x'.*only carry"):
        signature(Annotated[float, Header("A")])
    with pytest.raises(TypeError, match=r"'x'.*inside a list"):
        signature(list[Annotated[str, Header("A")]])
    with pytest.raises(ValueError, match="HTTP header"):
        Header("A\r\nB")


def test_only_recursive_types_use_references():
    for annotation in (tuple[Span, Span, Days], Person, list[Person]):
        assert "$" not in str(signature(annotation).input_schema)
    assert signature(tuple[Tree[int], Tree[str], Tree[int]]).input_schema["$defs"].keys() == {"Tree", "Tree2"}


def test_nesting_that_would_overflow_the_stack_is_refused():
    value = []
    for _ in range(2000):
        value = [value]
    with pytest.raises(ValueError, match="nested too deeply"):
        signature(Rings).bind({"x": value})


def test_input_follows_the_constructor_and_output_the_instance():
    @dataclass
    class Order:
        """An order.

        Attributes:
            id: Made if missing.
        """

        seed: InitVar[int]
        id: UUID = field(default_factory=uuid4)
        total: int = field(init=False, default=0)

    read = signature(Order)
    assert list(schema(Order)["properties"]) == ["seed", "id"]
    assert list(read.output_schema["properties"]) == ["id", "total"]
    assert schema(Order)["properties"]["id"] == schema(UUID) | {"description": "Made if missing."}


def test_an_unsupported_type_names_the_parameter_and_the_field():
    @dataclass
    class Job:
        run: Callable[[], None]

    with pytest.raises(TypeError, match=r"parameter 'x': field 'run': the type .*Callable"):
        signature(list[Job])
    with pytest.raises(TypeError, match="parameter 'x': the type complex"):
        signature(complex)
    with pytest.raises(TypeError, match="parameter 'x': the keys"):
        signature(dict[Point, int])


@given(st.timedeltas())
def test_every_duration_survives(value):
    assert bind(timedelta, to_json(value)) == value


def test_plain_values_are_not_copied_and_others_are_not_changed():
    plain = {"a": [1, {"b": None}]}
    assert to_json(plain) is plain
    mixed = {"a": [DAY], "b": {1: Level.LOW}}
    assert repr(to_json(mixed)) == repr({"a": [TEXT], "b": {"1": 1}})
    assert mixed["a"] == [DAY]


def test_a_value_with_no_json_form_is_named():
    loop = []
    loop.append(loop)
    for value, message in [([1j], "complex"), (loop, "holds itself"), ({1: 0, "1": 0}, "same text")]:
        with pytest.raises(TypeError, match=message):
            to_json(value)
