"""Uses the shop in this process, in the environment of its SDK. It fails by its exit status."""

import asyncio

import shop

from mcp_adapters import Client, Limits, Server
from mcp_core import CallError

SAMPLED = {"role": "assistant", "content": {"type": "text", "text": "red"}, "model": "m"}


async def size(params):
    return {"action": "accept", "content": {"size": 9}}


async def colour(params):
    return SAMPLED


async def use(target, prefix, revision):
    answers = {"on_elicit": size, "on_sample": colour, "roots": ["file:///home"]}
    async with Client(target, revisions=[revision], **answers) as client:
        assert (await client.call_tool(f"{prefix}facts")).text == "Ada north None None"
        runs = shop.seen["runs"]
        assert (await client.call_tool(f"{prefix}interview")).text == "9 red file:///home"
        assert shop.seen["runs"] == runs + 1
        assert (await client.read_resource("shop://items/hat")).contents[0].text == "one hat"
        assert (await client.get_prompt(f"{prefix}greet", {"name": "A"})).messages[
            0
        ].content.text == "Greet A"
        await client.tools()
        shop.add(name := f"new{runs}")
        while prefix + name not in [tool.name for tool in await client.tools()]:
            await asyncio.sleep(0.02)


async def hidden_things_do_not_exist():
    mall = Server("mall")
    mall.mount(shop.mcp, "shop")
    mall.visible(lambda principal, kind, item: "prices" not in str(item))
    async with Client(mall) as client:
        assert "shop__total" not in [tool.name for tool in await client.tools()]
        assert (await client.call_tool("shop__counts")).text
        (refused,) = await asyncio.gather(client.call_tool("shop__total"), return_exceptions=True)
        assert isinstance(refused, CallError) and "Unknown tool" in str(refused)


async def waiting_handlers_expire_and_are_bounded(limits, asks):
    async def silence(params):
        asked.append(params)
        await asyncio.sleep(600)

    mall, asked, before = Server("mall", limits=limits), [], shop.seen["cancelled"]
    mall.mount(shop.mcp)
    async with Client(mall, on_elicit=silence) as client:
        for count in range(1, asks + 1):
            await client.start_tool("interview")
            while len(asked) < count and shop.seen["cancelled"] == before:
                await asyncio.sleep(0.02)
        while shop.seen["cancelled"] == before:
            await asyncio.sleep(0.02)
        assert len(asked) < asks or asks == 1


async def main():
    mall = Server("mall")
    mall.mount(shop.mcp, "shop")
    for revision in ("2026-07-28", "2025-11-25"):
        await use(shop.mcp, "", revision)
        await use(mall, "shop__", revision)
    await hidden_things_do_not_exist()
    await waiting_handlers_expire_and_are_bounded(Limits(answer_timeout=0.2), 1)
    await waiting_handlers_expire_and_are_bounded(Limits(waiting_calls=2), 3)


asyncio.run(main())
