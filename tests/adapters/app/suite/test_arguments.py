"""Arguments as hosts send them, and results as authors return them."""

import array
import asyncio
import functools
import math
import threading
import types
from typing import Annotated

import anyio
import pydantic
import pytest

from mcp_adapters import Context, Header, Server
from mcp_core import RemoteError, models
from tests.peers import bent


def offer(server, table, make):
    for name, row in table.items():
        server.add_tool(make(row), name=name)


def search(limit: int = 10, who: bent.Person = bent.ADA, dry_run: bool = False) -> str:
    return f"{limit} {who.name} {dry_run}"


def test_a_function_gets_what_the_host_meant(server, connect):
    cases = bent.ARGUMENTS | bent.BEYOND_THE_SDK
    offer(server, cases, lambda row: bent.taking(row[0]))
    client = connect(server)
    got = {name: client.call_tool(name, {"x": sent}).text for name, (_, sent, _) in cases.items()}
    assert got == {name: repr(expected) for name, (_, _, expected) in cases.items()}
    assert "judged" not in str([tool.input_schema for tool in client.tools()])
    assert client.tool("pattern").input_schema["properties"]["x"] == {
        "type": "string",
        "pattern": r"^[\w ]+$",
    }


def test_what_is_really_wrong_is_still_refused(server, connect):
    offer(server, bent.REFUSED, lambda row: bent.taking(row[0]))
    client = connect(server)
    for name, (_, sent) in bent.REFUSED.items():
        result = client.call_tool(name, {"x": sent})
        assert result.is_error and result.text.startswith("Invalid arguments"), name


def test_null_gives_the_default_and_an_unknown_argument_is_refused(server, connect):
    server.add_tool(search)
    client = connect(server)
    assert client.call_tool("search", {"limit": None, "who": None}).text == "10 Ada False"
    result = client.call_tool("search", {"limit": "5", "dry_rum": True})
    assert result.is_error and "dry_rum" in result.text


def test_unknown_arguments_can_be_ignored_whatever_the_schema(connect):
    class Closed(pydantic.BaseModel, extra="forbid"): ...

    server = Server("s", unknown_arguments="ignore")
    server.add_tool(search)
    server.add_tool(search, name="written", input_schema={"type": "object"})
    server.add_tool(bent.taking(Closed), name="closed")
    server.add_tool(lambda **rest: str(rest), name="open")
    client = connect(server)
    for name in ("search", "written"):
        assert client.call_tool(name, {"limit": 5, "trace_id": 1}).text == "5 Ada False"
    assert client.call_tool("open", {"trace_id": 1}).text == "{'trace_id': 1}"
    assert client.call_tool("closed", {"x": {"a": 1}}).is_error


def test_strict_arguments_must_fit_the_published_schema(connect):
    server = Server("s", strict_arguments=True)
    server.add_tool(search)
    client = connect(server)
    for arguments in ({"limit": "5"}, {"limit": None}, {"who": {"name": "Ada", "tags": "a,b"}}):
        assert client.call_tool("search", arguments).is_error
    assert client.call_tool("search", {"limit": 5}).text == "5 Ada False"


def test_an_argument_that_a_header_repeats_is_mended_too(server, connect):
    server.add_tool(bent.taking(Annotated[int, Header("Shard")]))
    assert connect(server).call_tool("tool", {"x": "5"}).text == "5"


def test_pydantic_judges_the_arguments_of_a_prompt(server, connect):
    server.add_prompt(bent.taking(bent.Name))
    client = connect(server)
    assert client.get_prompt("tool", {"x": bent.ZOE}).text == repr(bent.ZOE)
    with pytest.raises(RemoteError, match="pattern"):
        client.get_prompt("tool", {"x": "!"})


def test_ordinary_values_are_sent_in_the_form_that_was_promised(server, connect):
    offer(server, bent.RESULTS, lambda row: bent.returning(*row[:2]))
    client = connect(server)
    for name, (_, _, expected) in bent.RESULTS.items():
        result = client.call_tool(name)
        assert not result.is_error, name
        assert expected is ... or result.structured_content in (expected, {"result": expected}), name
    assert client.call_tool("naive").text == '["2030-01-31T12:00:00"]'
    assert client.call_tool("slot").structured_content["a"]["note"] == "09:00:00"


def test_a_result_needs_no_annotation_to_be_written(server, connect):
    def figures():
        return {
            "mean": math.nan,
            "all": (n for n in (1, 2)),
            "by": types.SimpleNamespace(a=array.array("b", [1])),
        }

    server.add_tool(figures)
    server.add_resource(figures, "data://figures")
    server.add_tool(lambda: models.CallToolResult([], structured_content={"mean": math.inf}), name="built")
    client, text = connect(server), '{"mean":null,"all":[1,2],"by":{"a":[1]}}'
    assert client.call_tool("figures").text == client.read_resource("data://figures").text == text
    assert client.call_tool("built").structured_content == {"mean": None}


def test_what_cannot_be_sent_is_logged_with_its_place(server, connect, logged_errors):
    cases = {
        "type object as JSON, at 'rows[1].size'": (dict, {"rows": [1, bent.Page(object())]}),
        "at '7[0]'": (dict, {7: [object()]}),
        'mean: null is not of type "number"': (dict[str, float], {"mean": math.nan}),
        "0\n  String should match pattern": (list[bent.Name], ["!"]),
    }
    client = connect(server)
    for index, (said, case) in enumerate(cases.items()):
        server.add_tool(bent.returning(*case), name=f"t{index}")
        assert client.call_tool(f"t{index}").is_error
        assert said in logged_errors()


def test_a_plain_wrapper_of_an_async_function_runs_in_a_thread(server, connect, way):
    async def report(ctx: Context) -> str:
        await ctx.progress(1)
        await anyio.sleep(0)
        return "done"

    @functools.wraps(report)
    def blocking(**arguments):
        return asyncio.run(report(**arguments))

    class Later:
        def __init__(self, coroutine):
            self.coroutine, self.thread = coroutine, threading.current_thread()

        def __await__(self):
            assert threading.current_thread() is not self.thread
            return self.coroutine.__await__()

    server.add_tool(blocking, name="blocking")
    if way.server != "threads":
        server.add_tool(functools.wraps(report)(lambda **given: report(**given)), name="passing")
        server.add_tool(functools.wraps(report)(lambda **given: Later(report(**given))), name="awaitable")
    client = connect(server)
    for tool in client.tools():
        reports = []
        assert client.call_tool(tool.name, on_progress=reports.append).text == "done"
        assert len(reports) == 1
