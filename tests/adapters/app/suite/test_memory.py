"""A call's arguments and result are freed when it ends. The garbage collector may not come for long."""

import pytest

from mcp_adapters import Context


@pytest.mark.parametrize("streams", [False, True])
def test_a_call_leaves_no_reference_cycle(server, connect, garbage, streams):
    @server.tool
    def tidy(text: str, ctx: Context) -> str:
        if streams:
            ctx.progress(1)
        return text

    client = connect(server)
    for _ in range(3):
        assert client.call_tool("tidy", {"text": "again"}, on_progress=lambda report: None).text == "again"
    assert [params for params in garbage() if params["name"] == "tidy"] == []
