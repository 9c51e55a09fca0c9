"""`mcp-sansio demo`. Every name and number that it shows is one that it observed."""

import contextlib
import sys
import time
from collections import Counter
from typing import Any

import anyio
import click
from rich.padding import Padding
from rich.text import Text

from mcp_core import CallCancelled, ConnectionLost, Progressed
from mcp_core.protocol.lists import NOTICES
from mcp_core.wire.codec import Object, member

from ...aio.client import Client
from ...processes import Command
from ..output import Failure, counted, sentence
from ..reporter import Reporter
from ..screen import show
from ..stopping import run


class _CountingClient(Client):
    """Counts change notices and tool lists as they come off the wire, before the session folds them."""

    def __init__(self, target: Command) -> None:
        super().__init__(target)
        self.seen: Counter[str] = Counter()
        receive = self._session.receive

        def counting(message: Any, **context: Any) -> None:
            self.seen["notices"] += member(message, "method") == NOTICES["tools"]
            self.seen["lists"] += isinstance(member(message, "result", "tools"), list)
            receive(message, **context)

        self._session.receive = counting  # type: ignore[method-assign]


@click.command("demo")
def command() -> None:
    """See tool lists stay true, against a bundled server."""
    run(_demo)


async def _demo() -> None:
    started = time.monotonic()
    server = Command([sys.executable, "-m", "mcp_adapters.cli.demo_server"], inherit_env=True)
    reporter = Reporter()
    with reporter.listening():
        async with _CountingClient(server) as client:
            names, pid = await _names(client), (await _status(client))["pid"]
            show(
                Text(
                    f"Started the server {client.server_info['name']} as process {pid}. It speaks protocol "
                    f"{client.revision} and has {counted(len(names), 'tool')}."
                )
            )
            await _burst(client)
            await _same_turn(client)
            await _progress(client, reporter)
            await _cancellation(client)
            await _restart(client)
    show(Text(f"\nDone in {time.monotonic() - started:.1f} s. For your own server: mcp-sansio list TARGET"))


async def _burst(client: _CountingClient) -> None:
    _step("1. Many changes at once")
    before = await _names(client)
    client.seen.clear()
    await client.call_tool("discover")
    added = [name for name in await _names(client) if name not in before]
    _require(bool(added), "the client did not hear of the new tools")
    await anyio.sleep(0.2)  # A straggling notice or refresh would be counted too.
    _fact(f"The server added {counted(len(added), 'tool')}, one at a time: {', '.join(added)}.")
    notices, lists = client.seen["notices"], client.seen["lists"]
    _fact(f"That took {counted(notices, 'notice')} and {counted(lists, 'refresh', 'refreshes')}.", "green")


async def _same_turn(client: Client) -> None:
    _step("2. A new tool, called in the same turn")
    before = await _names(client)
    await client.call_tool("install_converter")
    returned = time.monotonic()
    added = [name for name in await _names(client) if name not in before]
    _require(len(added) == 1, "the new tool was not listed when the call that added it returned")
    result = await client.call_tool(added[0], {"kilograms": 10})
    elapsed = (time.monotonic() - returned) * 1000
    _require(not result.is_error, f"the new tool failed: {result.text}")
    _fact(f"When install_converter returned, the list had {added[0]}.")
    _fact(f"{added[0]}(kilograms=10) gave {result.text}, {elapsed:.0f} ms later.", "green")


async def _progress(client: Client, reporter: Reporter) -> None:
    _step("3. Progress")
    reports: list[str] = []

    def on_progress(report: Progressed) -> None:
        reports.append(f"{report.progress:g}/{report.total:g}")
        if sys.stderr.isatty():
            reporter.progress(report)

    result = await client.call_tool("export", {"rows": 8}, on_progress=on_progress)
    reporter.clear_progress()
    _require(bool(reports), "no progress arrived")
    _fact(f"{counted(len(reports), 'report')} arrived: {' '.join(reports)}")
    _fact(f"Then the result: {result.text}.", "green")


async def _cancellation(client: Client) -> None:
    _step("4. A cancellation")
    rows = 1000

    async def on_progress(report: Progressed) -> None:
        if report.progress >= 3 and not call.done():
            _fact(f"The client cancelled an export at row {report.progress:g} of {rows}.")
            await call.cancel()

    call = await client.start_tool("export", {"rows": rows}, on_progress=on_progress)
    with contextlib.suppress(CallCancelled):
        await call.result()
    await anyio.sleep(0.2)  # Time for more rows, if the work were still going on.
    status = await _status(client)
    _require(status["state"] == "cancelled", f"the server says that the export is {status['state']}")
    _fact(f"The server says that its handler was {status['state']} after row {status['rows']}.", "green")


async def _restart(client: Client) -> None:
    _step("5. A restart")
    before, old = await _names(client), (await _status(client))["pid"]
    try:
        await client.call_tool("crash")
    except ConnectionLost as error:
        _fact(f"Process {old} died in a call, which failed: {sentence(error)}.")
    new, after = (await _status(client))["pid"], await _names(client)
    _require(new != old, "the server did not restart")
    _fact(
        f"Process {new} answered the next call, and the list followed: {counted(len(after), 'tool')}, "
        f"where there were {len(before)}.",
        "green",
    )


async def _names(client: Client) -> list[str]:
    return [tool.name for tool in await client.tools()]


async def _status(client: Client) -> Object:
    status: Object = (await client.call_tool("status")).to_wire()["structuredContent"]
    return status


def _require(observed: bool, otherwise: str) -> None:
    if not observed:
        raise Failure(otherwise)


def _step(title: str) -> None:
    show(Text(f"\n{title}", "bold"))


def _fact(text: str, style: str = "") -> None:
    show(Padding(Text(text, style), (0, 0, 0, 3), expand=False))
