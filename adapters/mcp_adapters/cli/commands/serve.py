"""`mcp-sansio serve`. A host waits for all that this imports, so it does without rich and the models."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import click

from ...stdio import claim_stdio
from ..listening import http_option, origin_option, public_url_option, transport_option
from ..loading import ServerFile
from ..protection import ProtectionOptions, protection_options
from ..storing import store_option, use_store
from ..telemetry import otel_option, use_telemetry
from ..tracing import trace_option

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
@http_option
@public_url_option
@origin_option
@transport_option
@click.option("--health", is_flag=True, help="Serve /health too.")
@click.option("--metrics", is_flag=True, help="Serve /metrics too, for Prometheus.")
@protection_options
@store_option
@trace_option
@otel_option
def command(
    spec: str,
    backend: Backend,
    reload: bool,
    http: str | None,
    public_url: str | None,
    origins: tuple[str, ...],
    transports: tuple[str, ...],
    health: bool,
    metrics: bool,
    protection: ProtectionOptions,
    store: str | None,
    trace: str | None,
    otel: bool,
) -> None:
    """Run the Server in a Python file.

    NAME says which, if the file has several.
    """
    settings = None
    if http is not None:
        settings = protection.settings(http, public_url, origins)
        settings = attrs.evolve(settings, transports=transports or None, health=health, metrics=metrics)
    elif public_url is not None or origins:
        raise click.UsageError("--public-url and --allow-origin need --http")
    elif transports or health or metrics:
        raise click.UsageError("--transport, --health and --metrics need --http")
    else:
        claim_stdio()  # Before the file runs, since it may print.
    file = ServerFile(spec)
    reloader = None
    if reload:
        from ..reloading import Reloader

        reloader = Reloader(file)
    server = file.load()
    use_store(server, store)
    if trace is not None:
        server._trace_to(trace)
    if otel:
        use_telemetry(server)
    try:
        if reloader is None:
            server.run(http=http, settings=settings, backend=backend)
        else:
            reloader.run(server, http, settings, backend)
    except Exception as error:
        raise file.failure(error) from None
