"""What we need of an SDK, and what the versions of the official one have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from mcp_core import Misuse
from mcp_core.wire.codec import Object

from .recognition import APP_BUILDERS, HTTP_RUNNERS, low_level
from .watching import watch

if TYPE_CHECKING:
    from .caller import Caller

LISTEN = "subscriptions/listen"


class Authorization(NamedTuple):
    """How a server checks bearer tokens."""

    backend: Any
    """The SDK's `BearerAuthBackend`."""
    scopes: list[str]
    """Those that every token needs."""
    asked: list[str]
    """Those that a client is told to ask for. An issuer may know them by other names than its tokens do."""
    issuers: list[str]
    url: str | None
    """The resource that its tokens are for."""
    obstacle: str | None
    """Why we cannot serve HTTP with it, if we cannot."""


class Connection(Protocol):
    """The SDK's own session objects for one client of the handshake era, or for one stateless request."""

    def request(self, caller: Caller, method: str, params: Object) -> Awaitable[Object]:
        """Run its handler, and give the result in wire form. Raises `ProtocolError`."""

    def notify(self, caller: Caller, method: str, params: Object) -> Awaitable[None]: ...

    def close(self) -> Awaitable[None]: ...


class Sdk:
    """A server object of the official SDK. `options` are those that its program would have run it with."""

    stateless: ClassVar[bool]
    """Whether it knows the stateless era itself."""

    def __init__(self, server: Any, options: Any) -> None:
        self.server, self.low = server, low_level(server)
        self.options = options or self.low.create_initialization_options()

    def methods(self) -> list[str]:
        """The requests that it has handlers for."""
        raise NotImplementedError

    def connect(self, caller: Caller, state: Any) -> Connection:
        """`state` is what the lifespan yielded."""
        raise NotImplementedError

    def error(self, code: int, message: str, data: Any = None) -> Exception:
        """What its handlers expect of a question that fails."""
        raise NotImplementedError

    def may_ask(self, method: str, params: Object) -> bool:
        """False only where the request's handler is known to have no way to the client."""
        return True

    def input_schema(self, name: str) -> Object | None:
        """The schema that says which of a tool's arguments must match a header (SEP-2243)."""
        return None

    def follow_notices(
        self, tell: Callable[[str, Object], object]
    ) -> contextlib.AbstractContextManager[None]:
        """Pass on the notices that it publishes to no session in particular."""
        return contextlib.nullcontext()

    def watch_lists(self, changed: Callable[[str], None]) -> None:
        """Call `changed` with a list's name whenever the application edits that list."""
        if self.server is not self.low:
            watch(self.server._tool_manager, "_tools", lambda _: changed("tools"))
            watch(self.server._prompt_manager, "_prompts", lambda _: changed("prompts"))
            for table in ("_resources", "_templates"):
                watch(self.server._resource_manager, table, lambda _: changed("resources"))

    def routes(self) -> list[Any]:
        """The application's own Starlette routes."""
        return [] if self.server is self.low else list(self.server._custom_starlette_routes)

    def authorization(self) -> Authorization | None:
        if self.server is self.low:
            return None
        settings, verifier = self.server.settings.auth, self.server._token_verifier
        if settings is None:
            return None
        from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend

        url = settings.resource_server_url
        audience = {"resource_server_url": url} if getattr(settings, "validate_token_resource", 0) else {}
        issues = self.server._auth_server_provider is not None
        return Authorization(
            BearerAuthBackend(verifier, **audience),
            settings.required_scopes or [],
            getattr(settings, "scopes_supported", None) or settings.required_scopes or [],
            [str(settings.issuer_url)],
            url and str(url),
            "it is its own authorization server (auth_server_provider)" if issues else None,
        )

    def overridden(self) -> list[str]:
        """The ways to serve HTTP that the application has replaced, in a subclass or on the object."""
        found = {name: getattr(self.server, name, None) for name in (*APP_BUILDERS, *HTTP_RUNNERS)}
        return [
            name
            for name, method in found.items()
            if method is not None
            and getattr(method, "__module__", "").partition(".")[0] not in ("mcp", "fastmcp")
        ]


@contextlib.contextmanager
def recognised(*tested: str) -> Iterator[None]:
    """Say so when the body finds that an SDK is not built as we expect. `tested` are like `mcp 2.4`."""
    try:
        yield
    except (AttributeError, ImportError, TypeError) as error:
        from importlib.metadata import version

        found = " and ".join(f"{name} {version(name)}" for name in {each.split()[0]: 0 for each in tested})
        raise Misuse(
            f"this server cannot be run, since the insides of {found} are not as expected ({error}); "
            f"the tested versions are {' and '.join(tested)}, and mcp-sansio gateway serves any other"
        ) from error


def need(owner: object, *names: str) -> None:
    """Raise `AttributeError` now for what would otherwise be missed in the middle of a request."""
    for name in names:
        getattr(owner, name)


def dump(model: Any) -> Any:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)
