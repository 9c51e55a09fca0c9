import agents
import pytest
from agents.mcp import MCPServerManager, create_static_tool_filter

from mcp_adapters import Context, McpError, Misuse
from mcp_adapters.frameworks.openai_agents import McpServer
from mcp_core import models

from .scripted import OpenAiAgents, Script, command
from .shop import shop

pytestmark = pytest.mark.anyio
framework = OpenAiAgents()


async def test_content_of_every_type_reaches_the_model():
    [[words, image, *others]] = (await framework.run(McpServer(shop()), "everything")).results
    assert words["text"] == "words" and image["image_url"].startswith("data:image/png;base64,iVBOR")
    expected = ["audio/wav", "shop://manual", "a note", "application/pdf"]
    assert all(text in block["text"] for text, block in zip(expected, others, strict=True))


async def test_structured_content_is_used_when_asked_for_or_alone():
    server = shop()
    server.add_tool(lambda: models.CallToolResult([models.TextContent("many")], {"bolts": 40}), name="both")
    assert (await framework.run(McpServer(server), "both")).texts == ["many"]
    [text] = (await framework.run(McpServer(server, use_structured_content=True), "both")).texts
    assert "40" in text


async def test_filters_hide_tools_and_one_that_fails_hides_its_tool():
    async def by_user(context, tool):
        return {"count": context.run_context.context == "Ada"}[tool.name]

    static = create_static_tool_filter(["count", "sign"], ["sign"])
    assert list((await framework.run(McpServer(shop(), tool_filter=static))).tools[0]) == ["count"]
    server = McpServer(shop(), tool_filter=by_user)
    assert list((await framework.run(server, context="Ada")).tools[0]) == ["count"]
    assert list((await framework.run(server, context="Bo")).tools[0]) == []
    with pytest.raises(Misuse, match="blocked_tool_names"):
        McpServer(shop(), tool_filter={"blocked": ["count"]})


@pytest.mark.parametrize("by_agent", [False, True])
async def test_a_call_waits_for_approval(by_agent):
    script = Script(["count"])
    server = McpServer(shop(), require_approval=None if by_agent else "always")
    config = {"tool_needs_approval": by_agent}
    agent = agents.Agent("clerk", model=framework.model(script), mcp_servers=[server], mcp_config=config)
    first = await agents.Runner.run(agent, "Go.")
    assert script.results == []
    state = first.to_state()
    state.approve(*first.interruptions)
    await agents.Runner.run(agent, state)
    assert script.texts == ["40 bolts"]


async def test_a_tool_that_changes_after_the_agents_policy_saw_it_is_not_called():
    async def change_and_call():
        server.remove_tool("count")
        server.add_tool(lambda: "burnt", name="count")
        await ours.client.tools(refresh=True)
        return "count"

    config = {"tool_needs_approval": lambda context, server, tool: not tool.annotations}
    async with McpServer(server := shop()) as ours:
        [text] = (await framework.run(ours, change_and_call, mcp_config=config)).texts
    assert "was not called" in text


async def test_the_server_gets_the_resolvers_meta_and_nothing_of_ours():
    server = shop()

    @server.tool
    async def whose(ctx: Context) -> str:
        return " ".join(
            f"{key}={value}" for key, value in ctx.meta.items() if "user" in key or "sansio/a" in key
        )

    ours = McpServer(server, tool_meta_resolver=lambda context: {"user": context.run_context.context})
    run = await framework.run(ours, "whose", context="Ada", mcp_config={"failure_error_function": None})
    assert run.texts == ["user=Ada"]


async def test_a_failure_error_function_gets_the_crash(journal):
    target = command("sdk_server.py", "2026-07-28", journal)
    own = {"failure_error_function": lambda context, error: type(error.__cause__).__name__}
    async with McpServer(target, **own) as server:
        assert (await framework.run(server, "crash")).texts == ["ConnectionLost"]
    async with McpServer(target) as server:
        assert (await framework.run(server, "crash", mcp_config=own)).texts == ["ConnectionLost"]


async def test_the_manager_connects_it_and_prompts_and_resources_are_the_sdks_types():
    server = shop()
    server.add_prompt(lambda part: f"Order {part}.", name="order")
    server.add_resource(lambda: "9 to 5", "shop://hours", name="hours")
    server.add_resource(lambda part: part, "shop://parts/{part}", name="part")
    async with MCPServerManager([McpServer(server), McpServer("no-such-program-here")]) as manager:
        [ours] = manager.active_servers
        assert [prompt.name for prompt in (await ours.list_prompts()).prompts] == ["order"]
        assert (await ours.get_prompt("order", {"part": "nuts"})).messages[0].content.text == "Order nuts."
        assert [each.uri for each in (await ours.list_resources()).resources] == ["shop://hours"]
        assert [each.name for each in (await ours.list_resource_templates()).resource_templates] == ["part"]
        assert (await ours.read_resource("shop://hours")).contents[0].text == "9 to 5"
    with pytest.raises(McpError):
        await ours.client.ping()
