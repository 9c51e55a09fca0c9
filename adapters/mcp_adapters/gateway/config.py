"""A host's configuration as a whole: where its servers are listed, and what is wrong with which."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from mcp_core import Limits
from mcp_core.gateway import BackendSpec
from mcp_core.limits import DEFAULT_LIMITS

from ..processes import Command, native
from .document import ConfigError, Members
from .entries import read_entry
from .variables import Variables


@attrs.frozen
class Config:
    """The backends that a configuration describes, and the problems of its bad entries."""

    backends: dict[str, BackendSpec]
    problems: dict[str, str]
    """Why each bad entry cannot be used."""
    remarks: tuple[str, ...] = ()


def read_config(
    document: Any,
    path: Path | None = None,
    limits: Limits = DEFAULT_LIMITS,
    environment: Mapping[str, str] = os.environ,
) -> Config:
    """Read every entry.

    Raises `ConfigError` only if the list of servers is unusable. `path` is the document's file.
    """
    entries: dict[str, Any] = {}
    remarks = []
    for table in _tables(document):
        repeated = {name for name in table if name in entries and entries[name] != table[name]}
        for name in sorted(repeated | (table.repeated if isinstance(table, Members) else set())):
            remarks.append(f"{name}: it is listed more than once, and the last one counts")
        entries.update({str(name): entry for name, entry in table.items()})
    backends, problems = {}, {}
    for name, entry in entries.items():
        variables = Variables(environment, Path.cwd() if path is None else path.parent)
        try:
            spec = read_entry(name, entry, variables, limits)
        except ConfigError as error:
            problems[name] = str(error)
            continue
        if spec is not None and path is not None and _is_gateway_of(spec, path):
            remarks.append(f"{name}: left out, since it is a gateway on this same file")
        elif spec is not None:
            backends[name] = spec
    return Config(backends, problems, tuple(remarks))


def _tables(document: Any) -> list[Mapping[str, Any]]:
    if not isinstance(document, Mapping):
        raise ConfigError('it must be an object with "mcpServers" or "servers"')
    nested = document.get("mcp")
    places = {
        "mcp.servers": nested.get("servers") if isinstance(nested, Mapping) else document.get("mcp.servers"),
        "servers": document.get("servers"),
        "mcpServers": document.get("mcpServers"),
    }
    given = {key: table for key, table in places.items() if table is not None}
    if not given:
        raise ConfigError('it has neither "mcpServers" nor "servers"')
    last = list(given)[-1]
    if not isinstance(given[last], Mapping):
        raise ConfigError(f'"{last}" must be an object, with a member for each server')
    return [table for table in given.values() if isinstance(table, Mapping)]


def _is_gateway_of(spec: BackendSpec, path: Path) -> bool:
    """A host's file lists the gateway too, which would otherwise start itself without end."""
    command = spec.address
    if not isinstance(command, Command):
        return False
    # The command line may be one argument, of a shell's.
    words = [*command.args, *(word.strip("'\"") for argument in command.args for word in argument.split())]
    return "gateway" in words and any(
        os.path.realpath(native(os.path.join(command.cwd or "", os.path.expanduser(word))))
        == os.path.realpath(path)
        for word in words
    )
