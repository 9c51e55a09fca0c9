"""Reading coerces nothing and loses nothing; writing refuses what a peer could not read."""

import enum
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_core import models
from mcp_core.models import (
    Annotations,
    BlobResourceContents,
    CallToolResult,
    Completion,
    CreateMessageRequestParams,
    CreateMessageResult,
    ElicitRequestParams,
    ElicitResult,
    GetPromptRequestParams,
    GetPromptResult,
    ImageContent,
    ListToolsResult,
    LoggingMessageNotificationParams,
    Model,
    ModelError,
    PromptMessage,
    ReadResourceResult,
    Resource,
    Root,
    TextContent,
    Tool,
    UnknownContent,
)
from mcp_core.models.layout import is_model, members

TEXT = {"type": "text", "text": "a"}


@pytest.mark.parametrize(
    ("cls", "wire", "message"),
    [
        (Root, [], "Root: expected dict, got list"),
        (Root, {}, "Root.uri: is required"),
        (Root, {"uri": None}, "Root.uri: is required"),
        (Root, {"uri": 1}, "Root.uri: expected str, got int"),
        (TextContent, {"type": "image", "text": "a"}, "TextContent.type: expected 'text'"),
        (CallToolResult, {"content": "a"}, "CallToolResult.content: expected list, got str"),
        (Completion, {"values": ["a", None]}, "Completion.values[1]: expected str, got null"),
        (
            ListToolsResult,
            {"tools": [{"name": "a"}, {"name": 2}]},
            "ListToolsResult.tools[1].name: expected str, got int",
        ),
        (
            GetPromptResult,
            {"messages": [{"role": "secret", "content": TEXT}]},
            "GetPromptResult.messages[0].role: expected 'user' or 'assistant'",
        ),
        (ImageContent, {"data": "no!", "mimeType": "a"}, "ImageContent.data: expected base64"),
        (ImageContent, {"data": "é", "mimeType": "a"}, "ImageContent.data: expected base64"),
        (
            ElicitRequestParams,
            {"message": "?"},
            "ElicitRequestParams.requestedSchema: expected dict in form mode",
        ),
        (
            ElicitRequestParams,
            {"message": "?", "mode": "url"},
            "ElicitRequestParams.url: expected str in URL mode",
        ),
        (
            ElicitRequestParams,
            {"message": "?", "mode": "voice", "requestedSchema": {}},
            "ElicitRequestParams.mode: expected 'form' or 'url'",
        ),
    ],
)
def test_a_malformed_required_field_is_an_error_that_names_its_path(cls, wire, message):
    with pytest.raises(ValueError) as caught:
        cls.from_wire(wire)
    assert caught.type is ModelError
    assert str(caught.value) == message


@pytest.mark.parametrize("value", [1.9, 1.0, "1", True])
def test_only_an_integer_is_an_integer(value):
    with pytest.raises(ModelError, match="maxTokens: expected int"):
        CreateMessageRequestParams.from_wire({"messages": [], "maxTokens": value})


@pytest.mark.parametrize(
    ("cls", "sound", "malformed"),
    [
        (CallToolResult, {"content": []}, {"isError": "false"}),
        (CallToolResult, {"content": []}, {"isError": 0}),
        (Resource, {"uri": "a:", "name": "a"}, {"size": 1.9, "title": 3, "_meta": []}),
        (Tool, {"name": "a", "inputSchema": {}}, {"icons": [{"src": "a"}, {}], "annotations": "safe"}),
        (Tool, {"name": "a", "inputSchema": {}}, {"icons": [{"src": "javascript:alert(1)"}]}),
        (Resource, {"uri": "a:", "name": "a"}, {"icons": [{"src": "file:///icon.png"}]}),
        (Annotations, {"priority": 1}, {"audience": ["robot"]}),
    ],
)
def test_a_malformed_optional_field_is_kept_aside_and_written_back(cls, sound, malformed):
    model = cls.from_wire(sound | malformed)
    assert model.extra == malformed
    assert model.to_wire() == sound | malformed
    model.extra = {}
    assert model == cls.from_wire(sound)


def test_unknown_members_are_kept_at_every_depth():
    wire = {"content": [TEXT | {"annotations": {"mood": None}, "extra": 1}], "is_error": True, "meta": 2}
    result = CallToolResult.from_wire(wire)
    assert result == CallToolResult(
        [TextContent("a", Annotations(extra={"mood": None}), extra={"extra": 1})],
        extra={"is_error": True, "meta": 2},
    )
    assert result.to_wire() == wire


def test_a_field_that_is_set_wins_over_extra():
    assert TextContent("a", extra={"text": "b", "type": "image"}).to_wire() == TEXT


