"""One run of a handler, and what becomes of whatever it returns or raises."""

from __future__ import annotations

import contextvars
import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

from mcp_core import (
    Hub,
    InputRequired,
    Misuse,
    ProtocolError,
    Provided,
    ServerCall,
    ToolError,
    UrlElicitationRequired,
)
from mcp_core.text import excerpt
from mcp_core.wire.codec import Object, TooLarge, member

from ..forks import exit_fork

if TYPE_CHECKING:
    from mcp_core.bindings.http_server.pages import Route
    from mcp_core.machine.via import Via

    from .mounts import Mount
    from .registrations import Registrations
    from .server import ServerBase

log = logging.getLogger("mcp_adapters.server")
_SHOWN_CHARACTERS = 4000

Outcome: TypeAlias = Object | InputRequired | Provided | ToolError | ProtocolError
Step: TypeAlias = Callable[[float], object]
"""Something to do to the core, given the time."""

_PLUMBING = ("mcp_adapters", "mcp_core", "anyio", "trio", "outcome")


class Runtime(Protocol):
    """A server while it runs: what an event loop or a set of threads offers to the code in this package."""

    hub: Hub
    server: ServerBase
    routes: dict[str, Route]
    pid: int
    filled_from: Registrations | None
    """Whose entries and providers its hub has."""
    awaits: ClassVar[bool]
    """Whether it can run an `async def`."""

    @property
    def lifespan(self) -> Any: ...

    def start_mounts(self) -> None:
        """Enter the lifespan of each mounted server that has not been started. Call it in a step."""

    def submit(self, step: Step, *, wait: bool = False) -> None:
        """Queue a step, from any thread. Steps run in order. With `wait`, block while the queue is long."""

    async def checkpoint(self) -> None:
        """Let other tasks run, and be cancelled if that is due."""


class Suspended(BaseException):
    """Ends this run of a handler that needs an answer. It is no `Exception`, so as not to be swallowed."""


class Job:
    """One run of a handler, with the questions that it has asked and the values of its `once` steps."""

    __slots__ = ("call", "once", "questions", "runtime")

    def __init__(self, call: ServerCall, runtime: Runtime) -> None:
        self.call = call
        self.runtime = runtime
        self.questions: dict[str, Object] = {}
        self.once: Object = {**call.state["once"]} if call.state else {}

    @property
    def name(self) -> str | None:
        return self.call.entry.key if self.call.entry else None

    @property
    def params(self) -> Object:
        return self.call.params

    @property
    def lifespan(self) -> Any:
        return self.runtime.lifespan

    def suspend(self, needed: InputRequired) -> InputRequired:
        return InputRequired(needed.requests, {"once": self.once, "state": needed.state})

    def exit_if_forked(self, error: BaseException) -> None:
        if os.getpid() != self.runtime.pid:
            exit_fork(error)

    def failure(self, error: BaseException) -> Outcome:
        self.exit_if_forked(error)
        causes = _leaves(error)
        real = [cause for cause in causes if not isinstance(cause, Suspended)]
        if not real:
            return self.suspend(InputRequired(self.questions, member(self.call.state, "state")))
        if isinstance(real[0], UrlElicitationRequired):
            real[0].state = self.suspend(InputRequired(state=member(self.call.state, "state"))).state
        if len(real) == 1 and isinstance(real[0], ToolError | ProtocolError):
            return real[0]
        if not self.call.aborted or isinstance(error, Exception):
            log_failure(_name(self.call), error)
        if self.runtime.server._show_errors and isinstance(error, Exception):
            causes_shown = "; ".join(f"{type(cause).__name__}: {cause}".removesuffix(": ") for cause in real)
            return ToolError(f"{_name(self.call)} failed: {causes_shown[:_SHOWN_CHARACTERS]}")
        return _generic(self.call)


class MountedJob(Job):
    """The same run as a mounted server sees it: with its own lifespan, and with no prefix on the name."""

    __slots__ = ("_lifespan", "_name")

    def __init__(self, outer: Job, mount: Mount, lifespan: Any) -> None:
        self.call, self.runtime, self.questions, self.once = (
            outer.call,
            outer.runtime,
            outer.questions,
            outer.once,
        )
        entry = outer.call.entry
        self._name = None if entry is None else str(outer.name).removeprefix(mount.prefix(entry.kind.name))
        self._lifespan = lifespan

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def lifespan(self) -> Any:
        return self._lifespan


def log_failure(name: str, error: BaseException) -> None:
    """Log a handler's exception. The traceback starts at the author's code, if it passes through any."""
    start = error.__traceback__
    while start and start.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
        start = start.tb_next
    log.error("The handler of %s failed", name, exc_info=error.with_traceback(start or error.__traceback__))


def variables(via: Via | None) -> contextvars.Context:
    """A copy of the context variables that ASGI or WSGI middleware set for the request, or else of ours."""
    return contextvars.copy_context() if via is None or via.context is None else via.context.copy()


def python_level(level: str) -> int:
    """The level of `logging` for one of the protocol's."""
    return {"debug": 10, "info": 20, "notice": 25, "warning": 30, "error": 40}.get(level, logging.CRITICAL)


def unsendable(call: ServerCall, error: Misuse) -> Outcome:
    """What to respond with when the core has refused the handler's outcome."""
    log.error("The handler of %s gave an outcome that cannot be sent: %s", _name(call), error)
    if isinstance(error, TooLarge):  # The caller may be able to ask for less.
        return ToolError(f"The result of {_name(call)} cannot be sent: {error}")
    return _generic(call)


def _generic(call: ServerCall) -> ToolError:
    # The cause may hold secrets, so it goes to the log and not to the client.
    return ToolError(f"{_name(call)} failed with an internal error. The server's log has the cause.")


def _name(call: ServerCall) -> str:
    return excerpt(call.method if call.entry is None else call.entry.key)


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]
