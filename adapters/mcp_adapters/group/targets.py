"""What a group is made from: targets, clients, and the entries of a host's file."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from mcp_core import Limits, Misuse
from mcp_core.gateway import BackendSpec
from mcp_core.text import printable

from ..app.client import ClientBase, is_url, log
from ..gateway.config import Config, load_config, read_config
from ..gateway.document import ConfigError

Recipe: TypeAlias = tuple[BackendSpec, "ClientBase | ConfigError"]
"""A server's name and filters, with its client or the reason why it has none."""

_FOR_ONE_SERVER = ("headers", "message_path", "trace")
_LISTS_OF_SERVERS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp", "projects")


class Targets:
    """Makes the group's clients, with the options that they share. A mistake of the caller's raises."""

    def __init__(self, kind: type[ClientBase], limits: Limits, options: dict[str, Any]) -> None:
        if given := [name for name in _FOR_ONE_SERVER if options.get(name) is not None]:
            raise Misuse(f"{given[0]} is for one server, so give the group a Client that was made with it")
        self.options = {**options, "limits": limits}
        for name in ("roots", "revisions"):  # An iterator would serve only the first client.
            if hasattr(options.get(name), "__next__"):
                self.options[name] = list(options[name])
        self._kind = kind
        self._limits = limits
        self._client("unused")  # Bad options are refused here, even with no server yet.

    def read(self, servers: str | os.PathLike[str] | Mapping[str, Any]) -> list[Recipe]:
        if isinstance(servers, str | os.PathLike):
            return self._of(load_config(Path(os.path.abspath(os.path.expanduser(servers))), self._limits))
        if not isinstance(servers, Mapping):
            raise Misuse(f"a group takes a dict of targets or a file's path, not {type(servers).__name__}")
        if any(isinstance(servers.get(key), Mapping) for key in _LISTS_OF_SERVERS):
            return self._of(read_config(servers, None, self._limits))
        return [recipe for name, target in servers.items() for recipe in self.one(name, target)]

    def one(self, name: str, target: Any) -> list[Recipe]:
        """Nothing, for an entry that is switched off."""
        if not isinstance(name, str) or not name.strip():
            raise Misuse(f"a server's name must be a string that is not empty, not {name!r}")
        if isinstance(target, Mapping):
            return self._of(read_config({"mcpServers": {name: target}}, None, self._limits))
        if isinstance(target, ClientBase) and not isinstance(target, self._kind):
            raise Misuse(f"{name}: an async group takes async clients, and a blocking one blocking clients")
        try:
            client = target if isinstance(target, ClientBase) else self._client(target)
        except Misuse as error:
            raise Misuse(f"{name}: {error}") from None
        return [(BackendSpec(name=name), client)]

    def _of(self, config: Config) -> list[Recipe]:
        if config.has_access_rules:
            raise ConfigError(
                'only a gateway can honour the rules in "gateway.access", as a group has no callers'
            )
        for remark in (
            *config.remarks,
            *(f"{name}: {why}; left out" for name, why in config.problems.items()),
        ):
            log.warning("%s", printable(remark))
        good: list[Recipe] = [(spec, self._for_entry(spec)) for spec in config.backends.values()]
        return good + [(BackendSpec(name=name), ConfigError(why)) for name, why in config.problems.items()]

    def _for_entry(self, spec: BackendSpec) -> ClientBase:
        own = {} if spec.revisions is None else {"revisions": spec.revisions}
        if spec.url is None:
            return self._client(spec.address, **own)
        from ..gateway.logins import LoggedInSpec, stored_logins

        auth = self.options.get("auth") if isinstance(spec, LoggedInSpec) else None
        if auth is None and isinstance(spec, LoggedInSpec):
            auth = stored_logins()
            auth.settings = spec.login
        return self._client(spec.url, headers=spec.headers, auth=auth, **own)

    def _client(self, target: Any, **own: Any) -> ClientBase:
        make: Callable[..., ClientBase] = self._kind
        return make(target, **{**self.options, **({} if is_url(target) else {"auth": None}), **own})
