"""`mcp-sansio prompt`."""

import click

from mcp_core.wire.codec import Object

from ..arguments import Arguments, with_arguments
from ..content import block_text
from ..output import one_line, write, write_json
from ..stopping import run
from ..target import Target, TargetCommand, with_target


@click.command("prompt", cls=TargetCommand)
@with_target
@click.argument("name")
@with_arguments
def command(target: Target, name: str, arguments: Arguments, as_json: bool) -> None:
    """Get a prompt's messages.

    ARGUMENTS_JSON is a JSON object, or - to read one from standard input.
    """

    async def get() -> None:
        async with target.connect() as client:
            result = (await client.get_prompt(name, arguments.as_text())).to_wire()
            if as_json:
                write_json(result)
            elif result["messages"]:
                write("\n\n".join(map(_message_text, result["messages"])))

    run(get)


def _message_text(message: Object) -> str:
    return f"{one_line(message['role'])}:\n" + block_text(message["content"]).rstrip("\n")
