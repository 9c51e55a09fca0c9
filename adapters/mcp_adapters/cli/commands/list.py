"""`mcp-sansio list`."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeAlias

import click
from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mcp_core import BadResponse, CallTimeout, HttpError, RemoteError
from mcp_core.extensions import apps, events, skills
from mcp_core.protocol.lists import KINDS
from mcp_core.wire.codec import Object, member

from ...aio.client import Client
from ...app.listing import Listing
from ..output import Failure, one_line, sentence, write_json
from ..screen import console, show
from ..stopping import run
from ..target import Target, TargetCommand, with_target

_Reader: TypeAlias = Callable[[], Awaitable[Listing[Any]]]

_HEADINGS = {
    "tools": ("Tools", "Arguments"),
    "prompts": ("Prompts", "Arguments"),
    "resources": ("Resources", "Type"),
    "resourceTemplates": ("Resource templates", "Type"),
    "skills": ("Skills", "Files"),
    "events": ("Event types", "Arguments"),
}
_KINDS = {**KINDS, "skills": skills.SKILLS, "events": events.EVENTS}
_NARROWEST_TEXT = 56
"""The columns that a table needs beside its names. With fewer, the items are stacked instead."""
_LONGEST_DESCRIPTION = 300


@click.command("list", cls=TargetCommand)
@with_target
def command(target: Target, as_json: bool) -> None:
    """Show a server's tools, prompts, resources, templates, skills and event types."""

    async def fetch() -> None:
        async with target.connect() as client:
            lists, failures = {}, []
            for kind, read in _readers(client).items():
                try:
                    listing = await _settled(read)
                except (BadResponse, CallTimeout, HttpError, RemoteError) as error:
                    failures.append(f"could not list the {_HEADINGS[kind][0].lower()}: {sentence(error)}")
                    if isinstance(error, CallTimeout):
                        break  # A server that hangs would take as long over each of the others.
                    continue
                lists[kind] = [item if kind == "events" else item.to_wire() for item in listing]
                if listing.stale:
                    target.reporter.say(f"[warning] The list of {kind} may be incomplete or out of date.")
            if any(lists.values()) or not failures:
                if as_json:
                    write_json(lists)
                else:
                    show(Group(*_report(client, lists)))
            if failures:
                raise Failure("; ".join(failures))

    run(fetch)


def _readers(client: Client) -> dict[str, _Reader]:
    readers: dict[str, _Reader] = {
        "tools": client.tools,
        "prompts": client.prompts,
        "resources": client.resources,
        "resourceTemplates": client.resource_templates,
    }
    if skills.IDENTIFIER in client.server_extensions:
        readers["skills"] = client.skills
    if events.IDENTIFIER in client.server_extensions:
        readers["events"] = client.event_types
    return readers


async def _settled(read: _Reader) -> Listing[Any]:
    """Many servers add to their lists just after they start, which overtakes a first read."""
    for _ in range(3):
        if not (listing := await read()).stale:
            break
    return listing


def _report(client: Client, lists: dict[str, list[Object]]) -> Iterator[RenderableType]:
    info = client.server_info
    name = one_line(f"{info.get('name') or 'Unnamed server'} {info.get('version') or ''}")
    yield Text.assemble((name, "bold"), (f"  protocol {client.revision}", "dim"))
    if not any(lists.values()):
        yield Text("It offers no tools, prompts or resources.")
    for kind, items in lists.items():
        if items:
            yield Text()
            yield from _section(kind, items)


def _section(kind: str, items: list[Object]) -> Iterator[RenderableType]:
    title, detail = _HEADINGS[kind]
    title = f"{title} ({len(items)})"
    rows = [
        (Text(one_line(item[_KINDS[kind].key]), "cyan"), Text(", ".join(_details(item))), _description(item))
        for item in items
    ]
    room = console().width - max(len(title), *(row[0].cell_len for row in rows))
    if room < _NARROWEST_TEXT:
        yield Text(title, "bold")
        for name, *rest in rows:
            yield name
            yield from (Padding(text, (0, 0, 0, 4)) for text in rest if text)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(title, no_wrap=True)
    table.add_column(detail, overflow="fold", max_width=room * 2 // 5)
    table.add_column("Description", overflow="fold")
    for row in rows:
        table.add_row(*row)
    yield table


def _description(item: Object) -> Text:
    text = one_line(
        item.get("description") or member(item, "frontmatter", "description") or item.get("title") or ""
    )
    text = text if apps.for_model(item) else f"Only for the app. {text}"
    return Text(text if len(text) <= _LONGEST_DESCRIPTION else text[:_LONGEST_DESCRIPTION] + "…")


def _details(item: Any) -> list[str]:
    """The arguments, with `?` after those that are optional; or else the media type."""
    match item:
        case {"inputSchema": {"properties": dict(properties)} as schema}:
            required = schema["required"] if isinstance(schema.get("required"), list) else ()
            return [_argument(name, name in required, _type(each)) for name, each in properties.items()]
        case {"arguments": list(arguments)}:
            return [_argument(member(each, "name"), member(each, "required"), "") for each in arguments]
        case {"frontmatter": _, "resources": files}:
            return [files if files == "dynamic" else f"{len(files)} file{'s' * (len(files) != 1)}"]
        case {"mimeType": mime_type}:
            return [one_line(mime_type)]
    return []


def _argument(name: object, required: object, kind: str) -> str:
    return one_line(f"{name}{'' if required else '?'}{kind and ':'}{kind}")


def _type(schema: Any) -> str:
    match schema:
        case {"type": str(kind)}:
            return kind
        case {"type": list(kinds)}:
            return "|".join(map(str, kinds))
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return "|".join(dict.fromkeys(filter(None, map(_type, options))))
    return ""
