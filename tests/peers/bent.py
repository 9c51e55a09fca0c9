"""Tools, and calls of them that hosts and authors bend. Run as a program, it serves the tools on stdio."""

import dataclasses
import ipaddress
import math
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, StringConstraints

ZOE, NOON = "Zoë Åberg", datetime(2030, 1, 31, 12)
Name = Annotated[str, Field(pattern=r"^[\w ]+$")]
Tags = Annotated[list[str], BeforeValidator(lambda tags: tags.split(",") if type(tags) is str else tags)]


@dataclasses.dataclass
class Page:
    size: int = 10


class Person(BaseModel):
    name: Name
    tags: Tags = []
    shoe_size: int = Field(40, alias="shoeSize")
    page: Page = Page()


class Visit(BaseModel):
    at: datetime
    took: timedelta
    earlier: list["Visit"] = []


@dataclasses.dataclass
class Slot:
    day: date
    opens: time
    ends: datetime | None
    note: str


ADA, ZOES = Person(name="Ada"), Person(name=ZOE)
ARGUMENTS = {
    "int": (int, "5", 5),
    "float": (float, "1e3", 1000.0),
    "bool": (bool, "false", False),
    "python-bool": (bool, "True", True),
    "optional": (int | None, "null", None),
    "text": (str, '{"a": 1}', '{"a": 1}'),
    "optional-text": (str | None, "null", "null"),
    "text-or-int": (int | str, "5", "5"),
    "object": (dict[str, int], '{"a": "1"}', {"a": 1}),
    "records": (list[Page], '[{"size": "5"}]', [Page(5)]),
    "split": (Tags, "a,b", ["a", "b"]),
    "json-for-a-split": (Tags, '["a", "b"]', ["a", "b"]),
    "optional-split": (Tags | None, "a,b", ["a", "b"]),
    "split-or-int": (list[Tags | int], ["a,b", 5], [["a", "b"], 5]),
    "hex": (Annotated[int, BeforeValidator(lambda digits: int(digits, 16))], "10", 16),
    "pattern": (Name, ZOE, ZOE),
    "optional-pattern": (Annotated[str | None, Field(pattern=r"^[\w ]+$")], ZOE, ZOE),
    "pattern-or-date": (list[date] | list[Name], [ZOE], [ZOE]),
    "python-pattern": (Annotated[str, Field(pattern=r"(?i)\A(?P<a>a)\z")], "A", "A"),
    "stripped": (Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)], " A ", "a"),
    "model": (Person, {"name": ZOE, "tags": "a", "shoeSize": "39"}, Person(name=ZOE, tags="a", shoeSize=39)),
    "model-as-text": (Person | None, f'{{"name": "{ZOE}"}}', ZOES),
    "model-or-int": (Person | int, "5", 5),
    "model-or-record": (Page | Person, {"name": ZOE}, ZOES),
}
"""A type, what is sent for it, and what the function gets. The official SDK gives the same."""
BEYOND_THE_SDK = {
    "choice": (Literal[1, 2], "1", 1),
    "deep-text": (list[Page], ['{"size": 5}'], [Page(5)]),
    "deep-json-for-a-split": (Person, {"name": "Ada", "tags": "[]"}, ADA),
    "deep-null": (Page, {"size": None}, Page()),
    "inside-a-model": (Person, {"name": "Ada", "shoeSize": None, "page": '{"size": "10"}'}, ADA),
}
REFUSED = {
    "word": (int, "five"),
    "fraction": (int, "1.5"),
    "required": (int, None),
    "number": (str, 5),
    "bound": (Annotated[int, Field(le=3)], "5"),
    "mismatch": (Name, "Zoë!"),
    "long": (Annotated[Name, Field(max_length=2)], ZOE),
    "over-pydantics": (Annotated[Tags, Field(max_length=9), {"maxItems": 1}], ["a", "b"]),
    "bad-model": (Person, {"name": "!"}),
    "beside-a-model": (Person | list[int], ["a"]),
    "neither": (Person | int, 1.5),
}
PERSON = {"name": ZOE, "tags": [], "shoeSize": 40, "page": {"size": 10}}
ANY, LOCAL = dict[str, Any], NOON.astimezone().isoformat()
RESULTS = {
    "nan": (ANY, {"mean": math.nan, "all": [1.5, -math.inf]}, {"mean": None, "all": [1.5, None]}),
    "optional-nan": (float | None, math.nan, None),
    "names": (list[Name], [ZOE], [ZOE]),
    "person": (Person, ZOES, PERSON),
    "dict-for-a-model": (list[Person], [{"name": ZOE, "shoe_size": "40"}], [PERSON]),
    "quoted": (list["Person"], [ZOES], [PERSON]),
    "beside-a-pattern": (tuple[Name, bytes], (ZOE, b"\xff"), [ZOE, "/w=="]),
    "serializer": (Annotated[int, PlainSerializer(hex, return_type=str)], 255, "0xff"),
    "decimal-for-a-float": (dict[str, float], {"sum": Decimal("1.5")}, {"sum": 1.5}),
    "none-for-a-default": (Page, Page(None), {}),
    "iterator": (Iterable[int], range(2), [0, 1]),
    "texts": (
        ANY,
        {"a": ipaddress.ip_address("127.0.0.1"), "b": Fraction(1, 3)},
        {"a": "127.0.0.1", "b": "1/3"},
    ),
    "uuid": (UUID, UUID(int=1), str(UUID(int=1))),
    "naive": (list[datetime], [NOON], [LOCAL]),
    "first-moment": (datetime, datetime.min, ...),
    "old-moment": (datetime, datetime(1850, 1, 1), ...),
    "durations": (list[timedelta], [timedelta(seconds=0.5), timedelta(days=-1)], ["PT0.5S", "-P1D"]),
    "day-or-moment": (list[date | datetime], [NOON.date(), NOON], ["2030-01-31", LOCAL]),
    "pair": (tuple[str, datetime], (NOON.isoformat(), NOON), [NOON.isoformat(), LOCAL]),
    "slot": (dict[str, Slot], {"a": Slot(NOON, time(9), NOON, "09:00:00")}, ...),
    "visits": (Visit, Visit(at=NOON, took=0.5, earlier=[Visit(at=NOON, took=-1)]), ...),
}
"""A return type, what is returned, and the structured content, or `...` where it depends on the zone."""


def taking(annotation):
    def tool(x) -> str:
        return repr(x)

    tool.__annotations__["x"] = annotation
    return tool


def returning(annotation, value):
    def tool():
        return value

    tool.__annotations__["return"] = annotation
    return tool


if __name__ == "__main__":
    from mcp_adapters import Server

    server = Server("bent")
    for name, (annotation, value, _) in RESULTS.items():
        server.add_tool(returning(annotation, value), name=name)
    # The client must refuse this one, or it checks no formats.
    server.add_tool(returning(UUID, "no uuid"), name="broken")
    server.run()
