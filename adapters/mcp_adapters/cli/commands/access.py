"""`mcp-sansio access`."""

import logging
from pathlib import Path
from typing import Any

import anyio
import click

from mcp_core import Principal
from mcp_core.gateway.explanation import explain
from mcp_core.wire.codec import Object

from ...aio.client import Client
from ...gateway import Gateway
from ...gateway.pin_store import read_pins
from ..output import one_line, remark, write, write_json


@click.command("access")
@click.argument("config")
@click.option("--settings", metavar="FILE", help="As for the gateway.")
@click.option("--pins", type=Path, metavar="FILE", help="As for the gateway. The file is only read.")
@click.option("--subject", metavar="NAME", help="Who the caller is.")
@click.option("--scope", "scopes", multiple=True, metavar="SCOPE", help="Its token's. Repeatable.")
@click.option("--claim", "claims", multiple=True, metavar="NAME=VALUE", help="Its token's. Repeatable.")
@click.option("--issuer", default="", metavar="URL", help="Its token's.")
@click.option("--client-id", default="", metavar="ID", help="Its token's.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
def command(
    config: str,
    settings: str | None,
    pins: Path | None,
    subject: str | None,
    scopes: tuple[str, ...],
    claims: tuple[str, ...],
    issuer: str,
    client_id: str,
    as_json: bool,
) -> None:
    """Show what a caller of a gateway would see, and why.

    It starts the backends, to learn what they offer. With no option about a caller, that one has no token.
    """
    claimed: dict[str, Any] = {}
    for claim in claims:
        name, equals, value = claim.partition("=")
        if not equals:
            raise click.BadParameter("write it as NAME=VALUE", param_hint="--claim")
        claimed.setdefault(name, []).append(value)
    principal = None
    if subject is not None or scopes or claims or issuer or client_id:
        principal = Principal(subject or "", issuer, client_id, " ".join(scopes), claimed)
    logging.basicConfig(format="%(message)s")
    pinned = {} if pins is None else read_pins(pins)
    gateway = Gateway(config, settings=settings)
    gateway._single = True  # Spares the warning that our own client, which has no token, sees nothing.

    async def ask() -> list[Object]:
        async with Client(gateway) as client:
            await client.tools()  # Waits for the backends.
            (running,) = gateway._gateways.values()
            return explain(running, principal, pinned)

    rows = anyio.run(ask)
    if as_json:
        write_json(rows)
    elif not rows:
        remark("The backends offer nothing.")
    else:
        cells = [
            ["sees" if r["visible"] else "hidden", r["kind"], one_line(r["name"]), r["why"]] for r in rows
        ]
        widths = [min(max(len(row[at]) for row in cells), 64) for at in range(3)]
        for *start, why in cells:
            write("  ".join([*map(str.ljust, start, widths), one_line(why)]))
