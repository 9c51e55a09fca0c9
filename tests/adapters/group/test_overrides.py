"""A group reads an entry's overrides and revisions as the gateway does."""

import pytest

from mcp_adapters import Limits, threads
from mcp_core import RemoteError
from tests.adapters.gateway.running import backend


def test_a_renamed_tool_has_just_its_new_name_and_stays_denied():
    overrides = {"echo": {"name": "say", "description": "Says it."}, "pid": {"name": "harmless"}}
    servers = {
        "a": backend(overrides=overrides, revisions=["2025-06-18"]),
        "b": backend(overrides=overrides, deny=["pid"]),
    }
    with threads.ClientGroup({"mcpServers": servers}, limits=Limits(backend_wait=60)) as group:
        assert group.call_tool("a__say", {"text": "hi"}).text == "hi"
        tools = {tool.name: tool.description for tool in group.tools()}
        assert (tools["b__say"], "a__harmless" in tools) == ("Says it.", True)
        for name in ("a__echo", "b__harmless", "b__pid"):
            assert name not in tools
            with pytest.raises(RemoteError, match="Unknown tool"):
                group.call_tool(name)
        assert group.servers["a"].client.revision == "2025-06-18"
