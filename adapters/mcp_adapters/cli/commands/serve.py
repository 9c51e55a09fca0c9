"""`mcp-sansio serve`. A host waits for all that this imports, so it does without rich and the models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ..loading import ServerFile
from ..serving import ServingOptions, serving_options

if TYPE_CHECKING:
    from ...server import Backend


@click.command("serve")
@click.argument("spec", metavar="FILE[:NAME]")
@click.option(
    "--backend",
    type=click.Choice(["asyncio", "trio", "threads"]),
    default="asyncio",
    show_default=True,
    metavar="NAME",
    help="What runs the server: asyncio, trio, or threads, for which every handler must be a plain def.",
)
@click.option("--reload", is_flag=True, help="Pick up edits without dropping clients.")
@serving_options
def command(spec: str, backend: Backend, reload: bool, serving: ServingOptions) -> None:
    """Run the server in a Python file.

    It is a Server, or a server of the official SDK or FastMCP. NAME says which, if the file has several.
    """
    http, settings = serving.http, serving.begin()
    file = ServerFile(spec)
    reloader = None
    if reload:
        from ..reloading import Reloader

        reloader = Reloader(file)
    server = file.load()
    serving.configure(server)
    try:
        if reloader is None:
            server.run(http=http, settings=settings, backend=backend)
        else:
            reloader.run(server, http, settings, backend)
    except Exception as error:
        raise file.failure(error) from None
