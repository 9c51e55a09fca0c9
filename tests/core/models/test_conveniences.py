"""Models are pleasant to build, to read and to print."""

import pickle

import pytest

from mcp_core.models import (
    BlobResourceContents,
    CallToolResult,
    CreateMessageResult,
    ElicitResult,
    ImageContent,
    InputRequiredResult,
    ModelError,
    PromptMessage,
    ReadResourceResult,
    Root,
    TextContent,
    TextResourceContents,
    Tool,
    UnknownContent,
)

TEXT = {"type": "text", "text": "x"}


@pytest.mark.parametrize(
    ("model", "wire"),
    [
        (
            ImageContent(data=b"a", mime_type="image/png"),
            {"type": "image", "data": "YQ==", "mimeType": "image/png"},
        ),
        (CallToolResult([TextContent("x")], is_error=True), {"content": [TEXT], "isError": True}),
        (PromptMessage("user", TextContent("x")), {"role": "user", "content": TEXT}),
        (
            CreateMessageResult(role="assistant", content=TextContent("x"), model="m"),
            {"role": "assistant", "content": TEXT, "model": "m"},
        ),
        (ElicitResult("accept", {"a": 1}), {"action": "accept", "content": {"a": 1}}),
        (Root("file:///a", name="a", meta={"k": 1}), {"uri": "file:///a", "name": "a", "_meta": {"k": 1}}),
        (Tool("t"), {"name": "t", "inputSchema": {"type": "object"}}),
        (InputRequiredResult(request_state="s"), {"resultType": "input_required", "requestState": "s"}),
    ],
)
def test_a_model_built_by_hand_equals_the_one_read_from_its_wire_form(model, wire):
    assert model.to_wire() == wire
    assert type(model).from_wire(wire) == model


def test_text_joins_the_text_and_skips_the_rest():
    blocks = [
        TextContent("a"),
        ImageContent(b"", "image/png"),
        UnknownContent({"text": "?"}),
        TextContent("b"),
    ]
    assert CallToolResult(blocks).text == "a\nb"
    assert CreateMessageResult("assistant", blocks, "m").text == "a\nb"
    assert ReadResourceResult([TextResourceContents("a:", "a"), BlobResourceContents("b:", b"b")]).text == "a"
    assert CallToolResult().text == ""


@pytest.mark.parametrize("content", [TEXT, [TEXT]])
def test_blocks_is_a_list_whichever_form_the_content_has(content):
    wire = {"role": "assistant", "content": content, "model": "m"}
    result = CreateMessageResult.from_wire(wire)
    assert result.blocks == [TextContent("x")]
    assert result.to_wire() == wire


def test_a_result_that_does_not_mention_an_error_is_none():
    assert not CallToolResult.from_wire({"content": []}).is_error


def test_every_block_has_a_type():
    result = CallToolResult.from_wire({"content": [TEXT, {"type": "hologram"}, 3]})
    assert [block.type for block in result.content] == ["text", "hologram", None]


def test_a_repr_shows_only_what_is_set():
    result = CallToolResult([ImageContent(bytes(5000), "image/png")], is_error=False, extra={"a": 1})
    assert (
        repr(result) == "CallToolResult(content=[ImageContent(data=<5000 bytes>, mime_type='image/png')], "
        "is_error=False, extra={'a': 1})"
    )


def test_models_and_their_errors_can_cross_between_processes():
    result = CallToolResult([TextContent("x")], extra={"a": 1})
    assert pickle.loads(pickle.dumps(result)) == result
    assert (
        str(pickle.loads(pickle.dumps(ModelError("is required", ("Root", "uri"))))) == "Root.uri: is required"
    )
