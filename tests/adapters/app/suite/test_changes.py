import threading

from mcp_adapters import Limits, Server
from mcp_core import CatalogChanged
from tests.adapters.waiting import eventually

from .reading import first, names


def nothing():
    return ""


def test_a_tool_added_by_a_call_is_there_when_the_call_returns(server, connect):
    server.add_tool(lambda: server.add_tool(lambda: "new", name="added"), name="grow")
    client = connect(server)
    assert names(client.tools()) == ["grow"]
    client.call_tool("grow")
    assert client.tool("added") is not None
    assert client.call_tool("added").text == "new"


def test_every_client_hears_of_every_list_even_one_that_began_empty(server, connect):
    clients = [connect(server), connect(server, revisions=None)]
    readers = [client.events() for client in clients]
    for client in clients:
        assert client.tools() + client.prompts() + client.resources() + client.resource_templates() == []
    changes = [
        ("tools", "nothing", server.add_tool, server.remove_tool),
        ("prompts", "nothing", server.add_prompt, server.remove_prompt),
        ("resources", "n://a", lambda f: server.add_resource(f, "n://a"), server.remove_resource),
        (
            "resourceTemplates",
            "n://{a}",
            lambda _: server.add_resource(lambda a: a, "n://{a}", name="a"),
            server.remove_resource,
        ),
    ]
    for _, _, add, _ in changes:
        add(nothing)
    for events in readers:
        added = [first(events, CatalogChanged, initial=False) for _ in changes]
        assert {each.kind: each.added for each in added} == {kind: [key] for kind, key, _, _ in changes}
    for _, key, _, remove in changes:
        assert remove(key) and not remove(key)
    for events in readers:
        removed = [first(events, CatalogChanged) for _ in changes]
        assert {each.kind: each.removed for each in removed} == {kind: [key] for kind, key, _, _ in changes}


def test_a_new_description_is_a_change(server, connect):
    server.add_tool(nothing, description="old")
    client = connect(server)
    client.tools()
    events = client.events()
    server.add_tool(nothing, description="new")
    assert first(events, CatalogChanged, kind="tools") == CatalogChanged("tools", [], [], ["nothing"])
    assert client.tool("nothing").description == "new"


def test_changes_from_many_threads_converge_across_pages(connect):
    server = Server("test", page_size=7, limits=Limits(quiet_period=0.005))
    client = connect(server)
    client.tools()

    def churn(thread):
        for n in range(20):
            server.add_tool(nothing, name=f"t{thread}_{n}")
            if n % 2:
                server.remove_tool(f"t{thread}_{n}")

    threads = [threading.Thread(target=churn, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = {f"t{thread}_{n}" for thread in range(4) for n in range(0, 20, 2)}
    eventually(lambda: set(names(client.tools())) == expected)


def test_editing_a_listed_schema_does_not_change_the_next_listing(server, connect):
    server.add_tool(nothing)
    client = connect(server)
    client.tools()[0].input_schema.clear()
    assert client.tools()[0].input_schema["type"] == "object"
