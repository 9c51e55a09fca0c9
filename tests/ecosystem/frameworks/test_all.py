"""What holds in every framework."""

import asyncio
import contextvars
import logging
import re
import subprocess
import sys

import anyio
import pytest

from mcp_adapters import Client, ClientGroup, Context, Limits, Misuse, Server
from mcp_core import models

from .compare import ADA
from .scripted import FRAMEWORKS, LangChain, command
from .shop import PNG, shop

pytestmark = pytest.mark.anyio


@pytest.fixture(params=FRAMEWORKS, ids=lambda framework: type(framework).__name__)
def framework(request):
    return request.param


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)


async def test_one_run_does_everything_against_the_official_sdk(framework, sdk_server, revision, caplog):
    progress, sampled = [], []
    options = {} if isinstance(framework, LangChain) else {"on_elicit": lambda question: ADA}
    model = framework.sampling_model("Bolts hold.", sampled)
    async with framework.ours(
        sdk_server, sampling_model=model, on_progress=progress.append, **options
    ) as ours:
        run = await framework.run(ours, "grow", "order", "work", "crash", "count", "sign", "slogan")
        assert ours.client.revision == revision

    assert "order" not in run.tools[0] and "order" in run.tools[1]
    assert [tools["count"] for tools in run.tools[:2]] == ["Count the stock.", "Count the new stock."]
    assert "order" not in run.tools[4]  # The new process has not grown.
    texts = run.texts
    assert "may have run" in texts.pop(3)
    assert texts == ["grown", "ordered", "worked", "40 bolts", "signed by Ada", "slogan: Bolts hold."]
    assert [(each.progress, each.total, each.message) for each in progress] == [(1, 2, "half")]
    assert len(sampled) == 1 and "Be brief." in sampled[0] and "A slogan, please." in sampled[0]
    assert ("mcp_adapters.remote", logging.WARNING, "low on nuts") in caplog.record_tuples


async def test_a_tool_that_needs_a_task_is_called(framework, revision):
    async with framework.ours(command("task_server.py", revision)) as ours:
        assert (await framework.run(ours, "render")).texts == ["rendered as a task"]


async def test_cancelling_a_run_cancels_its_call(framework, sdk_server, journal):
    async with framework.ours(sdk_server) as ours:
        running = asyncio.create_task(framework.run(ours, "stall"))
        await until(lambda: "stalled" in journal.read_text().split())
        running.cancel()
        await until(lambda: "cancelled" in journal.read_text().split())
        await asyncio.wait([running])
        assert (await framework.run(ours, "count")).texts == ["40 bolts"]


async def test_a_tool_that_goes_while_the_model_thinks_is_an_error_for_the_model(framework, sdk_server):
    async def remove_and_call():
        await ours.client.call_tool("shrink")
        return "count"

    async with framework.ours(sdk_server) as ours:
        run = await framework.run(ours, remove_and_call, "work")
    assert "count" in run.tools[0] and "count" not in run.tools[1]
    assert "count" in run.texts[0] and "bolts" not in run.texts[0]
    assert run.texts[1] == "worked"


async def test_the_model_reads_a_tools_own_error(framework):
    assert "Name a part first." in (await framework.run(framework.ours(shop()), "refuse")).texts[0]


async def test_a_tool_for_an_apps_page_is_kept_from_the_model(framework):
    server = shop()
    server.add_tool(lambda: "", name="scroll", meta={"ui": {"visibility": ["app"]}})
    [tools] = (await framework.run(framework.ours(server))).tools
    assert "count" in tools and "scroll" not in tools


async def test_an_argument_may_have_any_name(framework):
    arguments = {"config": "a", "self": "b", "run_manager": "c"}
    assert (await framework.run(framework.ours(shop()), ("echo", arguments))).texts == ["a b c"]


async def test_a_timeout_says_that_the_call_may_have_run(framework):
    server = Server("slow")
    server.add_tool(anyio.sleep_forever, name="stall")
    async with framework.ours(server, limits=Limits(call_timeout=1)) as ours:
        [text] = (await framework.run(ours, "stall")).texts
    assert "in time" in text and "may have run" in text


