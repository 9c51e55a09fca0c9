"""OpenTelemetry spans for calls. Nothing here is loaded until it is switched on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from mcp_core import ClientSession, Hub, Misuse
from mcp_core.errors import needs_extra

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from ..app.job import Step
    from .client import ClientSpans
    from .server import ServerSpans

__all__ = ["Telemetry"]

Switch: TypeAlias = "bool | TracerProvider | Telemetry | None"


class Telemetry:
    """Where spans go, and what they may hold. With no `provider`, they go to the global one.

    `content` adds what may be private: tools' arguments and results, errors' messages, and whole URIs.
    """

    def __init__(self, provider: TracerProvider | None = None, *, content: bool = False) -> None:
        try:
            from .conventions import Conventions
        except ImportError as error:
            raise Misuse(needs_extra("telemetry", "otel")) from error
        if provider is not None and not hasattr(provider, "get_tracer"):
            raise Misuse(f"telemetry is True, a TracerProvider or a Telemetry, not {type(provider).__name__}")
        self._conventions = Conventions(provider, content)

    @staticmethod
    def _of(switch: Switch) -> Telemetry:
        if isinstance(switch, Telemetry):
            return switch
        return Telemetry(None if isinstance(switch, bool) else switch)

    def _for_client(self, session: Callable[[], ClientSession], url: str | None) -> ClientSpans:
        from .client import ClientSpans

        return ClientSpans(self._conventions, session, url)

    def _for_server(self, hub: Hub, submit: Callable[[Step], None]) -> ServerSpans:
        from .server import ServerSpans

        return ServerSpans(self._conventions, hub, submit)
