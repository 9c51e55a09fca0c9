"""A call keeps the headers of the HTTP request that carried it."""

from types import SimpleNamespace

import pytest

from mcp_core import Entry, Hub, ServerSession

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo"}}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "0"}}


def receive(**options):
    hub = Hub({"name": "s"}, seed=bytes(32))
    hub.put(Entry("tools", {"name": "echo", "inputSchema": {"type": "object"}}), now=0)
    session = ServerSession(hub)
    session.receive({**CALL, "method": "initialize", "params": HELLO}, now=0)
    return session.receive(CALL, now=0, **options)


def test_headers_are_found_in_any_letter_case_and_cannot_be_changed():
    headers = receive(via=SimpleNamespace(headers={"x-tenant": "acme"})).headers
    assert (headers["X-Tenant"], headers.get("x-other"), len(headers)) == ("acme", None, 1)
    assert "X-TENANT" in headers and dict(headers) == {"x-tenant": "acme"}
    with pytest.raises(TypeError):
        headers["x-tenant"] = "other"


def test_printing_the_headers_shows_no_value():
    shown = str(receive(via=SimpleNamespace(headers={"x-api-key": "hunter2"})).headers)
    assert "x-api-key" in shown and "hunter2" not in shown


def test_a_call_that_came_without_http_has_no_headers():
    assert receive().headers == {}
