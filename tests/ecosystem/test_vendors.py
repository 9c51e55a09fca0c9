"""Real servers' tools and results, judged by the vendors' own SDK types. No vendor's client is ever made."""

import base64
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import jsonschema
import pydantic
import pytest
from anthropic.types import ToolParam, ToolResultBlockParam
from google.genai import types as gemini
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionToolMessageParam
from openai.types.responses import FunctionToolParam
from openai.types.responses.response_input_param import FunctionCallOutput

from mcp_adapters import threads
from mcp_core.vendors import ModelTools
from tests import peers
from tests.core.vendors.test_tools import NAMES, blob, declared, media

TYPES = {
    "openai": (FunctionToolParam, FunctionCallOutput),
    "openai-chat": (ChatCompletionFunctionToolParam, ChatCompletionToolMessageParam),
    "anthropic": (ToolParam, ToolResultBlockParam),
    "gemini": (gemini.Tool, gemini.Part),
}
SHAPES = Path(__file__).with_name("shapes_server.py")
vendors = pytest.mark.parametrize("vendor", TYPES)


def check(kind, value):
    """The SDK's type takes the value, and keeps all of it: a TypedDict drops keys that it does not know."""

    def whole(found):  # Fields that are typed as iterables are checked only as they are read.
        if isinstance(found, pydantic.BaseModel):
            return whole(found.model_dump(exclude_none=True))
        if isinstance(found, dict):
            return {key: whole(each) for key, each in found.items()}
        if isinstance(found, bytes):
            return base64.b64encode(found).decode()
        return [whole(each) for each in found] if isinstance(found, list | Iterator) else found

    adapter = pydantic.TypeAdapter(list[kind], config={"arbitrary_types_allowed": True})
    assert whole(adapter.validate_python([value])) == [json.loads(json.dumps(value))]


@pytest.fixture(scope="module")
def everything():
    with threads.Client(peers.everything()) as client:
        yield client


@pytest.fixture(scope="module", params=["1", "2"])
def shapes(request):
    python = peers.python_v1() if request.param == "1" else sys.executable
    with threads.Client([python, SHAPES, request.param]) as client:
        yield client


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (FunctionToolParam, {"type": "function", "name": "t", "parameters": {}}),
        (ToolParam, {"name": "t", "input_schema": {}, "parameters": {}}),
        (ToolResultBlockParam, {"type": "tool_result", "tool_use_id": "i", "content": [{"type": "audio"}]}),
        (FunctionCallOutput, {"type": "function_call_output", "output": [{"type": "image"}]}),
        (gemini.Tool, {"function_declarations": [{"name": "t", "input_schema": {}}]}),
    ],
)
def test_the_judge_refuses_a_wrong_form(kind, value):
    with pytest.raises((AssertionError, pydantic.ValidationError)):
        check(kind, value)


@vendors
def test_the_tools_of_real_servers_fit_the_vendors_types(vendor, everything, shapes):
    listed = [*everything.tools(), *shapes.tools()]
    tools = ModelTools(listed, vendor)
    for definition in tools.definitions:
        check(TYPES[vendor][0], definition)
    assert [tools.call(name, {})[0] for name, _ in declared(tools)] == [tool.name for tool in listed]
    for name, schema in declared(tools):
        assert re.fullmatch(NAMES[vendor], name, re.ASCII)
        jsonschema.Draft202012Validator.check_schema(schema)
        assert {*re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema))} == {*schema.get("$defs", ())}


@vendors
@pytest.mark.parametrize(
    ("at", "right", "wrong", "said"),
    [
        (0, [{"children": [{"children": [{}]}]}], [{"children": [{"colour": "green"}]}], "3"),
        (1, [{"kind": "cat", "lives": 9}], [{"kind": "cat"}], "lives"),
        (2, [5, [1, "pair"], {"key": 1}], [5, ["pair", 1], {}], "pair"),
    ],
    ids=["recursion", "union", "alias and tuple"],
)
def test_arguments_that_fit_the_vendors_schema_reach_the_tool(vendor, shapes, at, right, wrong, said):
    listed = sorted(shapes.tools(), key=lambda tool: "t3s".index(tool.name[0]))
    tools = ModelTools(listed, vendor)
    name, schema = declared(tools)[at]
    right, wrong = (dict(zip(schema["required"], values, strict=True)) for values in (right, wrong))
    judge = jsonschema.Draft202012Validator(schema)
    assert judge.is_valid(right) and not judge.is_valid(wrong)
    result = shapes.call_tool(*tools.call(name, json.dumps(right)))
    item = tools.result(name, "id", result).item
    check(TYPES[vendor][1], item)
    assert not result.is_error and json.dumps(item).replace(name, "").count(said) == 1


@vendors
@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("get-tiny-image", {}, "image/png"),
        ("get-structured-content", {"location": "Chicago"}, "humidity"),
        ("get-resource-links", {"count": 2}, "Link to the resource demo://"),
        ("get-resource-reference", {"resourceType": "Text"}, "The resource demo://"),
        ("get-resource-reference", {"resourceType": "Blob"}, "The resource demo://"),
        ("get-sum", {"a": "one"}, "Invalid"),
    ],
)
def test_the_results_of_server_everything_fit_the_vendors_types(vendor, everything, name, arguments, said):
    item = ModelTools([], vendor).result(name, "id", everything.call_tool(name, arguments)).item
    check(TYPES[vendor][1], item)
    assert said in json.dumps(item)


@vendors
def test_every_medium_fits_the_vendors_types(vendor):
    kinds = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "audio/wav", "audio/mpeg"]
    content = [*map(media, kinds), blob("application/pdf", bytes(range(256)))]
    check(TYPES[vendor][1], ModelTools([], vendor, audio=True).result("t", "id", {"content": content}).item)
