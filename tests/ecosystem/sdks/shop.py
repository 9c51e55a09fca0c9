"""A high-level server, for the SDK that $SDK names. It knows nothing of mcp-sansio."""

import asyncio
import contextlib
import contextvars
import os
import warnings
from typing import Annotated

from mcp import types
from mcp.shared.exceptions import UrlElicitationRequiredError
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

warnings.simplefilter("ignore")
SDK, AUTH = os.environ["SDK"], os.environ.get("AUTH")
seen = {"runs": 0, "cancelled": 0}
# The handlers of the SDK 2.x do not inherit what its lifespan sets.
region = contextvars.ContextVar("region", default="north" if SDK == "v2" else "unset")
background = set()


@contextlib.asynccontextmanager
async def lifespan(server):
    region.set("north")
    yield {"owner": "Ada"}


options = {"instructions": "Buy things.", "lifespan": lifespan, "website_url": "https://shop.example/"}
if SDK == "fastmcp":
    from fastmcp import Context, FastMCP
    from fastmcp.server.auth import RemoteAuthProvider
    from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
    from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
    from fastmcp.server.dependencies import get_access_token
    from fastmcp.server.middleware import Middleware

    tokens = {name: {"client_id": name, "scopes": ["buy"]} for name in ("ann", "bob")}
    tokens["weak"] = {"client_id": "weak", "scopes": []}
    auth = {"tokens": StaticTokenVerifier(tokens, required_scopes=["buy"]), "issuer": InMemoryOAuthProvider()}
    auth["remote"] = RemoteAuthProvider(
        auth["tokens"], ["https://issuer.example"], "https://shop.example", challenge_scopes=["api://buy"]
    )
    mcp = FastMCP("shop", version="7", auth=auth.get(AUTH), list_page_size=5, **options)
    low = mcp._mcp_server

    class Tenants(Middleware):
        async def on_list_prompts(self, context, call_next):
            request = context.fastmcp_context.request_context.request
            return [] if request and request.headers.get("x-tenant") == "none" else await call_next(context)

    mcp.add_middleware(Tenants())

    @mcp.tool(auth=lambda context: context.token is not None and context.token.client_id == "ann")
    def anns() -> str:
        return "hers"

else:
    from mcp.server.auth.middleware.auth_context import get_access_token
    from mcp.server.auth.provider import AccessToken
    from mcp.server.auth.settings import AuthSettings

    class Verifier:
        async def verify_token(self, token):
            if token in ("ann", "bob", "weak"):
                return AccessToken(token=token, client_id=token, scopes=[] if token == "weak" else ["buy"])

    if AUTH:
        options["auth_server_provider" if AUTH == "issuer" else "token_verifier"] = Verifier()
        options["auth"] = AuthSettings(
            issuer_url="https://issuer.example",
            resource_server_url="https://shop.example" if AUTH == "remote" else None,
            required_scopes=["buy"],
            **({"scopes_supported": ["api://buy"]} if (SDK, AUTH) == ("v2", "remote") else {}),
        )
    if SDK == "v2":
        from mcp.server.mcpserver import Context, MCPServer

        mcp = MCPServer("shop", version="7", **options)
        low = mcp._lowlevel_server
    else:
        from mcp.server.fastmcp import Context, FastMCP

        mcp = FastMCP("shop", log_level="ERROR", **options)
        low = mcp._mcp_server
        low.version = "7"


class Size(BaseModel):
    size: int


@mcp.tool()
def total(prices: list[float], tax: int = 0) -> Size:
    return Size(size=int(sum(prices)) + tax)


@mcp.tool()
def fail() -> str:
    raise ValueError("out of stock")


@mcp.tool()
async def facts(ctx: Context) -> str:
    request, token = ctx.request_context.request, get_access_token()
    tenant = request and request.headers.get("x-tenant")
    return (
        f"{ctx.request_context.lifespan_context['owner']} {region.get()} {tenant} {token and token.client_id}"
    )


@mcp.tool()
async def work(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    await ctx.warning("nearly")
    return "done"


@mcp.tool()
async def stall(ctx: Context) -> str:
    try:
        await ctx.report_progress(1)
        await asyncio.sleep(600)
    finally:
        seen["cancelled"] += 1


@mcp.tool()
async def counts() -> str:
    return f"{seen['runs']} {seen['cancelled']}"


@mcp.tool()
async def interview(ctx: Context) -> str:
    seen["runs"] += 1
    try:
        size = (await ctx.elicit("Which size?", Size)).data.size
    except asyncio.CancelledError:
        seen["cancelled"] += 1
        raise
    hello = types.SamplingMessage(role="user", content=types.TextContent(type="text", text="Colour?"))
    sampled, roots = await asyncio.gather(
        ctx.session.create_message([hello], max_tokens=5), ctx.session.list_roots()
    )
    return f"{size} {sampled.content.text} {roots.roots[0].uri}"


@mcp.tool()
async def pay(ctx: Context) -> str:
    seen["runs"] += 1
    return (await ctx.session.elicit_url("Pay here.", "https://pay.example/1", "payment")).action


@mcp.tool()
async def log_in() -> str:
    visit = {"mode": "url", "message": "Log in.", "url": "https://login.example/", "elicitationId": "login"}
    raise UrlElicitationRequiredError([types.ElicitRequestURLParams.model_validate(visit)])


@mcp.tool()
async def ship(zone: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Zone"})]) -> str:
    return zone


def add(name):
    def extra() -> str:
        return name

    mcp.tool(name=name)(extra)


@mcp.tool()
async def grow() -> str:
    for name in ("a", "b", "c"):
        add(name)
    return "grown"


@mcp.tool()
async def grow_later() -> str:
    async def later():
        await asyncio.sleep(0.2)
        await asyncio.to_thread(add, "late")

    background.add(asyncio.create_task(later()))
    return "soon"


@mcp.tool()
async def shrink() -> str:
    (mcp.local_provider if SDK == "fastmcp" else mcp).remove_tool("fail")
    return "shrunk"


@mcp.tool()
async def restock(ctx: Context) -> str:
    for _ in range(3):
        await ctx.session.send_prompt_list_changed()
        if SDK == "v2":
            await ctx.notify_resource_updated("shop://stock")
        else:
            await ctx.session.send_resource_updated("shop://stock")
    return "restocked"


@mcp.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


@mcp.resource("shop://stock")
def stock() -> str:
    return "12"


@mcp.resource("shop://items/{name}")
def item(name: str) -> str:
    return f"one {name}"


@mcp.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[argument.value + "da"])


@mcp.custom_route("/version", ["GET"])
async def version(request):
    return JSONResponse({"version": 7, "asked": request.query_params.get("by")})


if SDK != "v1":

    async def double(ctx, params):
        return {"size": params.size * 2}

    low.add_request_handler("shop/double", Size, double)

    @mcp.tool()
    async def by_rounds(ctx: Context) -> str | types.InputRequiredResult:
        if not ctx.input_responses:
            form = types.ElicitRequestFormParams(message="Size?", requested_schema=Size.model_json_schema())
            asked = {"size": types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=asked, request_state="mine")
        return f"{ctx.request_state} {ctx.input_responses['size'].content['size']}"


if __name__ == "__main__":
    mcp.run()
