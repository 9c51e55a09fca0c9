"""What is said about a request while it runs: progress, log messages, cancellation."""

from typing import Any, Literal, TypeAlias

from attrs import define

from .common import Params, RequestId

LoggingLevel: TypeAlias = Literal[
    "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"
]


@define(repr=False)
class ProgressNotificationParams(Params):
    """How far the request that sent `progress_token` has come."""

    progress_token: str | int
    progress: float
    total: float | None = None
    message: str | None = None


@define(repr=False)
class LoggingMessageNotificationParams(Params):
    """One entry of a server's log."""

    level: LoggingLevel
    data: Any
    logger: str | None = None


@define(repr=False)
class SetLevelRequestParams(Params):
    """The parameters of `logging/setLevel`, which only the handshake era has."""

    level: LoggingLevel


@define(repr=False)
class CancelledNotificationParams(Params):
    """Names a request whose sender no longer wants its result."""

    request_id: RequestId | None = None
    reason: str | None = None
