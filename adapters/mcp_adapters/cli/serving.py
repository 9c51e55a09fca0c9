"""The options that `serve` and `run` share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import click

from ..stdio import claim_stdio
from .limiting import limit_option, use_limits
from .listening import http_option, origin_option, public_url_option, transport_option
from .protection import ProtectionOptions, protection_options
from .storing import store_option, use_store
from .telemetry import otel_option, use_telemetry
from .tracing import trace_option

if TYPE_CHECKING:
    from mcp_core.http import HttpSettings

    from ..server import Server

_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    http_option,
    public_url_option,
    origin_option,
    transport_option,
    click.option("--health", is_flag=True, help="Serve /health too."),
    click.option("--metrics", is_flag=True, help="Serve /metrics too, for Prometheus."),
    protection_options,
    limit_option,
    store_option,
    trace_option,
    otel_option,
)


def serving_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options as one argument, `serving`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        command(serving=ServingOptions(*(given.pop(name) for name in ServingOptions._fields)), **given)

    decorated: Callable[..., None] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


class ServingOptions(NamedTuple):
    """Where and how to serve."""

    http: str | None
    public_url: str | None
    origins: tuple[str, ...]
    transports: tuple[str, ...]
    health: bool
    metrics: bool
    protection: ProtectionOptions
    limits: dict[str, float]
    store: str | None
    trace: str | None
    otel: bool

    def begin(self) -> HttpSettings | None:
        """Give the settings for HTTP, or claim stdio. Call it before the author's code, which may print."""
        use_limits(self.limits)
        if self.http is not None:
            settings = self.protection.settings(self.http, self.public_url, self.origins)
            transports = self.transports or None
            return attrs.evolve(settings, transports=transports, health=self.health, metrics=self.metrics)
        if self.public_url is not None or self.origins:
            raise click.UsageError("--public-url and --allow-origin need --http")
        if self.transports or self.health or self.metrics:
            raise click.UsageError("--transport, --health and --metrics need --http")
        claim_stdio()
        return None

    def configure(self, server: Server) -> None:
        use_store(server, self.store)
        if self.trace is not None:
            server._trace_to(self.trace)
        if self.otel:
            use_telemetry(server)
