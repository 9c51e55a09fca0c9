"""The validator makes every error at once, so explaining a refusal must be kept cheap."""

import pytest

from mcp_core.protocol.schemas import Schema

TEXT = {"type": "string"}


def test_a_small_value_has_its_first_five_problems_named():
    problems = Schema({"items": TEXT}).problem([0] * 7).split("; ")
    assert problems == [f'{place}: 0 is not of type "string"' for place in range(5)]


def test_a_long_array_has_only_its_first_problem_named():
    assert Schema({"items": TEXT}).problem(["a"] + [0] * 50_000) == '1: 0 is not of type "string"'


def test_a_long_text_does_not_hide_what_is_missing_beside_it():
    assert Schema({"required": ["path"]}).problem({"text": "x" * 2**20}) == '"path" is a required property'


def test_a_value_of_very_many_items_is_refused_with_no_detail():
    schema = Schema({"anyOf": [{"items": TEXT}] * 50})
    assert schema.problem([0] * 50_000) == "it does not fit the schema"


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_a_deep_fault_under_a_recursive_union_is_named_where_the_union_starts(union):
    kinds = [
        {"type": "object", "properties": {"op": {"const": op}, "of": {"$ref": "#/$defs/e"}}} for op in "ab"
    ]
    schema = Schema({"properties": {"sum": {"$ref": "#/$defs/e"}}, "$defs": {"e": {union: kinds}}})
    value = "no expression"
    for _ in range(18):
        value = {"op": "a", "of": value}
    problem = schema.problem({"sum": value})
    assert problem.startswith("sum: ") and problem.endswith(f"listed in the '{union}' keyword")


def optional(schema):
    return {"anyOf": [schema, {"type": "null"}]}


@pytest.mark.parametrize("padding", ["", "x" * 100_000], ids=["small", "large"])
@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"home": {}}, 'home: "zip" is a required property'),
        ({"home": {"zip": 1}}, 'home.zip: 1 is not of type "string"'),
        ({"mode": "q"}, 'mode: "q" is not one of "a" or "w"'),
    ],
)
def test_an_optional_value_has_its_own_problem_named(arguments, problem, padding):
    home = {"type": "object", "properties": {"zip": optional(TEXT)}, "required": ["zip"]}
    schema = Schema({"properties": {"home": optional(home), "mode": optional({"enum": ["a", "w"]})}})
    assert schema.problem({**arguments, "text": padding}) == problem


def test_a_deep_fault_under_optional_references_is_named_where_it_is():
    node = {"properties": {"next": optional({"$ref": "#"}), "name": TEXT}}
    value = {"next": {"next": {"next": None, "name": 0}}}
    assert Schema(node).problem(value) == 'next.next.name: 0 is not of type "string"'


@pytest.mark.parametrize(
    "more",
    [
        {"$schema": "http://json-schema.org/draft-04/schema#", "items": {"$ref": "#"}},
        {"items": {"$ref": "#/properties/a/anyOf/0"}},
    ],
)
def test_an_optional_value_that_cannot_be_looked_into_is_still_pointed_at(more):
    assert Schema({"properties": {"a": optional(TEXT)}, **more}).problem({"a": 0}).startswith("a: 0 is not")


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
def test_a_union_is_explained_by_the_branch_with_the_values_type_and_tag(union):
    pets = [
        {"type": "object", "properties": {"kind": {"const": kind}}, "required": [needs]}
        for kind, needs in (("cat", "lives"), ("dog", "breed"))
    ]
    assert Schema({union: [TEXT, *pets]}).problem({"kind": "dog"}) == '"breed" is a required property'


def test_a_value_that_is_like_no_branch_is_told_what_each_wants():
    problem = Schema({"anyOf": [TEXT, {"type": "array"}]}).problem(0)
    assert problem == 'no alternative fits (0 is not of type "string" | 0 is not of type "array")'


def test_a_value_that_fits_two_exclusive_branches_is_told_so():
    assert "more than one" in Schema({"oneOf": [TEXT, {}, {"type": "array"}]}).problem("a")


def test_a_schema_that_doubles_by_references_gives_one_problem():
    steps = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(18)}
    schema = Schema({"$ref": "#/$defs/0", "$defs": {**steps, "18": TEXT}})
    assert schema.problem(0) == '0 is not of type "string"'


def test_a_reference_into_a_branch_still_decides_the_verdict():
    schema = Schema({"anyOf": [{"properties": {"a": TEXT}}], "items": {"$ref": "#/anyOf/0/properties/a"}})
    assert (schema.problem(["a"]), schema.problem([0])) == (None, "it does not fit the schema")


def test_a_lone_surrogate_neither_passes_nor_fails_a_value():
    schema = Schema({"required": ["a"], "additionalProperties": {"minLength": 1}})
    assert schema.problem({"a": "\ud83d"}) is None
    assert schema.problem({"b": "\ud83d"}) == '"a" is a required property'


def test_a_value_that_holds_itself_is_a_problem():
    value = []
    value.append(value)
    assert Schema({"type": "object"}).problem(value)
