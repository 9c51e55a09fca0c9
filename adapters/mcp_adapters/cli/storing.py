"""The option that makes a command's server a replica, and the keys that seal its state."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from mcp_core import Misuse

if TYPE_CHECKING:
    from ..server import Server

KEYS_VARIABLE = "MCP_SANSIO_STATE_KEYS"

store_option = click.option(
    "--store", metavar="URL", help="Share sessions, changes and tasks: sqlite:///FILE or redis://HOST."
)


def use_store(server: Server, url: str | None) -> None:
    """The command line and the environment win over the server's own arguments."""
    if keys := os.environ.get(KEYS_VARIABLE, "").replace(",", " ").split():
        try:
            server._seal_with([os.fsencode(key) for key in keys])
        except Misuse:
            raise click.UsageError(f"each key in {KEYS_VARIABLE} needs at least 16 characters") from None
    if url is not None:
        try:
            server._store_in(url)
        except Misuse as error:
            raise click.BadParameter(str(error), param_hint="--store") from None
