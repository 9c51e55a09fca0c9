import pytest

from .reading import names


def search(query: str) -> str:
    """Look for something."""
    return query


@pytest.fixture
def client(server, connect):
    server.add_tool(search, annotations={"readOnlyHint": True})
    server.add_prompt(search)
    server.add_resource(lambda: "", "n://a", name="search")
    server.add_resource(search, "n://{query}")
    server.add_tool(lambda: server.add_tool(search, name="added"), name="grow")
    return connect(server)


def test_the_version_changes_when_the_list_does_and_only_then(client):
    tools, prompts = client.tools().version, client.prompts().version
    client.call_tool("search", {"query": ""})
    assert client.tools().version == client.tools(refresh=True).version == tools
    client.call_tool("grow")
    assert client.tools().version > tools
    assert client.prompts().version == prompts


def test_what_a_caller_changes_reaches_no_earlier_or_later_reader(client):
    for read in (client.tools, client.prompts, client.resources, client.resource_templates):
        expected = [item.to_wire() for item in read()]
        earlier, mine = read(), read()
        for item in mine:
            item.name = "mine"
            item.extra["mine"] = True
            if getattr(item, "annotations", None):
                item.annotations.title = "mine"
                item.input_schema["properties"]["query"]["type"] = "mine"
                assert item.to_wire()["inputSchema"]["properties"]["query"]["type"] == "mine"
            for argument in getattr(item, "arguments", ()):
                argument.name = "mine"
        assert set(names(mine)) == {"mine"}
        read().clear()
        assert [item.to_wire() for item in earlier] == [item.to_wire() for item in read()] == expected
