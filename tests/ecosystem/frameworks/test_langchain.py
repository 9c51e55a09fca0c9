import asyncio

import anyio
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.types import Command

from mcp_adapters import Client, ClientGroup, Context, Misuse
from mcp_adapters.frameworks.langchain import McpMiddleware

from .scripted import GO, THREAD, LangChain, Script, answer, command
from .shop import FORM, shop

pytestmark = pytest.mark.anyio
framework = LangChain()


def agent_for(script, *middleware, tools=(), saver=None, **options):
    saver = saver or InMemorySaver()
    return create_agent(framework.model(script), tools, middleware=middleware, checkpointer=saver, **options)


async def test_content_of_every_type_reaches_the_model():
    run = await framework.run(McpMiddleware(shop()), "everything", "measure", "refuse")
    mixed, structured, _ = run.results
    media = [(block["type"], block["mime_type"]) for block in mixed.content if block["type"] != "text"]
    assert media == [("image", "image/png"), ("file", "audio/wav"), ("file", "application/pdf")]
    assert all(text in mixed.text for text in ("words", "shop://manual", "a note"))
    assert structured.artifact == {"structured_content": {"bolts": 40}}
    assert [each.status for each in run.results] == ["success", "success", "error"]


async def test_tools_and_interrupts_have_the_stock_adapters_form(journal):
    async def described(tools):
        state = await agent_for(Script(["sign"]), tools=tools).ainvoke(GO, THREAD)
        return [(t.name, t.description, t.args_schema, t.metadata) for t in tools], state["__interrupt__"][
            0
        ].value

    target = command("sdk_server.py", "2026-07-28", journal)
    async with framework.stock(target) as stock, McpMiddleware(target) as ours:
        assert await described(await ours.list_tools()) == await described(stock)


async def test_a_resumed_call_goes_on_and_does_not_start_again(revision):
    server, starts = shop(), []

    @server.tool
    async def both(ctx: Context) -> str:
        await ctx.once("start", lambda: starts.append(1))
        names = [
            (await ctx.elicit(key, f"Who is {key}?", FORM)).content["name"] for key in ("first", "second")
        ]
        return " and ".join(names)

    async with McpMiddleware(server, revisions=[revision]) as ours:
        agent = agent_for(script := Script(["both"]), ours)
        state = await agent.ainvoke(GO, THREAD)
        for name in ("Ada", "Bo"):
            state = await agent.ainvoke(answer(state, name=name), THREAD)
    assert (script.texts, starts) == (["Ada and Bo"], [1])


async def test_an_answer_that_does_not_fit_is_asked_for_again(revision):
    async with McpMiddleware(shop(), revisions=[revision]) as ours:
        agent = agent_for(script := Script(["sign"]), ours)
        state = await agent.ainvoke(GO, THREAD)
        state = await agent.ainvoke(answer(state, name=7), THREAD)
        assert "does not fit" in state["__interrupt__"][0].value["error"]
        state = await agent.ainvoke(Command(resume="yes"), THREAD)
        await agent.ainvoke(answer(state, name="Ada"), THREAD)
    assert script.texts == ["signed by Ada"]


async def test_another_client_resumes_a_thread_where_the_revision_allows(revision):
    server, saver, script = shop(), InMemorySaver(), Script(["sign"])
    async with McpMiddleware(server, revisions=[revision]) as ours:
        state = await agent_for(script, ours, saver=saver).ainvoke(GO, THREAD)
    async with McpMiddleware(server, revisions=[revision]) as ours:
        await agent_for(script, ours, saver=saver).ainvoke(answer(state, name="Ada"), THREAD)
    assert ("signed by Ada" if revision == "2026-07-28" else "may have run") in script.texts[0]


@pytest.mark.parametrize("source", [shop, lambda: Client(shop()), lambda: ClientGroup({"s": shop()})])
async def test_two_threads_are_each_asked_their_own_question(source):
    async with McpMiddleware(source()) as ours:
        [name] = [each.name for each in await ours.list_tools() if each.name.endswith("sign")]
        scripts = {user: Script([name]) for user in ("Ada", "Bo")}
        agents = {user: agent_for(script, ours) for user, script in scripts.items()}
        states = await asyncio.gather(*(agent.ainvoke(GO, THREAD) for agent in agents.values()))
        for user, state in reversed([*zip(agents, states, strict=True)]):
            await agents[user].ainvoke(answer(state, name=user), THREAD)
    assert [script.texts for script in scripts.values()] == [["signed by Ada"], ["signed by Bo"]]


