import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import Limits
from mcp_core.protocol.arguments import Mender
from mcp_core.protocol.schemas import Schema

INT, STR, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}


def array(items):
    return {"type": "array", "items": items}


def record(*required, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def either(*branches):
    return {"anyOf": [*branches]}


TREE = {"$defs": {"a/b": record(n=INT, kids=array({"$ref": "#/$defs/a~1b"}))}, "$ref": "#/$defs/a~1b"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
PETS = {
    "oneOf": [
        record("is", **{"is": {"const": pet}, "n": n}) for pet, n in (("cat", array(INT)), ("dog", INT))
    ]
}


@pytest.mark.parametrize(
    ("schema", "sent", "mended"),
    [
        (INT, "5", 5),
        (INT, " 5.0 ", 5.0),
        (INT, str(2**70), 2**70),
        ({"type": ["number", "null"]}, "1.5", 1.5),
        ({"type": "boolean"}, "false", False),
        ({"type": "boolean"}, "True", True),
        ({"enum": [1, "a"]}, "1", 1),
        (either(INT, NULL), "null", None),
        (either({**STR, "pattern": "^x"}, INT), "5", 5),
        (array(INT), '["1", 2]', [1, 2]),
        (record(a=record(b=INT)), {"a": '{"b": "1"}'}, {"a": {"b": 1}}),
        (record(a=INT, b=STR, c=either(STR, INT)), dict.fromkeys("abc", "1"), {"a": 1, "b": "1", "c": "1"}),
        ({"additionalProperties": INT}, {"a": "1"}, {"a": 1}),
        ({"prefixItems": [STR], "items": INT}, ["1", "1"], ["1", 1]),
        ({**DRAFT_7, "items": [STR], "additionalItems": INT}, ["1", "1"], ["1", 1]),
        (
            {"allOf": [{"properties": {"a": INT}}, {"properties": {"b": INT}}]},
            {"a": "1", "b": "2"},
            {"a": 1, "b": 2},
        ),
        (TREE, {"kids": [{"n": "1", "kids": None}]}, {"kids": [{"n": 1}]}),
        (record(a=INT, b={"$ref": "#"}), {"b": {"a": "1"}}, {"b": {"a": 1}}),
        (record(a=INT, b={"$ref": "#/properties/a"}), {"b": "1"}, {"b": 1}),
        (PETS, {"is": "dog", "n": "1"}, {"is": "dog", "n": 1}),
        (either(record("a", a=INT), record("b", b=INT)), {"b": "1"}, {"b": 1}),
        (
            record(n=INT, u=either(record(a=INT), record(a=STR))),
            {"n": "1", "u": {"a": "1"}},
            {"n": 1, "u": {"a": "1"}},
        ),
        (
            record(a=INT, b=INT, c=either(INT, NULL), d=True),
            {"a": None, "b": "null", "c": None, "d": None},
            {"c": None, "d": None},
        ),
        (record(a=STR, b=STR), {"a": None, "b": "null"}, {"b": "null"}),
        (
            record(a=INT, b=array(STR)),
            {"a": "1", "b": ["\ud800"] * 50_000},
            {"a": 1, "b": ["\ud800"] * 50_000},
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_a_host_bent_is_mended_and_what_fits_is_kept(schema, sent, mended):
    before = copy.deepcopy(sent)
    assert Schema(schema).problem(sent) is not None
    assert repr(Mender(schema).mend(sent)) == repr(mended)
    assert Schema(schema).problem(mended) is None
    assert sent == before


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        *((INT, text) for text in ("", "five", "1.5", "true", '"5"', "NaN", "1e999", "\ud800", "9" * 5000)),
        (STR, 5),
        ({**STR, "maxLength": 2}, '"ab"'),
        (record("a", a=INT), {"a": None}),
        (record(a=INT), {"dry_rum": None}),
        (array(INT), [None]),
        (either(INT, NULL), {}),
        ({"$ref": "#"}, "1"),
        (array(INT), ["1"] * 50_000),
        (either(array(INT), array(NULL)), ["1"] * 50_000),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_cannot_be_mended_is_left_for_the_check_to_refuse(schema, sent):
    assert Mender(schema).mend(sent) == sent


def test_text_inside_text_does_not_get_round_the_limit_on_nesting():
    schema, mender = array({"$ref": "#"}), lambda nesting: Mender(schema, limits=Limits(nesting=nesting))
    sent = [json.dumps([json.dumps([[[[[[[[]]]]]]]])])]
    assert Schema(schema).fits(mender(10).mend(sent))
    assert not Schema(schema).fits(mender(9).mend(sent))


def test_unknown_members_are_dropped_only_on_request_and_only_where_they_are_forbidden():
    schema = record(a=record(n=INT), b={"type": "object"}, c={**record(), "patternProperties": {"x": {}}})
    sent = {"x": 1, "a": {"x": 1, "n": "1"}, "b": {"x": 1}, "c": {"x": 1}}
    assert Mender(schema).mend(sent)["x"] == 1
    kept = Mender(schema, convert=False, ignore_unknown=True).mend(sent)
    assert kept == {"a": {"n": "1"}, "b": {"x": 1}, "c": {"x": 1}}


trees = st.recursive(
    st.fixed_dictionaries({"n": st.integers()}),
    lambda tree: st.fixed_dictionaries({"n": st.integers(), "kids": st.lists(tree, max_size=3)}),
    max_leaves=5,
)


@given(trees, st.randoms(use_true_random=False))
def test_any_part_may_arrive_as_its_text(tree, random):
    def bent(value):
        if type(value) is dict:
            value = {name: bent(item) for name, item in value.items()}
        elif type(value) is list:
            value = [*map(bent, value)]
        return json.dumps(value) if random.random() < 0.3 else value

    assert Mender(TREE).mend(bent(tree)) == tree
