"""An application's own extension with a list, on a `Server` and a `Client`."""

import anyio
import attrs
import pytest

from mcp_adapters import CatalogChanged, Client, Context, Limits, Misuse, Notified, Server, threads
from mcp_core import Extension, list_kind

PINS = list_kind("pins", "com.example/pins/list", "id", notice="notifications/pins/changed", filter="pins")
BOARD = Extension("com.example/pins", {"listChanged": True}, lists=[PINS])


def test_its_list_is_filtered_and_stays_true(server, revision):
    server.add_extension(BOARD)
    server.add_item(PINS, {"id": "secret"})
    server.visible(lambda principal, kind, item: (kind, item) != ("pins", {"id": "secret"}))
    server.method("com.example/pins/add", extension=BOARD.identifier)(lambda pin: server.add_item(PINS, pin))
    with threads.Client(server, revisions=[revision], extensions={BOARD.identifier: {}}) as client:
        assert client.read_list(BOARD, "pins") == []
        client.request("com.example/pins/add", {"id": "milk"})
        assert client.read_list(BOARD, "pins") == [{"id": "milk"}]
        events = client.events()
        assert server.remove_item(PINS, "milk") and not server.remove_item(PINS, "milk")
        while not (isinstance(event := events.get(20), CatalogChanged) and event.removed):
            pass
        assert (event.kind, event.removed) == ("pins", ["milk"])


def test_it_can_be_withdrawn_and_stays_out_of_an_outer_server(server):
    server.add_extension(BOARD)
    server.add_item(PINS, {"id": "milk"})
    (outer := Server("outer")).mount(server)
    with threads.Client(outer) as client:
        assert BOARD.identifier not in client.server_extensions
    server.remove_extension(BOARD.identifier)
    with pytest.raises(Misuse, match="add_extension"):
        server.add_item(PINS, {"id": "milk"})
    server.add_extension(BOARD)
    with threads.Client(server) as client:
        assert client.read_list(BOARD, "pins") == []


@pytest.mark.anyio
async def test_its_stream_holds_no_running_slot():
    server, follow = Server("board", limits=Limits(running_calls=1)), "com.example/pins/follow"
    server.add_extension(attrs.evolve(BOARD, streams=[follow]))
    server.add_tool(lambda: "done", name="other")

    @server.method(follow, extension=BOARD.identifier)
    async def stream(params: dict, ctx: Context) -> dict:
        await ctx.notify("notifications/pins/added", {"id": "milk"})
        await anyio.sleep_forever()

    with anyio.fail_after(20):
        async with (
            Client(server, extensions={BOARD.identifier: {}}) as client,
            anyio.create_task_group() as tasks,
        ):
            events = client.events()
            tasks.start_soon(client.request, follow)
            while not isinstance(event := await events.get(), Notified):
                pass
            assert (event.params["id"], (await client.call_tool("other")).text) == ("milk", "done")
            tasks.cancel_scope.cancel()


def test_targets_are_refused_since_a_server_takes_functions(server):
    with pytest.raises(Misuse, match=r"server\.method"):
        server.add_extension(attrs.evolve(BOARD, methods={"com.example/pins/add": print}))
