"""`mcp-sansio call`."""

import difflib

import click

from mcp_core import CallError, RemoteError
from mcp_core.errors import INVALID_PARAMS
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.text import excerpt
from mcp_core.wire.codec import Object

from ...aio.client import Client
from ..arguments import Arguments, with_arguments
from ..content import block_text, json_text
from ..output import Failure, write, write_json
from ..stopping import run
from ..target import Target, TargetCommand, seconds, with_target


@click.command("call", cls=TargetCommand)
@with_target
@click.argument("tool")
@with_arguments
@click.option(
    "--max-duration",
    type=float,
    default=DEFAULT_LIMITS.call_max_duration,
    show_default=True,
    callback=seconds,
    metavar="SECONDS",
    help="The longest that the call may last, whatever its progress.",
)
def command(target: Target, tool: str, arguments: Arguments, max_duration: float, as_json: bool) -> None:
    """Call a tool.

    Each KEY=VALUE gets its type from the tool's schema; repeat a key for an array. ARGUMENTS_JSON is a JSON
    object, or - to read one from standard input. The server's questions are asked at a terminal, and declined
    anywhere else. Ctrl-C cancels the call on the server too.
    """

    async def call() -> None:
        async with target.connect() as client:
            known = await client.tool(tool) if arguments.texts else None
            typed = arguments.typed(known and known.input_schema)
            try:
                result = await client.call_tool(
                    tool, typed, max_duration=max_duration, on_progress=target.reporter.progress
                )
            except RemoteError as error:
                hint = await suggestion(client, tool) if error.code == INVALID_PARAMS else ""
                raise Failure(f"{error}{hint}") from None
            target.reporter.clear_progress()
            (write_json if as_json else _show)(result.to_wire())
        if result.is_error:
            raise Failure(f"the tool {excerpt(tool)} reported a failure")

    run(call, interrupted="interrupted, so the call was cancelled")


def _show(result: Object) -> None:
    blocks = result.get("content") or []
    for block in blocks:
        write(block_text(block))
    # Servers should repeat structured content as text (2026-07-28, server/tools), so it is shown only if
    # there is no text.
    if "structuredContent" in result and not any(isinstance(b, dict) and "text" in b for b in blocks):
        write(json_text(result["structuredContent"]))


async def suggestion(client: Client, tool: str) -> str:
    try:
        names = [each.name for each in await client.tools(timeout=1)]
    except CallError:
        return ""
    close = [] if tool in names else difflib.get_close_matches(tool, names, 1)
    return f"; did you mean {excerpt(close[0])}?" if close else ""
