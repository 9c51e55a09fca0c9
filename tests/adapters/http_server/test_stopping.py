import json
import socket

import pytest

from mcp_adapters.sockets import listen

from .running import curl, fetch, initialize, messages, posting, process, served

EVENTS = ["-H", "Accept: application/json, text/event-stream"]
PROGRESS = {"progressToken": 1}


@pytest.mark.parametrize("host", ["asyncio", "speed", "trio", "uvicorn", "starlette"])
def test_sigterm_finishes_a_running_call_and_ends_open_streams(host):
    with served(host) as server:
        url, session = server.url, initialize(server.url)
        with (
            process(curl(url, *session)) as own,
            process(curl(url.replace("/mcp", "/sse"))) as legacy,
        ):
            assert (own.stdout.readline(), legacy.stdout.readline()) == (":\n", "event: endpoint\n")
            with process(
                curl(url, *session, *EVENTS, *posting("tools/call", name="nap", _meta=PROGRESS))
            ) as call:
                assert next(messages(call.stdout))["method"] == "notifications/progress"
                server.terminate()
                [response] = messages(call.stdout)
                assert response["result"]["content"][0]["text"] == "rested"
                assert [client.wait() for client in (own, legacy, call)] == [0, 0, 0]
        assert server.wait(20) == (-15 if host in ("uvicorn", "starlette") else 0)  # uvicorn raises it again.
    assert server.log == "cleaned up\n"


@pytest.mark.parametrize("host", ["trio", "starlette"])
def test_a_stateless_client_that_is_killed_stops_its_handler(host):
    def call(name):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        headers = ["MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", f"Mcp-Name: {name}"]
        options = [part for header in headers for part in ("-H", header)]
        return [*options, *posting("tools/call", name=name, _meta=meta | PROGRESS)]

    with served(host) as server:
        with process(curl(server.url, *EVENTS, *call("hang"))) as client:
            next(messages(client.stdout))
        answer = json.loads(fetch(server.url, *call("await_cancellation")))
    assert answer["result"]["content"][0]["text"] == "cancelled"


def test_an_address_that_cannot_be_resolved_is_explained(monkeypatch):
    def bind(self, address):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket.socket, "bind", bind)
    with pytest.raises(OSError, match=r"^could not listen on localhost:0: Name or service not known$"):
        listen("localhost:0")
