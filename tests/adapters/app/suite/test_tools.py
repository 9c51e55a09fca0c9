import dataclasses
import re
import threading

import pytest

from mcp_adapters import Context, ProtocolError, Server, ToolError
from mcp_core import CallCancelled, CallTimeout, Misuse, RemoteError, models
from tests.adapters.waiting import MAX_WAIT, eventually


@dataclasses.dataclass
class Point:
    x: int
    y: int


def test_both_sides_know_each_other(connect, revision):
    server = Server("reports", "1.2", title="Reports", instructions="Be brief.")

    @server.tool
    def who(ctx: Context) -> str:
        return f"{ctx.client_info['name']} {ctx.revision} {ctx.method} {ctx.name} {ctx.meta['a.b/c']}"

    client = connect(server, name="host")
    client.ping()
    assert client.server_info == {"name": "reports", "version": "1.2", "title": "Reports"}
    assert (client.revision, client.instructions) == (revision, "Be brief.")
    assert client.call_tool("who", meta={"a.b/c": 7}).text == f"host {revision} tools/call who 7"


def test_a_tool_is_listed_from_its_signature_docstring_and_options(server, connect):
    icons = [models.Icon("https://example.com/add.png")]

    @server.tool(title="Add", icons=icons, annotations=models.ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    client = connect(server)
    tool = client.tool("add")
    assert (tool.title, tool.description, tool.icons) == ("Add", "Add two numbers.", icons)
    assert tool.annotations.read_only_hint
    assert tool.input_schema["required"] == ["a"]
    assert client.tool("subtract") is None


def test_every_content_type_arrives_as_it_was_returned(server, connect):
    blocks = [
        models.TextContent("half an emoji \ud83d", models.Annotations(audience=["user"])),
        models.ImageContent(b"\x89PNG", "image/png"),
        models.AudioContent(b"RIFF\xff", "audio/wav"),
        models.ResourceLink("notes://a", "a"),
        models.EmbeddedResource(models.TextResourceContents("notes://b", "b")),
        models.EmbeddedResource(models.BlobResourceContents("notes://c", b"\x00\xff")),
    ]
    server.add_tool(lambda: blocks, name="all")
    server.add_tool(lambda: blocks[1], name="one")
    server.add_tool(lambda: None, name="none")
    client = connect(server)
    assert [client.call_tool(name).content for name in ("all", "one", "none")] == [blocks, blocks[1:2], []]


def test_typed_arguments_and_structured_output_keep_exact_values(server, connect):
    @server.tool
    def flip(point: Point) -> Point:
        return Point(point.y, point.x)

    client = connect(server)
    assert client.tool("flip").output_schema["required"] == ["x", "y"]
    assert client.call_tool("flip", {"point": Point(1, 2**70 + 1)}).structured_content == {
        "x": 2**70 + 1,
        "y": 1,
    }


def test_output_that_breaks_its_schema_is_not_sent(server, connect, logged_errors):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    server.add_tool(lambda: {"n": "one"}, name="count", output_schema=schema)
    result = connect(server).call_tool("count")
    assert (result.is_error, result.structured_content) == (True, None)
    assert "count" in logged_errors()


def test_bad_arguments_are_a_tool_error_that_names_them(server, connect):
    @server.tool
    def double(amount: int) -> int:
        return 2 * amount

    client = connect(server)
    for arguments in ({}, {"amount": "two"}):
        result = client.call_tool("double", arguments)
        assert result.is_error and "amount" in result.text
    with pytest.raises(RemoteError, match="triple"):
        client.call_tool("triple")


def test_each_kind_of_failure_in_a_handler_has_its_own_answer(server, connect, logged_errors):
    errors = [ToolError("No such city."), ProtocolError(4290, "Over quota", {"retry": 3})]
    errors += [KeyError("hunter2"), SystemExit("hunter2"), StopIteration("hunter2")]

    @server.tool
    def fail(index: int):
        raise errors[index]

    client = connect(server)
    result = client.call_tool("fail", {"index": 0})
    assert (result.is_error, result.text) == (True, "No such city.")
    with pytest.raises(RemoteError) as caught:
        client.call_tool("fail", {"index": 1})
    assert (caught.value.code, caught.value.data) == (4290, {"retry": 3})
    for index in (2, 3, 4):
        result = client.call_tool("fail", {"index": index})
        assert result.is_error and "hunter2" not in result.text
        assert "hunter2" in logged_errors()


def test_a_value_that_is_not_json_fails_only_its_call(server, connect, logged_errors):
    server.add_tool(lambda: object(), name="odd")
    client = connect(server)
    assert client.call_tool("odd").is_error
    assert "odd" in logged_errors()
    client.ping()


def test_plain_handlers_run_side_by_side(server, connect):
    barrier = threading.Barrier(50)
    server.add_tool(lambda: barrier.wait(MAX_WAIT), name="meet")
    client = connect(server)
    calls = [client.start_tool("meet") for _ in range(50)]
    assert sorted(int(call.result().text) for call in calls) == list(range(50))


def test_progress_rises_and_its_last_value_precedes_the_result(server, connect):
    @server.tool
    def count(ctx: Context):
        for value in (0, 0, -1, *range(1, 3001)):
            ctx.progress(value, total=3000, message="counting")

    reports = []
    connect(server).call_tool("count", on_progress=reports.append)
    values = [report.progress for report in reports]
    assert values == sorted(set(values))
    assert (values[0], values[-1], reports[-1].total, reports[-1].message) == (0, 3000, 3000, "counting")


@pytest.mark.parametrize("ending", ["cancel", "timeout", "close"])
def test_giving_up_a_call_reaches_its_handler(server, connect, gate, ending):
    contexts = []

    @server.tool
    def wait(ctx: Context):
        contexts.append(ctx)
        gate.wait()

    client = connect(server)
    client.tools()
    call = client.start_tool("wait", timeout=1 if ending == "timeout" else None)
    eventually(lambda: contexts)
    if ending != "timeout":
        call.cancel() if ending == "cancel" else client.close()
    with pytest.raises(CallTimeout if ending == "timeout" else CallCancelled):
        call.result()
    eventually(lambda: contexts[0].cancelled)


def test_a_closed_client_refuses_calls(server, connect):
    client = connect(server)
    client.close()
    with pytest.raises(Misuse, match="closed"):
        client.tools()


def test_a_tool_that_cannot_be_offered_is_refused_at_once(server):
    with pytest.raises(Misuse, match="name"):
        server.add_tool(lambda: "", name="two words")
    with pytest.raises(TypeError, match="titel"):
        server.add_tool(lambda: "", name="a", titel="A")


def test_the_reason_for_a_cancellation_is_logged(server, connect, gate, caplog):
    caplog.set_level("DEBUG", "mcp_adapters.server")
    started = threading.Event()
    server.add_tool(lambda: started.set() or gate.wait(MAX_WAIT), name="stall")
    call = connect(server).start_tool("stall")
    assert started.wait(MAX_WAIT)
    call.cancel()
    eventually(lambda: re.search(r"Cancelled tools/call: .*(cancelled|closed the stream)", caplog.text))


def test_middleware_can_change_a_long_structured_result_in_place(server, connect):
    @server.tool
    def points() -> list[Point]:
        return [Point(n, n) for n in range(500)]

    client = connect(server)
    assert client.call_tool("points").structured_content["result"][499] == {"x": 499, "y": 499}

    @server.middleware
    def shorten(ctx, call_next):
        result = call_next()
        del result["structuredContent"]["result"][1:]
        return result

    assert client.call_tool("points").structured_content == {"result": [{"x": 0, "y": 0}]}