async def test_one_users_answer_never_goes_to_anothers_call_where_the_wire_cannot_tell():
    async with McpMiddleware(shop(), revisions=["2025-11-25"]) as ours:
        ada = agent_for(adas := Script(["sign"]), ours)
        waiting = await ada.ainvoke(GO, THREAD)
        bos = await framework.run(ours, "sign")
        await ada.ainvoke(answer(waiting, name="Eve"), THREAD)
    assert adas.texts == ["signed by Eve"]
    assert "cannot tie to one call" in bos.texts[0]


async def test_streamable_http_tells_whose_question_it_is_in_the_handshake_era():
    async with anyio.create_task_group() as tasks:
        url = await tasks.start(shop().serve_http, 0)
        async with McpMiddleware(url, revisions=["2025-11-25"]) as ours:
            run = await framework.run(ours, ["sign", "sign"])
        tasks.cancel_scope.cancel()
    assert run.texts == ["signed by Ada"] * 2


async def test_parallel_calls_interrupt_together():
    run = await framework.run(McpMiddleware(shop()), ["sign", "count", "sign"])
    assert run.texts == ["signed by Ada", "40 bolts", "signed by Ada"]


async def test_a_filter_hides_a_tool_from_one_user_and_refuses_its_call():
    ours = McpMiddleware(shop(), tool_filter=lambda user, tool: user == "Ada" or tool.name != "count")
    ada, bo = await asyncio.gather(*(framework.run(ours, "count", context=user) for user in ("Ada", "Bo")))
    assert ada.texts == ["40 bolts"]
    assert "count" not in bo.tools[0] and bo.results[0].status == "error"
    with pytest.raises(Misuse, match="plain function"):
        McpMiddleware(shop(), tool_filter=asyncio.sleep)


async def test_a_call_waits_for_approval():
    agent = agent_for(
        script := Script(["count"]), HumanInTheLoopMiddleware({"count": True}), McpMiddleware(shop())
    )
    assert "__interrupt__" in await agent.ainvoke(GO, THREAD)
    await agent.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert script.texts == ["40 bolts"]


async def test_a_reviewer_can_edit_the_arguments():
    script = Script([("echo", {"config": "a", "self": "b", "run_manager": "c"})])
    agent = agent_for(script, McpMiddleware(shop()), HumanInTheLoopMiddleware({"echo": True}))
    await agent.ainvoke(GO, THREAD)
    edited = {"name": "echo", "args": {"config": "x", "self": "y", "run_manager": "z"}}
    await agent.ainvoke(Command(resume={"decisions": [{"type": "edit", "edited_action": edited}]}), THREAD)
    assert script.texts[0].endswith("x y z")


async def test_the_agents_own_tool_keeps_its_name_and_two_middlewares_combine():
    @tool
    def count() -> str:
        """Our own."""
        return "our own"

    other = shop()
    other.add_tool(lambda: "weighed", name="weigh")
    script = Script(["count", "weigh"])
    await agent_for(script, McpMiddleware(shop()), McpMiddleware(other), tools=[count]).ainvoke(GO, THREAD)
    assert (script.tools[0]["count"], script.texts) == ("Our own.", ["our own", "weighed"])


async def test_instructions_follow_the_system_prompt():
    ours = McpMiddleware(shop(), include_instructions=True)
    await agent_for(script := Script([]), ours, system_prompt="Be kind.").ainvoke(GO, THREAD)
    assert script.instructions.startswith("Be kind.") and script.instructions.endswith(
        "Count before you order."
    )


async def test_a_stream_has_progress_and_nothing_of_sampling_or_of_the_inner_graph():
    server = shop()

    @server.tool
    async def work(ctx: Context) -> None:
        await ctx.progress(1, message="half")

    ours = McpMiddleware(
        server,
        sampling_model=framework.sampling_model("Bolts hold.", []),
        on_progress=lambda report: get_stream_writer()(report.message),
    )
    stream = agent_for(Script(["work", "slogan"]), ours).astream(
        GO, THREAD, stream_mode=["custom", "updates", "messages"]
    )
    seen = [each async for each in stream]
    assert [data for mode, data in seen if mode == "custom"] == ["half"]
    assert {node for mode, data in seen if mode == "updates" for node in data} == {"model", "tools"}
    assert "Bolts hold." not in [data[0].text for mode, data in seen if mode == "messages"]
