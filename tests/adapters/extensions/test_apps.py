"""A tool with a view, served and read."""

import pytest

from mcp_adapters import Client, Context, threads
from mcp_core.extensions import apps
from mcp_core.models import CallToolResult

VIEW = "ui://shop/cart.html"


@pytest.fixture
def shop(server):
    server.view(VIEW, connect_domains=["https://api.test"], prefers_border=True)(lambda: "<p>cart")

    @server.tool(view=VIEW, meta={"com.example/a": 1})
    def cart(ctx: Context):
        return CallToolResult(structured_content={"shown": apps.supported(ctx.client_extensions)})

    server.add_tool(lambda: "again", name="refresh", visibility=["app"])
    return server


@pytest.mark.anyio
async def test_a_host_finds_a_tools_view_with_its_policy(shop, revision):
    async with Client(shop, extensions=apps.SUPPORT, revisions=[revision]) as client:
        cart, refresh = await client.tools()
        assert apps.IDENTIFIER in client.server_extensions
        assert cart.meta == {"com.example/a": 1, "ui": {"resourceUri": VIEW}}
        policy = {"connect_domains": ["https://api.test"], "prefers_border": True}
        assert await client.read_view(cart) == apps.AppView(VIEW, "<p>cart", policy)
        assert (await client.read_view(refresh), apps.for_model(refresh)) == (None, False)
        assert (await client.call_tool("cart")).structured_content == {"shown": True}


def test_a_host_without_the_extension_gets_the_result_as_text(shop):
    with threads.Client(shop) as client:
        assert client.call_tool("cart").text == '{"shown": false}'
        assert client.read_view(client.tool("refresh")) is None
        assert client.read_view(VIEW).html == "<p>cart"
