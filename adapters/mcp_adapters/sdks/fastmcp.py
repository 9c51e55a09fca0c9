"""FastMCP 4, which is built on the low-level server of the official SDK 2.x."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend

from mcp_core.bindings.http_server.settings import ENDPOINT
from mcp_core.wire.codec import Object

from ..stdio import claim_stdio
from .caller import Caller, current
from .official_v2 import OfficialV2, _Connection
from .sdk import Authorization, need
from .watching import watch

# These are imported by name, since the type checker runs without FastMCP.
_auth: Any = import_module("fastmcp.server.auth")
_context: Any = import_module("fastmcp.server.context")
_LISTS = {"tool": "tools", "prompt": "prompts", "resource": "resources", "template": "resources"}


class FastMcp(OfficialV2):
    """A server object of FastMCP 4."""

    def __init__(self, server: Any, options: Any) -> None:
        super().__init__(server, options)
        need(_context, "set_transport")
        need(server, "providers", "_transforms", "_local_provider")
        _allow_questions()

    def connect(self, caller: Caller, state: Any) -> _Connection:
        return _WithTransport(super().connect(caller, state)._runner)

    def watch_lists(self, changed: Callable[[str], None]) -> None:
        def edited(key: Any) -> None:
            name = _LISTS.get(str(key).partition(":")[0])
            for each in [name] if name else dict.fromkeys(_LISTS.values()):
                changed(each)

        def rearranged(_: Any) -> None:
            follow(self.server)
            edited(None)

        def follow(provider: Any) -> None:
            for table, watcher in {"_components": edited, "_transforms": rearranged}.items():
                if table in vars(provider):
                    watch(provider, table, watcher)
            if "providers" in vars(provider):
                watch(provider, "providers", rearranged)
            inner = [vars(provider).get("_inner"), vars(provider).get("server")]
            for part in [*vars(provider).get("providers", ()), *inner]:
                if hasattr(part, "_transforms"):
                    follow(part)

        need(self.server._local_provider, "_components")
        follow(self.server)

    def routes(self) -> list[Any]:
        return list(self.server._get_additional_http_routes())

    def authorization(self) -> Authorization | None:
        if (auth := self.server.auth) is None:
            return None
        known = (_auth.TokenVerifier, _auth.RemoteAuthProvider)
        plain = isinstance(auth, known) and type(auth).get_middleware is _auth.AuthProvider.get_middleware
        if plain:  # Some verifiers check a token's audience only once their routes have been made.
            auth.get_routes(mcp_path=ENDPOINT)
        url = auth._get_resource_url(ENDPOINT)
        return Authorization(
            BearerAuthBackend(auth),
            list(auth.required_scopes),
            list(auth.challenge_scopes or getattr(auth, "scopes_supported", ())),
            [str(issuer) for issuer in getattr(auth, "authorization_servers", ())],
            url and str(url),
            None if plain else f"its auth, a {type(auth).__name__}, does more than check tokens",
        )


class _WithTransport(_Connection):
    """Names the transport for each request. FastMCP skips its checks of access on stdio, and only there."""

    __slots__ = ()

    async def request(self, caller: Caller, method: str, params: Object) -> Object:
        on_stdio = claim_stdio.cache_info().currsize
        _context.set_transport("streamable-http" if caller.http else "stdio" if on_stdio else None)
        return await super().request(caller, method, params)


@functools.cache
def _allow_questions() -> None:
    """FastMCP refuses `ctx.elicit` in the stateless era, where it cannot keep a handler waiting. We can."""
    elicit, is_modern = _context.Context.elicit, _context.Context._is_modern_protocol

    @functools.wraps(elicit)
    async def ask(self: Any, *args: Any, **options: Any) -> Any:
        def once_not_modern() -> bool:
            del self._is_modern_protocol
            return False

        if current.get(None) is not None and is_modern(self) and not self.is_background_task:
            self._is_modern_protocol = once_not_modern
        try:
            return await elicit(self, *args, **options)
        finally:
            vars(self).pop("_is_modern_protocol", None)

    _context.Context.elicit = ask
