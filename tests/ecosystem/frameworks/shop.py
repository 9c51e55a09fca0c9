"""A server of ours, in this process, for what needs a test's own hand on it."""

from mcp_adapters import Context, Server, ToolError
from mcp_core import models

PNG = b"\x89PNG\r\n\x1a\n"
FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def shop(**options):
    server = Server("shop", instructions="Count before you order.", **options)

    @server.tool(annotations={"readOnlyHint": True})
    async def count() -> str:
        """Count the stock."""
        return "40 bolts"

    @server.tool
    async def refuse() -> str:
        raise ToolError("Name a part first.")

    @server.tool
    async def measure() -> dict[str, int]:
        return {"bolts": 40}

    @server.tool
    async def echo(config: str, self: str, run_manager: str) -> str:
        return f"{config} {self} {run_manager}"

    @server.tool
    async def everything() -> models.CallToolResult:
        return models.CallToolResult(
            [
                models.TextContent("words"),
                models.ImageContent(PNG, "image/png"),
                models.AudioContent(b"RIFF", "audio/wav"),
                models.ResourceLink("shop://manual", "manual"),
                models.EmbeddedResource(models.TextResourceContents("shop://note", "a note")),
                models.EmbeddedResource(
                    models.BlobResourceContents("shop://bill", b"%PDF", "application/pdf")
                ),
            ]
        )

    @server.tool
    async def sign(ctx: Context) -> str:
        return f"signed by {(await ctx.elicit('who', 'Who signs?', FORM)).content['name']}"

    @server.tool
    async def slogan(ctx: Context) -> str:
        return f"slogan: {(await ctx.sample('slogan', 'A slogan, please.', max_tokens=20)).text}"

    return server
