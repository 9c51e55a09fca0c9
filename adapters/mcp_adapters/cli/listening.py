"""The options of the commands that serve HTTP."""

import re

import click


def http_address(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is not None:
        port = value.rpartition(":")[2]
        if "/" in value or not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
            raise click.BadParameter("write it as HOST:PORT, or as a bare port for loopback")
    return value


http_option = click.option(
    "--http",
    callback=http_address,
    metavar="HOST:PORT",
    help="Serve HTTP at /mcp instead of stdio. A port with no host means loopback.",
)
public_url_option = click.option(
    "--public-url", metavar="URL", help="Where clients reach it, if not on loopback."
)
origin_option = click.option(
    "--allow-origin", "origins", multiple=True, metavar="ORIGIN", help="Let its web pages call. Repeatable."
)
transport_option = click.option(
    "--transport",
    "transports",
    multiple=True,
    type=click.Choice(["http", "sse", "websocket"]),
    help="Serve only this one. Repeatable. By default all are on, or for another SDK's server only http.",
)
