"""`mcp-sansio watch`."""

import contextlib
import functools
import json
import select
import sys
import time
from collections import deque

import anyio
import click
from rich.text import Text

import mcp_core as core
from mcp_core.extensions.events.client import EventReceived, EventsMissed, SubscriptionEnded
from mcp_core.wire.codec import Object

from ...aio.client import Client
from ...app.events import Event, Overflow
from ...app.returns import as_text
from ..content import contents_text
from ..output import Failure, one_line, sentence, write_json
from ..screen import show
from ..stopping import run
from ..target import Target, TargetCommand, with_target

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


@click.command("watch", cls=TargetCommand)
@with_target
@click.option("--resource", "uris", multiple=True, metavar="URI", help="Follow its content too. Repeatable.")
@click.option("--event", metavar="NAME", help="Follow the events of this type too.")
@click.option("--event-args", metavar="JSON", help="The arguments of that subscription, as an object.")
@click.option("--cursor", help="Start from this cursor, which --json gives with each event.")
def command(
    target: Target,
    uris: tuple[str, ...],
    event: str | None,
    event_args: str | None,
    cursor: str | None,
    as_json: bool,
) -> None:
    """Show a server's changes as they happen, until Ctrl-C."""
    arguments = _event_arguments(event_args or "{}")
    if event is None and (event_args or cursor):
        raise click.UsageError("--event-args and --cursor go with --event")
    emit = write_json if as_json else functools.partial(_show, deque(maxlen=16))
    target.reporter.events_shown = True

    async def follow() -> None:
        async with target.connect(watching=True) as client:
            events = client.events()
            for uri in uris:
                try:
                    await client.subscribe(uri)
                except core.CallError as error:
                    raise Failure(f"cannot follow {uri}: {sentence(error)}") from None
            try:
                subscription = event and await client.subscribe_events(event, arguments, cursor=cursor)
            except core.CallError as error:
                raise Failure(f"cannot follow {event}: {sentence(error)}") from None
            emit(_connected(client))
            if subscription:
                emit({"kind": "following", "event": event, "mode": subscription.mode})
            for uri in uris:
                emit({"kind": "subscribed", **await _content(client, uri)})
            async for happened in events:
                if (record := await _record(client, happened)) is not None and not emit(record):
                    return

    async def watch() -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_stop_when_unread, tasks.cancel_scope)
            await follow()
            tasks.cancel_scope.cancel()

    run(watch, interrupted=None)


async def _stop_when_unread(scope: anyio.CancelScope) -> None:
    """A quiet server gives no write that could fail, and `watch | head -1` must still end."""
    if sys.platform != "win32":
        poll = select.poll()
        poll.register(1, select.POLLERR | select.POLLHUP)
        while not any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poll.poll(0)):
            await anyio.sleep(0.25)
        scope.cancel()


def _event_arguments(text: str) -> Object:
    with contextlib.suppress(ValueError, RecursionError):
        if type(arguments := json.loads(text)) is dict:
            return arguments
    raise click.UsageError("""--event-args takes a JSON object, as in '{"branch": "main"}'""")


def _connected(client: Client) -> Object:
    return {"kind": "connected", "revision": client.revision, "server": client.server_info}


async def _content(client: Client, uri: str) -> Object:
    try:
        return {"uri": uri, "contents": (await client.read_resource(uri)).to_wire()["contents"]}
    except core.CallError as error:
        return {"uri": uri, "error": sentence(error)}


async def _record(client: Client, event: Event) -> Object | None:
    match event:
        case core.CatalogChanged(kind, added, removed, changed):
            return {"kind": kind, "added": added, "removed": removed, "changed": changed}
        case core.ResourceUpdated(uri):
            return {"kind": "resource", **await _content(client, uri)}
        case core.Connected():
            return _connected(client)
        case core.Disconnected(error, retry_in):
            return {"kind": "disconnected", "reason": sentence(error), "retryIn": retry_in}
        case core.StreamLost(reason):
            return {"kind": "streamLost", "reason": reason}
        case core.Logged(level, data, logger):
            return {"kind": "log", "level": level, "logger": logger, "data": data}
        case core.Notified(method, params):
            return {"kind": "notification", "method": method, "params": params}
        case core.Violation(rule, detail):
            return {"kind": "violation", "rule": rule, "detail": detail}
        case EventReceived(_, name, data, id, timestamp, cursor):
            return {
                "kind": "event",
                "name": name,
                "data": data,
                "id": id,
                "timestamp": timestamp,
                "cursor": cursor,
            }
        case EventsMissed(subscription):
            return {"kind": "missed", "event": subscription.name}
        case SubscriptionEnded(subscription, error):
            raise Failure(f"the subscription to {subscription.name} has ended: {sentence(error)}")
        case Overflow(dropped):
            return {"kind": "overflow", "dropped": dropped}
    return None


def _show(troubles: deque[Object], record: Object) -> bool:
    """Retries against a server that is away fail alike, and a person needs to read that only once."""
    if record["kind"] not in ("violation", "streamLost"):
        troubles.clear()
    elif record in troubles:
        return True
    else:
        troubles.append(record)
    line = Text.assemble((time.strftime("%H:%M:%S "), "dim"), (record["kind"], "bold"))
    match record:
        case {"added": _}:
            for key, (mark, style) in _MARKS.items():
                for name in record[key]:
                    line.append(f" {mark}{one_line(name)}", style)
        case {"server": server, "revision": revision}:
            line.append(f" to {one_line(server.get('name') or 'the server')}, protocol {revision}")
        case {"uri": uri, "contents": contents}:
            line.append(f" {one_line(uri)}")
            for part in contents:
                line.append("".join(f"\n    {text}" for text in contents_text(part).splitlines()))
        case {"kind": "event", "name": name, "data": data}:
            line.append(f" {one_line(name)} {one_line(as_text(data))}")
        case {"reason": reason}:
            line.append(f" {one_line(reason)}")
        case _:
            facts = (as_text(value) for key, value in record.items() if key != "kind" and value is not None)
            line.append(f" {one_line(': '.join(facts))}")
    return show(line, wrap=False)
