import enum
import gc
import weakref
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, NotRequired, TypedDict
from uuid import UUID

import jsonschema_rs
import pydantic
import pytest

from mcp_adapters.app.typed import Form, to_json
from tests import spec


class Seats(enum.IntEnum):
    ONE = 1
    TWO = 2


@dataclass
class Booking:
    name: Annotated[str, "Your name", {"pattern": "^[A-Z]"}]
    day: date | None
    seats: Seats = Seats.ONE
    meals: set[Literal["lunch", "tea"]] = field(default_factory=set)
    tip: Decimal = Decimal("0.50")
    voucher: UUID | None = None
    window: bool = False


class Profile(pydantic.BaseModel):
    age: int = pydantic.Field(gt=17)
    plan: Literal["free"] = "free"
    seats: list[Seats] | None = None


def test_a_class_becomes_a_flat_schema():
    assert Form(Booking).schema == {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "Your name"},
            "day": {"type": "string", "format": "date"},
            "seats": {"type": "string", "enum": ["1", "2"], "default": "1"},
            "meals": {"type": "array", "items": {"type": "string", "enum": ["lunch", "tea"]}, "default": []},
            "tip": {"type": "string", "default": "0.50"},
            "voucher": {"type": "string"},
            "window": {"type": "boolean", "default": False},
        },
        "required": ["name"],
    }


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("cls", [Booking, Profile])
def test_the_specification_accepts_the_form(revision, cls):
    schema = spec.schema(revision) | {"$ref": "#/$defs/ElicitRequestFormParams"}
    jsonschema_rs.validate(schema, {"message": "?", "requestedSchema": Form(cls).schema})


def test_an_answer_becomes_an_instance_with_defaults():
    answer = {"name": "Ada", "seats": "2", "meals": ["tea"], "unasked": 1}
    assert Form(Booking).read(answer) == Booking("Ada", None, Seats.TWO, {"tea"})


def test_a_pydantic_model_is_a_form():
    form = Form(Profile)
    assert form.schema["properties"]["age"]["minimum"] == 18
    assert form.read({"age": 20, "seats": ["1"]}) == Profile(age=20, seats=[Seats.ONE])


def test_a_typed_dict_leaves_out_what_was_not_answered():
    class Reply(TypedDict):
        ok: bool
        note: NotRequired[str]

    assert Form(Reply).read({"ok": True}) == {"ok": True}


@pytest.mark.parametrize(("answer", "name"), [({"name": "ada"}, "name"), ({"name": "A", "day": "?"}, "day")])
def test_what_a_form_cannot_say_is_still_checked(answer, name):
    with pytest.raises(ValueError, match=f"Invalid field '{name}'"):
        Form(Booking).read(answer)


def test_titled_options_pass_through():
    options = [{"const": "s", "title": "Small"}]
    one, many = Annotated[str, {"oneOf": options}], Annotated[list[str], {"items": {"anyOf": options}}]
    assert Form(make_dataclass("Sizes", [("one", one), ("many", many)])).schema["properties"] == {
        "one": {"type": "string", "oneOf": options},
        "many": {"type": "array", "items": {"anyOf": options}},
    }


@pytest.mark.parametrize(
    "annotation", [Booking, dict[str, int], list[str], list[int | str], int | str, object]
)
def test_a_field_that_is_not_flat_is_refused(annotation):
    with pytest.raises(TypeError, match="Bad cannot be a form: field 'x'"):
        Form(make_dataclass("Bad", [("x", annotation)]))


@pytest.mark.parametrize("source", [str, "text", Seats])
def test_a_form_needs_fields(source):
    with pytest.raises(TypeError, match="form"):
        Form(source)


def test_a_schema_is_taken_as_it_is():
    schema = {"type": "object", "properties": {"a": {"type": "integer", "default": 1}, "b": {"default": 2}}}
    assert Form(schema).schema is schema
    assert Form(schema).read({"b": 3}) == {"a": 1, "b": 3}


def test_a_form_is_built_once_for_each_class_and_dies_with_it():
    base = make_dataclass("Base", [("a", int)])
    derived = make_dataclass("Derived", [("b", int)], bases=(base,))
    assert Form(base).schema is Form(base).schema
    assert to_json(Form(derived).read({"a": 1, "b": 2})) == {"a": 1, "b": 2}
    alive = weakref.ref(base)
    del base, derived
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("nested", [{"type": "object"}, {"type": "array", "items": {"type": "object"}}])
def test_a_ready_schema_must_be_flat_too(nested):
    with pytest.raises(TypeError, match="'address' is an object"):
        Form({"type": "object", "properties": {"address": nested}})
