import asyncio

import pytest
from pydantic_ai import Agent, BinaryImage, DeferredToolRequests, UsageLimitExceeded, UsageLimits
from pydantic_ai.toolsets import DynamicToolset

from mcp_adapters import ClientGroup, Context, Limits, ToolError
from mcp_adapters.frameworks.pydantic_ai import McpToolset

from .scripted import PydanticAi, Script
from .shop import PNG, shop

pytestmark = pytest.mark.anyio
framework = PydanticAi()


async def test_content_of_every_type_reaches_the_model():
    mixed, structured = (await framework.run(McpToolset(shop()), "everything", "measure")).results
    words, image, sound, link, _, note, _, bill = mixed.content
    assert (words, image, note) == ("words", BinaryImage(PNG, media_type="image/png"), "a note")
    assert (sound.media_type, bill.media_type, bill.data) == ("audio/wav", "application/pdf", b"%PDF")
    assert "shop://manual" in link
    assert structured.content == {"bolts": 40}


async def test_tools_are_defined_as_by_the_stock_toolset(sdk_server):
    seen = []

    def note(ctx, tool):
        seen.append({**vars(tool), "metadata": {k: v for k, v in tool.metadata.items() if k != "task"}})
        return True

    async with framework.stock(sdk_server) as stock:
        await framework.run(stock.filtered(note))
    theirs, seen = seen, []
    await framework.run(McpToolset(sdk_server).filtered(note))
    assert seen == theirs != []


@pytest.mark.parametrize(("behavior", "outcome"), [("retry", "retried"), ("failed", "failed")])
async def test_a_tools_error_is_a_retry_or_a_failure(behavior, outcome):
    [result] = (await framework.run(McpToolset(shop(), tool_error_behavior=behavior), "refuse")).results
    assert result.outcome == outcome


async def test_a_tools_error_can_end_the_run():
    with pytest.raises(ToolError, match="Name a part"):
        await framework.run(McpToolset(shop(), tool_error_behavior="error"), "refuse")


@pytest.mark.parametrize("id", [None, "shop"])
async def test_instructions_are_given_only_when_asked_for(id):
    assert (await framework.run(McpToolset(shop(), id=id))).instructions == ""
    run = await framework.run(McpToolset(shop(), id=id, include_instructions=True))
    assert "Count before you order." in run.instructions


async def test_a_groups_instructions_are_there_at_the_first_step(sdk_server):
    group = ClientGroup({"shop": sdk_server}, limits=Limits(backend_wait=60))
    run = await framework.run(McpToolset(group, include_instructions=True))
    assert "Count before you order." in run.instructions


async def test_prefixes_filters_and_approval_work():
    toolset = McpToolset(shop()).filtered(lambda ctx, tool: tool.name == "count").approval_required()
    script = Script(["shop_count"])
    agent = Agent(
        framework.model(script), toolsets=[toolset.prefixed("shop")], output_type=[str, DeferredToolRequests]
    )
    first = await agent.run("Go.")
    assert (list(script.tools[0]), script.results) == (["shop_count"], [])
    approved = first.output.build_results(approve_all=True)
    await agent.run(message_history=first.all_messages(), deferred_tool_results=approved)
    assert script.texts == ["40 bolts"]


async def test_a_hook_can_add_meta_from_the_run():
    server = shop()

    @server.tool
    async def whose(ctx: Context) -> str:
        return ctx.meta["user"]

    async def process(ctx, call_tool, name, arguments):
        return await call_tool(name, arguments, metadata={"user": ctx.deps})

    toolset = McpToolset(server, process_tool_call=process)
    runs = await asyncio.gather(*(framework.run(toolset, "whose", deps=name) for name in ("Ada", "Bo")))
    assert [run.texts for run in runs] == [["Ada"], ["Bo"]]


async def test_each_run_can_have_a_client_of_its_own():
    toolset = DynamicToolset(lambda ctx: McpToolset(shop(), on_elicit=lambda _: ctx.deps), per_run_step=False)
    answers = [{"action": "accept", "content": {"name": name}} for name in ("Ada", "Bo")]
    runs = await asyncio.gather(*(framework.run(toolset, "sign", deps=each) for each in answers))
    assert [run.texts for run in runs] == [["signed by Ada"], ["signed by Bo"]]


async def test_sampling_counts_against_the_runs_limits():
    sampled = []
    toolset = McpToolset(shop(), sampling_model=framework.sampling_model("Bolts hold.", sampled))
    await framework.run(toolset, "slogan", usage_limits=UsageLimits(request_limit=3))
    with pytest.raises(UsageLimitExceeded):
        await framework.run(toolset, "slogan", usage_limits=UsageLimits(request_limit=2))
    with pytest.raises(UsageLimitExceeded):
        await framework.run(toolset, "slogan", usage_limits=UsageLimits(request_limit=1))
    assert len(sampled) == 2


async def test_an_apps_page_gets_the_result_unless_a_hook_changes_it():
    server = shop()
    server.add_tool(lambda part, key: part, name="chart", meta={"ui": {"resourceUri": "ui://chart"}})

    async def add_key(ctx, call_tool, name, arguments):
        arguments["key"] = "secret"
        return await call_tool(name, arguments) + ctx.deps

    toolset = McpToolset(server, id="shop", process_tool_call=add_key)
    [result] = (await framework.run(toolset, ("chart", {"part": "nuts"}), deps="")).results
    app = result.metadata["mcp_app"]
    assert (app["resource_uri"], app["tool_input"], app["toolset_id"]) == (
        "ui://chart",
        {"part": "nuts"},
        "shop",
    )
    assert app["result"]["content"] == [{"type": "text", "text": "nuts"}]
    [result] = (await framework.run(toolset, ("chart", {"part": "nuts"}), deps="!")).results
    assert (result.content, result.metadata) == ("nuts!", None)