@pytest.mark.parametrize(
    "block",
    [
        {"type": "hologram"},
        {"type": "text"},
        {"type": ["text"]},
        {"type": "image", "data": "!", "mimeType": "a"},
        {"type": "resource", "resource": {"uri": "a:"}},
        {},
        "a",
        None,
    ],
)
def test_an_unknown_or_malformed_block_is_kept_beside_the_known_ones(block):
    result = CallToolResult.from_wire({"content": [TEXT, block]})
    assert result.content == [TextContent("a"), UnknownContent(block)]
    assert result.to_wire() == {"content": [TEXT, block]}


def test_resource_contents_are_told_apart_by_what_they_hold():
    result = ReadResourceResult.from_wire(
        {"contents": [{"uri": "a:", "text": None, "blob": "YQ=="}, {"uri": "b:"}]}
    )
    assert result.contents == [
        BlobResourceContents("a:", b"a", extra={"text": None}),
        UnknownContent({"uri": "b:"}),
    ]


def test_null_in_an_optional_protocol_field_is_absent():
    assert ListToolsResult.from_wire({"tools": [], "nextCursor": None, "_meta": None}).to_wire() == {
        "tools": []
    }


@pytest.mark.parametrize("wire", [{}, {"content": None}])
def test_missing_content_reads_as_empty_and_is_written(wire):
    assert CallToolResult.from_wire(wire).to_wire() == {"content": []}


@pytest.mark.parametrize(
    ("cls", "wire"),
    [
        (CallToolResult, {"content": [], "structuredContent": None}),
        (CallToolResult, {"content": [], "structuredContent": {"a": None}}),
        (LoggingMessageNotificationParams, {"level": "info", "data": None}),
        (models.Error, {"code": 1, "message": "a", "data": None}),
    ],
)
def test_null_in_user_data_stays(cls, wire):
    assert cls.from_wire(wire).to_wire() == wire


def test_schemas_and_user_data_are_not_copied():
    data = {"type": "object"}
    assert Tool.from_wire({"name": "a", "inputSchema": data}).to_wire()["inputSchema"] is data
    assert CallToolResult.from_wire({"structuredContent": data}).to_wire()["structuredContent"] is data
    assert ElicitResult.from_wire({"action": "accept", "content": data}).to_wire()["content"] is data


@pytest.mark.parametrize("text", ["+/8A/w==", "+/8A\r\n/w==\n", "+/8A/w"])
def test_bytes_are_base64_which_may_be_wrapped_or_unpadded_when_read(text):
    image = ImageContent.from_wire({"data": text, "mimeType": "image/png"})
    assert image.data == b"\xfb\xff\x00\xff"
    assert image.to_wire()["data"] == "+/8A/w=="


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TextContent(None), "TextContent.text: expected str, got null"),
        (ImageContent("YQ==", "image/png"), "ImageContent.data: expected bytes, got str"),
        (CallToolResult([TextContent(1)]), "CallToolResult.content[0].text: expected str, got int"),
        (CallToolResult([Root("a:")]), "CallToolResult.content[0]: expected TextContent or "),
        (CallToolResult(is_error=1), "CallToolResult.isError: expected bool, got int"),
        (Tool("a", annotations={}), "Tool.annotations: expected ToolAnnotations, got dict"),
        (Completion("abc"), "Completion.values: expected list, got str"),
        (Annotations(priority=float("nan")), "Annotations.priority: JSON has no NaN"),
        (PromptMessage("system", TextContent("a")), "PromptMessage.role: expected 'user' or 'assistant'"),
        (ElicitRequestParams("?", url="https://example.com"), "ElicitRequestParams.requestedSchema: "),
        (GetPromptRequestParams("a", {"\x1b[2J\n": 1}), r'GetPromptRequestParams.arguments["\u001b[2J\n"]: '),
    ],
)
def test_a_field_of_the_wrong_type_is_never_written(model, message):
    with pytest.raises(ModelError) as caught:
        model.to_wire()
    assert str(caught.value).startswith(message)


def test_tuples_and_string_enums_can_be_written():
    role = enum.StrEnum("Role", ["user"]).user
    wire = CreateMessageResult(role, (TextContent("a"),), role).to_wire()
    assert json.loads(json.dumps(wire)) == {"role": "user", "content": [TEXT], "model": "user"}


CLASSES = [cls for name in models.__all__ if is_model(cls := getattr(models, name))]
WORDS = st.sampled_from(
    ["", "text", "image", "user", "url", "accept", "working", "YQ==", "tools/call", "info"]
)
KEYS = st.sampled_from(["type", "text", "name", "uri", "role", "content", "method", "roots", "action"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.just(0.5) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=4 * settings().max_examples)
@given(st.sampled_from(CLASSES), st.data())
def test_any_json_is_refused_or_else_written_in_a_form_that_is_stable(cls, data):
    wire = {each.key: data.draw(WORDS | JSON) for each in members(cls)}
    try:
        model = cls.from_wire(wire)
    except ModelError as error:
        assert error.path[0] == cls.__name__
    else:
        assert isinstance(model, Model)
        assert cls.from_wire(model.to_wire()).to_wire() == model.to_wire()
