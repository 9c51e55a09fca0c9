"""Other people's servers behind a real gateway, their clients in front, and a backend that is killed."""

import collections
import contextlib
import os
import signal

import anyio
import pytest

from mcp_adapters import Client
from mcp_core import CallError
from tests import peers

from .running import ERAS, backend, entry, http_gateway, save, states, until, wait_for

NOTICE = "notifications/tools/list_changed"


async def connect_officially(stack, url, era, heard):
    import mcp

    async def on_message(message):
        heard.append(getattr(message, "method", repr(message)))

    async def on_elicit(context, params):
        return mcp.types.ElicitResult(action="accept", content={"name": "Ada"})

    mode = "auto" if era == ERAS[1] else "legacy"
    client = mcp.Client(url, mode=mode, message_handler=on_message, elicitation_callback=on_elicit)
    await stack.enter_async_context(client)
    assert client.protocol_version == era
    if era == ERAS[1]:
        await stack.enter_async_context(client.listen(tools_list_changed=True))
    return client


def test_official_clients_hear_once_of_twelve_new_tools_and_can_call_them(tmp_path):
    path = tmp_path / "host.json"
    servers = {
        "everything": entry(peers.everything()),
        "v1": entry(peers.script("sdk_v1_server.py")),
        "v2": entry(peers.script("sdk_v2_server.py")),
    }

    async def names(client):
        return {tool.name for tool in (await client.list_tools(cache_mode="bypass")).tools}

    async def text(client, tool, **arguments):
        return (await client.call_tool(tool, arguments)).content[0].text

    async def main(url):
        heard = {era: [] for era in ERAS}
        async with contextlib.AsyncExitStack() as stack:
            clients = [await connect_officially(stack, url, era, heard[era]) for era in ERAS]
            for client in clients:
                assert await text(client, "everything__echo", message="hi") == "Echo: hi"
                for name in ("v1", "v2"):
                    assert await text(client, f"{name}__echo", text="héllo") == "héllo"
                    assert await text(client, f"{name}__elicit") == "Ada is 30"
            await anyio.sleep(0.6)  # Longer than a notice of the backends' arrival can be held back.
            before = [await names(client) for client in clients]
            for notices in heard.values():
                notices.clear()

            save(path, **servers, new=backend("--extra", "12"))
            await until(lambda: all(NOTICE in notices for notices in heard.values()))
            for client, old in zip(clients, before, strict=True):
                assert await names(client) == old | {f"new__tool{number}" for number in range(12)}
                assert await text(client, "new__tool11", text="works") == "works"
            await anyio.sleep(0.6)
            assert heard == {era: [NOTICE] for era in ERAS}

    with http_gateway(save(path, **servers)) as url:
        wait_for(lambda: states(url) == dict.fromkeys(servers, "up"))
        anyio.run(main, url)


def test_killing_a_backend_under_load_fails_only_its_own_calls(tmp_path):
    done, failures = collections.Counter(), []

    async def load(client, name, worker):
        for number in range(2000):
            said = f"{name} {worker} {number}"
            try:
                result = await client.call_tool(f"{name}__echo", {"text": said, "delay": 0.02})
            except CallError as error:
                failures.append((name, str(error)))
                continue
            if result.is_error:
                failures.append((name, result.text))
            else:
                assert result.text == said
                done[name] += 1

    async def main(url):
        async with (
            Client(url, revisions=ERAS[:1]) as old,
            Client(url) as new,
            anyio.create_task_group() as tasks,
        ):
            victim = (await new.call_tool("victim__pid")).text
            doomed = await new.start_tool("victim__hang", {"key": "k"})
            for worker, client in enumerate([old, new] * 2):
                for name in ("victim", "bystander"):
                    tasks.start_soon(load, client, name, worker)
            await until(lambda: min(done["victim"], done["bystander"]) >= 20 and doomed.progress)
            os.kill(int(victim), signal.SIGKILL)
            with anyio.fail_after(30), pytest.raises(CallError) as lost:
                await doomed.result()
            failures.append(("victim", str(lost.value)))  # No other call need have been in flight just then.
            done.clear()
            await until(lambda: min(done["victim"], done["bystander"]) >= 20)
            assert (await new.call_tool("victim__pid")).text != victim
            tasks.cancel_scope.cancel()

    with http_gateway(save(tmp_path / "host.json", victim=backend(), bystander=backend())) as url:
        wait_for(lambda: set(states(url).values()) == {"up"})
        anyio.run(main, url)
    assert {name for name, _ in failures} == {"victim"}
    assert {why for _, why in failures if "The backend victim failed" not in why.replace("'", "")} == set()
