"""`Client(Gateway(...))`: one client over many servers, and edits while it runs."""

import socket
import threading

import anyio
import pytest

from mcp_adapters import Client, Gateway, HttpSettings, Limits, threads
from mcp_core import Misuse

from .running import backend, get, is_running, save, until, wait_for

PATIENT = Limits(backend_wait=60)


async def text(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).text


async def backends(client):
    return {tool.name.partition("__")[0] for tool in await client.tools()}


@pytest.mark.parametrize("runtime", ["asyncio", "trio"])
def test_closing_ends_each_backend_and_what_it_started(runtime):
    async def main():
        async with Client(Gateway({"servers": {"a": backend()}}, limits=PATIENT)) as client:
            pids = [await text(client, "a__pid"), await text(client, "a__spawn")]
            assert all(map(is_running, pids))
        return pids

    assert not any(map(is_running, anyio.run(main, backend=runtime)))


def test_the_blocking_client_follows_edits_and_leaves_nothing_behind(tmp_path):
    path = tmp_path / "host.json"
    with threads.Client(Gateway(save(path, a=backend()), limits=PATIENT)) as client:
        pids = [client.call_tool(name).text for name in ("a__pid", "a__spawn")]
        save(path, a=backend(), b=backend("--extra", "1"))
        wait_for(lambda: "b__tool0" in [tool.name for tool in client.tools()])
        assert client.call_tool("b__tool0", {"text": "hi"}).text == "hi"
    assert not any(map(is_running, pids))
    wait_for(lambda: "mcp-config" not in [thread.name for thread in threading.enumerate()])


def test_a_lazy_backend_s_process_ends_while_it_is_idle_and_another_serves_the_next_call():
    gateway = Gateway(
        {"servers": {"a": backend(lazy=True)}}, limits=Limits(backend_wait=60, backend_idle=0.3)
    )
    with threads.Client(gateway) as client:
        tools, first = client.tools(), client.call_tool("a__pid").text
        wait_for(lambda: not is_running(first))
        assert client.tools(refresh=True).version == tools.version
        assert client.call_tool("a__echo", {"text": "slow", "delay": 0.7}).text == "slow"
        second = client.call_tool("a__pid").text
    assert second != first and not is_running(second)


def test_each_client_in_process_has_backends_and_roots_of_its_own():
    gateway = Gateway({"servers": {"a": backend("--revision", "2025-11-25")}}, limits=PATIENT)

    async def main():
        async with Client(gateway, roots=["file:///1"]) as one, Client(gateway, roots=["file:///2"]) as two:
            assert [await text(client, "a__roots") for client in (one, two)] == ["file:///1", "file:///2"]
            assert await text(one, "a__pid") != await text(two, "a__pid")

    anyio.run(main)


def test_a_backend_gets_its_own_variables_and_none_of_the_hosts_secrets(monkeypatch):
    monkeypatch.setenv("HOSTS_SECRET", "not for backends")
    monkeypatch.setenv("GIVEN", "on purpose")
    with threads.Client(
        Gateway({"servers": {"a": backend(env={"MINE": "${GIVEN}"})}}, limits=PATIENT)
    ) as client:
        seen = client.call_tool("a__environment").structured_content
    assert seen["MINE"] == "on purpose"
    assert "PATH" in seen
    assert not {"HOSTS_SECRET", "GIVEN"} & seen.keys()


def test_edits_apply_and_broken_ones_keep_what_was_good(tmp_path, caplog):
    path = tmp_path / "host.json"

    async def main():
        async with Client(Gateway(save(path, a=backend(), b=backend()), limits=PATIENT)) as client:
            a, b = await text(client, "a__pid"), await text(client, "b__pid")
            waiting = await client.start_tool("a__hang", {"key": "k"})

            path.write_text('{"mcpServers": {\n"a" 1')
            await until(lambda: "line 2, column 5" in caplog.text)
            path.unlink()
            await until(lambda: "cannot read" in caplog.text)
            assert await backends(client) == {"a", "b"}

            save(path, a=backend(env={"A": "${NOT_SET_ANYWHERE}"}), c={})
            await until(lambda: not is_running(b))
            assert "a: the environment variable NOT_SET_ANYWHERE is not set; its last good" in caplog.text
            assert 'c: it has neither a "command" nor a "url"; left out' in caplog.text
            with anyio.fail_after(60):  # The process may be gone before its notice has been debounced.
                while await backends(client) != {"a"}:
                    await anyio.sleep(0.02)
            assert (await text(client, "a__pid"), waiting.status) == (a, "working")

            save(path, a=backend(env={"A": "1"}))
            await until(lambda: not is_running(a))
            assert await text(client, "a__pid") != a

    anyio.run(main)


def test_a_backend_that_refuses_connections_hides_no_other_and_is_shown_as_down():
    async def main(port):
        servers = {"dead": {"url": f"http://127.0.0.1:{port}/mcp"}, "a": backend()}
        async with anyio.create_task_group() as tasks:
            url = await tasks.start(Gateway({"servers": servers}, limits=PATIENT).serve_http, 0)
            async with Client(url) as client:
                assert await backends(client) == {"a"}
            _, health = await anyio.to_thread.run_sync(get, url, "/health")
            tasks.cancel_scope.cancel()
        return health

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        health = anyio.run(main, unused.getsockname()[1])
    assert '"status":"degraded"' in health
    assert "refused" in health


def test_the_asgi_app_has_the_pages_too():
    import httpx2 as httpx

    async def main():
        transport = httpx.ASGITransport(Gateway({"servers": {}}).asgi_app(HttpSettings()))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            assert (await http.get("/health")).json() == {"status": "ok", "backends": {}}

    anyio.run(main)


@pytest.mark.parametrize("runtime", ["asyncio", "threads"])
def test_it_refuses_to_listen_beyond_loopback_unless_protected_or_told_to(runtime, monkeypatch):
    from mcp_adapters import Principal, Protection

    class WouldListen(Exception):
        pass

    def create_server(*args, **kwargs):
        raise WouldListen

    monkeypatch.setattr(socket, "create_server", create_server)
    config, protected = {"servers": {}}, HttpSettings(protection=Protection(lambda token: Principal("a")))
    for address in ("0.0.0.0:0", "[::]:0"):
        with pytest.raises(Misuse, match="--unprotected"):
            Gateway(config).run(http=address, backend=runtime)
        with pytest.raises(Misuse, match="--unprotected"):
            anyio.run(Gateway(config).serve_http, address)
    with pytest.raises(WouldListen):
        Gateway(config).run(http="0.0.0.0:0", settings=protected, backend=runtime)
    with pytest.raises(WouldListen):
        Gateway(config, unprotected=True).run(http="0.0.0.0:0", backend=runtime)
