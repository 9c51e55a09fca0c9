"""A program's own tools and middleware on a `Gateway`."""

import json

import anyio
import pytest

from mcp_adapters import Client, Context, Gateway, Limits, ToolError, threads
from mcp_core import Misuse, RemoteError

from .running import backend, wait_for

PATIENT = Limits(backend_wait=60)


def hello(name: str) -> str:
    return f"Hello, {name}"


@pytest.mark.parametrize("facade", [False, True])
def test_middleware_runs_around_the_calls_of_backends_and_of_its_own_tools(facade):
    gateway, seen = Gateway({"servers": {"a": backend()}}, facade=facade, limits=PATIENT), []

    @gateway.lifespan
    async def word():
        yield "held"

    @gateway.tool
    async def own(text: str, ctx: Context) -> str:
        return ctx.lifespan

    @gateway.middleware
    async def guard(ctx, call_next):
        seen.append((ctx.name, ctx.arguments))
        if ctx.arguments.get("text") == "secret":
            raise ToolError("That stays here")
        return await call_next()

    async def main():
        async with Client(gateway) as client:

            async def call(name, text):
                inner = {"name": name, "arguments": {"text": text}}
                params = {"name": "call_tool", "arguments": inner} if facade else inner
                return (await client.request("tools/call", params))["content"][0]["text"]

            assert ("own" in [tool.name for tool in await client.tools()]) != facade
            await client.read_resource("notes://today")
            return [await call(name, text) for name, text in calls]

    calls = [("a__echo", "hi"), ("own", "hi"), ("a__echo", "secret")]
    assert anyio.run(main) == ["hi", "held", "That stays here"]
    assert seen == [("notes://today", {}), *((name, {"text": text}) for name, text in calls)]


def test_the_rules_and_the_audit_judge_what_middleware_passes_on(tmp_path):
    settings = {"access": [{"allow": ["a__echo", "hello", "later"]}], "rates": [{"calls": 1, "seconds": 600}]}
    config, audit, seen = {"servers": {"a": backend()}, "gateway": settings}, tmp_path / "audit.jsonl", []
    gateway = Gateway(config, audit=audit, limits=PATIENT)
    gateway.add_tool(hello)
    gateway.add_tool(hello, name="hidden")
    gateway.middleware(lambda ctx, call_next: seen.append(ctx.name) or call_next())

    @gateway.intercept
    def rename(ctx, call_next):
        return call_next({**ctx.params, "name": "a__pid"} if ctx.params.get("name") == "alias" else None)

    with threads.Client(gateway) as client:
        assert [tool.name for tool in client.tools()] == ["a__echo", "hello"]
        assert client.call_tool("hello", {"name": "Ada"}).text == "Hello, Ada"
        for name, cause in [("hello", "Too many"), ("hidden", "Unknown tool"), ("alias", "Unknown tool")]:
            with pytest.raises(RemoteError, match=cause):
                client.request("tools/call", {"name": name, "arguments": {"name": "Ada"}})
        gateway.add_tool(hello, name="later")
        assert (gateway.remove_tool("hello"), gateway.remove_tool("a__echo")) == (True, False)
        wait_for(lambda: [tool.name for tool in client.tools()] == ["a__echo", "later"])
    assert seen == ["hello", "hello", "hidden", "a__pid"]
    lines = [(line["name"], line.get("reason")) for line in map(json.loads, audit.read_text().splitlines())]
    assert lines == [("hello", None), ("hello", "rates"), ("hidden", "access"), ("a__pid", "access")]


def test_what_a_gateway_cannot_take_is_refused_with_the_cause():
    gateway = Gateway({"servers": {}})
    for add, cause in [
        (lambda: gateway.add_tool(hello, name="a__hello"), "that of a backend's tool"),
        (lambda: gateway.add_tool(hello, name="call_tool"), "kept for the facade"),
        (lambda: gateway.add_tool(hello, task=True), "cannot be a task"),
        (lambda: gateway.add_prompt(hello), "those of its backends"),
        (lambda: gateway.visible(lambda *_: True), "belongs in a backend"),
    ]:
        with pytest.raises(Misuse, match=cause):
            add()
    with threads.Client(gateway), pytest.raises(Misuse, match="before it starts"):
        gateway.middleware(lambda ctx, call_next: call_next())
