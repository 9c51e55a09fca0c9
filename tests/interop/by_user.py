"""A server whose tool `secret` is shown to the users that have a file in the folder $GRANTS."""

import os
from pathlib import Path

from mcp_adapters import Context, Server

GRANTS = Path(os.environ["GRANTS"])
server = Server("by-user")
server.add_tool(lambda: "Found.", name="secret")


@server.visible
def visible(principal, kind, item):
    return item["name"] != "secret" or (GRANTS / principal.subject).exists()


@server.tool
def grant(ctx: Context) -> None:
    (GRANTS / ctx.principal.subject).touch()
    server.visibility_changed()


@server.tool
def announce() -> None:
    server.add_prompt(lambda: "Hello.", name="for_all")
