import itertools
from typing import Literal

import pytest

from mcp_adapters import Server
from mcp_core import RemoteError, ResourceUpdated, models
from tests.adapters.waiting import eventually

from .reading import first, only, through


def test_resources_are_text_bytes_or_json(server, connect):
    server.add_resource(lambda: "hello", "n://text", name="text", annotations={"priority": 0.5}, size=5)
    server.add_resource(lambda: b"\x00\xff", "n://blob", name="blob", mime_type="image/png")
    server.add_resource(lambda: {"a": 1}, "n://json", name="json")
    client = connect(server)
    listed = {resource.name: resource for resource in client.resources()}
    assert (listed["text"].annotations.priority, listed["text"].size) == (0.5, 5)
    assert [client.read_resource(f"n://{name}").contents for name in ("text", "blob", "json")] == [
        [models.TextResourceContents("n://text", "hello", "text/plain")],
        [models.BlobResourceContents("n://blob", b"\x00\xff", "image/png")],
        [models.TextResourceContents("n://json", '{"a":1}', "application/json")],
    ]


def test_a_template_takes_typed_variables_that_stay_in_their_segment(server, connect, revision):
    @server.resource("books://{title}/{page}")
    def page(title: str, page: int):
        return f"{title} {page + 1}" if page else None

    client = connect(server)
    assert [each.uri_template for each in client.resource_templates()] == ["books://{title}/{page}"]
    assert client.read_resource("books://a%20b/1").text == "a b 2"
    for uri in ("books://a/0", "books://a/x", "books://a/b/1", "books://..%2Fa/1", "films://a"):
        with pytest.raises(RemoteError) as caught:
            client.read_resource(uri)
        assert caught.value.code == {"2025-11-25": -32002, "2026-07-28": -32602}[revision]


def test_updates_reach_only_those_who_are_subscribed(server, connect):
    server.add_resource(lambda name: name, "n://{name}", name="note")
    client = connect(server)
    events = client.events()
    for uri in ("n://a", "n://end"):
        client.subscribe(uri)
    server.resource_updated("n://other")
    server.resource_updated("n://a")
    assert first(events, ResourceUpdated).uri == "n://a"
    client.unsubscribe("n://a")
    server.resource_updated("n://a")
    server.resource_updated("n://end")
    assert only(through(events, ResourceUpdated, uri="n://end"), ResourceUpdated) == [
        ResourceUpdated("n://end")
    ]


def test_a_read_is_cached_where_the_revision_has_hints_until_an_update(server, connect, revision):
    counter = itertools.count()
    server.add_resource(lambda: next(counter), "n://kept", name="kept", cache_ttl=60, cache_scope="public")
    server.add_resource(lambda: next(counter), "n://fresh", name="fresh")
    client = connect(server)
    events = client.events()
    client.subscribe("n://kept")
    assert client.read_resource("n://fresh").text != client.read_resource("n://fresh").text
    before = client.read_resource("n://kept")
    cached = client.read_resource("n://kept").text == before.text
    assert cached == (revision == "2026-07-28")
    assert (before.ttl_ms, before.cache_scope) == ((60_000, "public") if cached else (None, None))
    server.resource_updated("n://kept")
    first(events, ResourceUpdated)
    assert client.read_resource("n://kept").text != before.text


def test_a_cached_read_expires(connect):
    server, counter = Server("test", cache_ttl=0.05), itertools.count()
    server.add_resource(lambda: next(counter), "n://a", name="a")
    client = connect(server)
    assert client.read_resource("n://a").text == "0"
    eventually(lambda: client.read_resource("n://a").text == "1")


def test_a_prompt_takes_typed_arguments_and_gives_messages(server, connect):
    image = models.ImageContent(b"x", "image/png")

    @server.prompt
    def review(code: str, depth: int = 1):
        """Review code."""
        return [f"{code} {depth + 1}", {"role": "assistant", "content": "Gladly."}, image]

    client = connect(server)
    [prompt] = client.prompts()
    assert [(each.name, each.required) for each in prompt.arguments] == [("code", True), ("depth", False)]
    result = client.get_prompt("review", {"code": "pass", "depth": 2})
    assert result.description == "Review code."
    assert [(message.role, message.content) for message in result.messages] == [
        ("user", models.TextContent("pass 3")),
        ("assistant", models.TextContent("Gladly.")),
        ("user", image),
    ]
    for arguments, culprit in (({}, "code"), ({"code": "", "depth": "deep"}, "depth")):
        with pytest.raises(RemoteError, match=culprit):
            client.get_prompt("review", arguments)


def test_a_failing_prompt_or_resource_keeps_its_cause_in_the_log(server, connect, logged_errors):
    def fail():
        raise KeyError("hunter2")

    server.add_prompt(fail)
    server.add_resource(fail, "n://a")
    client = connect(server)
    for method, key in ((client.get_prompt, "fail"), (client.read_resource, "n://a")):
        with pytest.raises(RemoteError) as caught:
            method(key)
        assert caught.value.code == -32603 and "hunter2" not in str(caught.value)
        assert "hunter2" in logged_errors()


def test_completion_comes_from_lists_functions_and_literals(server, connect):
    @server.prompt(complete={"city": ["Oslo", "Osaka", "Rome"], "street": lambda text, got: [got["city"]]})
    def visit(city: str, street: str, by: Literal["bus", "train"], note: str):
        return city

    client = connect(server)
    assert client.complete("city", "os", prompt="visit").values == ["Oslo", "Osaka"]
    assert client.complete("street", prompt="visit", arguments={"city": "Rome"}).values == ["Rome"]
    assert client.complete("by", "t", prompt="visit").values == ["train"]
    assert client.complete("note", prompt="visit").values == []


def test_completion_is_cut_to_a_hundred_values(server, connect):
    server.add_resource(lambda n: n, "n://{n}", name="n", complete={"n": lambda text: range(250)})
    completion = connect(server).complete("n", template="n://{n}")
    assert completion == models.Completion([str(n) for n in range(100)], 250, True)


def test_a_fixed_list_of_suggestions_may_hold_numbers(server, connect):
    server.add_prompt(lambda year: year, name="p", complete={"year": range(1999, 2002)})
    assert connect(server).complete("year", "2", prompt="p").values == ["2000", "2001"]


def test_a_prompt_cannot_send_a_role_that_the_protocol_lacks(server, connect, logged_errors):
    server.add_prompt(lambda: {"role": "system", "content": "Be brief."}, name="brief")
    with pytest.raises(RemoteError, match="internal error"):
        connect(server).get_prompt("brief")
    assert "user or assistant" in logged_errors()
