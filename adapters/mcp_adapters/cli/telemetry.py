"""The option that makes a command's server export OpenTelemetry spans."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from mcp_core import Misuse

from .output import Failure

if TYPE_CHECKING:
    from ..server import Server

otel_option = click.option(
    "--otel", is_flag=True, help="Export OpenTelemetry spans, as the standard OTEL_* variables say."
)


def use_telemetry(server: Server) -> None:
    """A server that has a `telemetry` of its own keeps it."""
    from ..telemetry.exporting import export_spans

    try:
        export_spans()
    except Misuse as error:
        raise Failure(f"--otel: {error}") from None
    server._report_to(server._telemetry or True)