async def test_a_silent_call_is_given_as_long_as_by_the_stock_classes(framework):
    assert framework.ours(shop()).client._session.limits.call_timeout == 300


async def test_two_users_on_one_client_get_their_own_questions_and_progress(framework):
    user, heard, both = contextvars.ContextVar("user"), [], asyncio.Barrier(2)
    server = shop()

    @server.tool
    async def work(whose: str, ctx: Context) -> None:
        await ctx.progress(1, message=whose)
        await both.wait()

    async def on_elicit(question):
        await both.wait()
        return {"action": "accept", "content": {"name": user.get()}}

    async def run(name):
        user.set(name)
        ours = framework.ours(
            client,
            sampling_model=framework.sampling_model(f"for {name}", []),
            on_progress=lambda report: heard.append((user.get(), report.message)),
        )
        async with ours:
            return (await framework.run(ours, ("work", {"whose": name}), "sign", "slogan")).texts[1:]

    client = Client(server, on_elicit=on_elicit)
    assert await asyncio.gather(run("Ada"), run("Bo")) == [
        ["signed by Ada", "slogan: for Ada"],
        ["signed by Bo", "slogan: for Bo"],
    ]
    assert sorted(heard) == [("Ada", "Ada"), ("Bo", "Bo")]


async def test_a_sampling_model_gets_every_turn_with_its_images(framework):
    server, sampled = shop(), []

    @server.tool
    async def describe(ctx: Context) -> str:
        turns = [
            models.SamplingMessage("user", models.ImageContent(PNG, "image/png")),
            models.SamplingMessage("assistant", models.TextContent("A screw?")),
            models.SamplingMessage("user", models.TextContent("Look again.")),
        ]
        return (await ctx.sample("describe", turns, max_tokens=20)).text

    ours = framework.ours(server, sampling_model=framework.sampling_model("A bolt.", sampled))
    assert (await framework.run(ours, "describe")).texts == ["A bolt."]
    assert re.search(r"image/png.*A screw\?.*Look again", sampled[0])


async def test_what_a_server_gets_wrong_costs_no_tool_and_no_result(framework):
    async with framework.ours(command("odd_server.py")) as ours:
        [text] = (await framework.run(ours, "odd")).texts
    assert "plain" in text and "hologram" in text


async def test_parallel_calls_of_one_run_can_all_sample(framework, revision):
    model = framework.sampling_model("Bolts hold.", [])
    async with framework.ours(shop(), revisions=[revision], sampling_model=model, on_elicit=print) as ours:
        assert (await framework.run(ours, ["slogan", "slogan"])).texts == ["slogan: Bolts hold."] * 2


async def test_a_clients_owner_keeps_it_open(framework):
    async with Client(shop()) as client:
        async with framework.ours(client) as ours:
            await framework.run(ours, "count")
        assert (await client.call_tool("count")).text == "40 bolts"


async def test_a_group_with_a_dead_server_gives_the_rest_and_says_so(framework, caplog):
    group = ClientGroup({"shop": shop(), "dead": [sys.executable, "-c", ""]}, limits=Limits(backend_wait=60))
    async with framework.ours(group, sampling_model=framework.sampling_model("Bolts hold.", [])) as ours:
        run = await framework.run(ours, "shop__count", "shop__slogan")
    assert run.texts == ["40 bolts", "slogan: Bolts hold."]
    assert ours.stale
    [warning] = [message for message in caplog.messages if "may be incomplete" in message]
    assert "; dead is down (" in warning and "shop is" not in warning


def test_options_that_would_be_ignored_are_refused(framework):
    with pytest.raises(Misuse, match="give headers to the Client"):
        framework.ours(Client(shop()), headers={"a": "b"})
    with pytest.raises(Misuse, match="either sampling_model or on_sample"):
        framework.ours(shop(), sampling_model=framework.sampling_model("", []), on_sample=print)


def test_an_adapter_needs_neither_the_other_frameworks_nor_fastmcp(framework):
    own = {"pydantic_ai": "pydantic_ai", "openai_agents": "agents", "langchain": "langchain"}
    module = framework.ours.__module__
    absent = {"fastmcp", *own.values()} - {own[module.rpartition(".")[2]]}
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {module}"
    subprocess.run([sys.executable, "-c", code], check=True)
