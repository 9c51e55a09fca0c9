"""`mcp-sansio gateway`."""

import logging
import signal
import sys
import time
from typing import Any

import attrs
import click

from mcp_core import Limits, Misuse
from mcp_core.gateway.naming import LONGEST_NAME
from mcp_core.text import printable

from ...gateway import Gateway
from ..limiting import limit_option
from ..listening import http_option, origin_option, public_url_option, transport_option
from ..output import remark, sentence
from ..protection import ProtectionOptions, protection_options
from ..storing import store_option, use_store
from ..telemetry import otel_option, use_telemetry

_LEVELS = ("debug", "info", "warning", "error")
_UNDER_A_HOST = Limits(exit_timeout=0.6)
"""Hosts wait about two seconds for the gateway to exit, and its backends must be gone by then."""


class _Log(logging.Handler):
    """Writes the gateway's log to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {sentence(record.exc_info[1])}" if record.exc_info and record.exc_info[1] else ""
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        level = "notice" if record.levelno == 25 else record.levelname.lower()
        remark(f"{when} [{level}] {printable(record.getMessage())}{cause}")


@click.command("gateway")
@click.argument("config")
@click.option("--facade", is_flag=True, help="Publish two fixed tools, which search and call the others.")
@click.option(
    "--name-length",
    type=int,
    default=LONGEST_NAME,
    show_default=True,
    metavar="N",
    help="The longest name to publish. Lower it to leave room for a host's prefix.",
)
@click.option("--settings", "second", metavar="FILE", help='A second file, for the key "gateway".')
@click.option("--pins", metavar="FILE", help="Withhold what differs from this record, until approved.")
@click.option("--audit", metavar="FILE", help="Append a JSON line for every call and refusal.")
@limit_option
@http_option
@public_url_option
@origin_option
@transport_option
@store_option
@otel_option
@protection_options
@click.option("--unprotected", is_flag=True, help="Listen beyond loopback although no token is checked.")
@click.option(
    "--log-level",
    type=click.Choice(_LEVELS, case_sensitive=False),
    default="info",
    show_default=True,
    metavar="LEVEL",
    help=f"The least severe logs to write to standard error: {', '.join(_LEVELS)}.",
)
def command(
    config: str,
    facade: bool,
    name_length: int,
    second: str | None,
    pins: str | None,
    audit: str | None,
    limits: dict[str, Any],
    http: str | None,
    public_url: str | None,
    origins: tuple[str, ...],
    transports: tuple[str, ...],
    store: str | None,
    otel: bool,
    protection: ProtectionOptions,
    unprotected: bool,
    log_level: str,
) -> None:
    """Serve all the servers of a host's configuration file as one.

    Edits to the file apply while it runs.
    """
    if http is None and (public_url is not None or origins or unprotected):
        raise click.UsageError("--public-url, --allow-origin and --unprotected need --http")
    settings = None if http is None else protection.settings(http, public_url, origins)
    if transports:
        if settings is None:
            raise click.UsageError("--transport needs --http")
        settings = attrs.evolve(settings, transports=transports)
    library = logging.getLogger("mcp_adapters")
    library.addHandler(_Log())
    library.setLevel(log_level.upper())
    # Backends are in sessions of their own, so a closing terminal would not end them.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda number, frame: signal.raise_signal(signal.SIGTERM))
    try:
        gateway = Gateway(
            config,
            facade=facade,
            name_length=name_length,
            unprotected=unprotected,
            settings=second,
            pins=pins,
            audit=audit,
            limits=attrs.evolve(_UNDER_A_HOST if http is None else Limits(), **limits),
        )
        use_store(gateway, store)
        if otel:
            use_telemetry(gateway)
        gateway.run(http=http, settings=settings)
    except Misuse as error:
        raise click.UsageError(str(error)) from None
