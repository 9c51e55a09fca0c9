import asyncio
import contextlib

import anyio
import pytest

from mcp_adapters import Context, ToolError
from mcp_core import Completed, ConnectionLost, Logged, Progressed
from tests.adapters.waiting import until

pytestmark = pytest.mark.anyio


async def shout(params):
    await anyio.lowlevel.checkpoint()
    return params.messages[0].text.upper()


async def test_an_async_handler_has_the_whole_context(server, client):
    steps = []

    async def step():
        steps.append(1)
        return len(steps)

    @server.tool(task=True, ask_first=True)
    async def work(ctx: Context) -> str:
        n = await ctx.once("n", step)
        try:
            answer = await ctx.elicit("go", "Go?")
            visit = await ctx.elicit_url("url", "Visit.", "https://example.com")
            await ctx.start_task()
            reply, roots = await ctx.sample("word", "hi"), await ctx.roots()
        except Exception:
            return "swallowed"
        return f"{n} {answer.action} {visit.action} {reply.text} {roots[0].uri} {bool(ctx.task_id)}"

    async with client(on_elicit=lambda p: {"action": "accept"}, on_sample=shout, roots=["file:///a"]) as c:
        assert (await c.call_tool("work")).text == "1 accept accept HI file:///a True"


async def test_progress_and_logs_arrive_in_order_ahead_of_the_result(server, client):
    @server.tool
    async def work(ctx: Context):
        await ctx.progress(1)
        await ctx.warning("half way")
        await ctx.progress(2)

    async with client() as c:
        events = c.events()
        await c.call_tool("work")
    kinds = [type(event) async for event in events if isinstance(event, Progressed | Logged | Completed)]
    assert kinds == [Progressed, Logged, Progressed, Completed]


@pytest.mark.parametrize("style", ["task group", "gather"])
async def test_questions_from_child_tasks_suspend_the_handler(server, client, anyio_backend, style):
    @server.tool
    async def work(ctx: Context) -> str:
        replies = {}

        async def ask(word):
            replies[word] = (await ctx.sample(word, word)).text

        if style == "gather" and anyio_backend == "asyncio":
            await asyncio.gather(*map(ask, "abc"))
        else:
            async with anyio.create_task_group() as group:
                for word in "abc":
                    group.start_soon(ask, word)
        return "".join(sorted(replies.values()))

    async with client(on_sample=shout) as c:
        assert (await c.call_tool("work")).text == "ABC"


async def test_async_and_plain_middleware_mix(server, client):
    trail = []

    @server.middleware
    async def outer(ctx, call_next):
        try:
            return await call_next()
        except ToolError as error:
            raise ToolError(f"outer saw {error}") from None

    server.middleware(lambda ctx, call_next: trail.append("plain") or call_next())

    @server.middleware
    async def inner(ctx, call_next):
        trail.append("inner")
        return await call_next()

    @server.tool
    async def work(ctx: Context):
        raise ToolError((await ctx.sample("word", "trouble")).text)

    async with client(on_sample=shout) as c:
        assert (await c.call_tool("work")).text == "outer saw TROUBLE"
    assert trail == ["plain", "inner"] * 2


async def test_async_prompts_resources_completions_and_extensions(server, client):
    heard = []

    async def suggest(text):
        return [f"{text}!"]

    async def echo(word: str):
        return word

    async def take(params):
        heard.append(params["n"])

    server.add_prompt(echo, complete={"word": suggest})
    server.add_resource(lambda word: echo(word), "n://{word}", name="echo")
    server.method("com.example/take")(take)
    server.notification("notifications/com.example/take")(take)
    async with client() as c:
        assert (await c.get_prompt("echo", {"word": "a"})).messages[0].content.text == "a"
        assert (await c.read_resource("n://b")).text == "b"
        assert (await c.complete("word", "c", prompt="echo")).values == ["c!"]
        await c.request("com.example/take", {"n": 1})
        await c.notify("notifications/com.example/take", {"n": 2})
        await until(lambda: heard == [1, 2])


async def test_a_lifespan_holds_background_work_until_the_last_client_leaves(server, client):
    found, steps = anyio.Event(), []

    async def discover():
        await found.wait()
        server.add_tool(lambda: "", name="discovered")
        await anyio.sleep_forever()

    @server.lifespan
    @contextlib.asynccontextmanager
    async def lifespan():
        async with anyio.create_task_group() as group:
            group.start_soon(discover)
            yield
            group.cancel_scope.cancel()
        steps.append("left")

    async with client() as c:
        async with client():
            assert await c.tools() == []
        events = c.events()
        found.set()
        assert (await anext(events)).added == ["discovered"]
        assert not steps
    assert steps == ["left"]


@pytest.mark.parametrize("error", [OSError, SystemExit])
async def test_a_lifespan_that_fails_says_why(server, client, error):
    @server.lifespan
    async def lifespan():
        raise error("no database")
        yield

    with pytest.raises(ConnectionLost, match="no database"):
        await client().connect()


async def test_a_lifespan_that_never_yields_is_refused(server):
    with pytest.raises(TypeError, match="yield"):
        server.lifespan(shout)


async def test_a_callback_that_raises_a_base_exception_still_answers(server, client, logged_errors):
    errors = [asyncio.CancelledError, SystemExit]

    async def on_sample(params):
        raise errors.pop()

    @server.tool
    async def work(ctx: Context):
        await ctx.sample("word", "hi")

    async with client(on_sample=on_sample) as c:
        for name in ("SystemExit", "CancelledError"):
            call = await c.start_tool("work")
            await until(lambda call=call: call.done())
            assert name in logged_errors()
