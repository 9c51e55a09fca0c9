"""A host's configuration as a whole: where its servers are listed, and what is wrong with which."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from mcp_core import Limits
from mcp_core.gateway import BackendSpec
from mcp_core.gateway.redaction import redact
from mcp_core.limits import DEFAULT_LIMITS

from ..processes import Command, native
from .document import ConfigError, Members, Unreadable, parse, read_file
from .entries import ServerEntry
from .hosts import HostFile
from .restrictions import Restrictions
from .variables import Syntax, Variables


@attrs.frozen
class Config:
    """The backends that a configuration describes, and the problems of its bad entries."""

    backends: dict[str, BackendSpec]
    problems: dict[str, str]
    """Why each bad entry cannot be used."""
    remarks: tuple[str, ...] = ()
    restrictions: dict[str, Restrictions] = attrs.field(factory=dict)
    """Those of the bad entries, where they could be read. An earlier form may run only under these."""
    unreadable: bool = False
    """Whether an entry is bad for want of a file that it names, which may yet be read."""
    has_access_rules: bool = False
    """Whether it says which callers of a gateway may see what."""
    document: Mapping[str, Any] = attrs.field(factory=dict, repr=False, eq=False)


def load_config(path: Path, limits: Limits) -> Config:
    try:
        data = read_file(path, limits.message_bytes)
        return read_config(parse(data, path.suffix.lower()), path, limits)
    except Unreadable:
        raise
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def read_config(
    document: Any,
    path: Path | None = None,
    limits: Limits = DEFAULT_LIMITS,
    environment: Mapping[str, str] = os.environ,
) -> Config:
    """Read every entry.

    Raises `ConfigError` only if the list of servers is unusable. `path` is the document's file.
    """
    if not isinstance(document, Mapping):
        raise ConfigError('it must be an object with "mcpServers" or "servers"')
    host, remarks = HostFile(document, path), list[str]()
    backends, problems, restrictions, unreadable = {}, {}, {}, False
    for name, (raw, syntax) in _entries(host, remarks).items():
        variables = Variables(
            {**host.given_variables, **environment}, syntax, host.folder, host.workspace, limits.message_bytes
        )
        try:
            entry = ServerEntry(name, raw, variables, host)
            if (found := entry.restrictions()) is not None:
                restrictions[name] = found
                spec = found.on(entry.spec(limits))
                if path is not None and _is_gateway_of(spec, path):
                    entry.remarks.append("left out, since it is a gateway on this same file")
                else:
                    backends[name] = spec
            remarks += (f"{name}: {remark}" for remark in entry.remarks)
        except ConfigError as error:
            problems[name] = redact(str(error), variables.secrets)
            unreadable |= isinstance(error, Unreadable)
    of_bad_entries = {name: found for name, found in restrictions.items() if name in problems}
    has_rules = isinstance(own := document.get("gateway"), Mapping) and own.get("access") is not None
    return Config(backends, problems, tuple(remarks), of_bad_entries, unreadable, has_rules, document)


def _entries(host: HostFile, remarks: list[str]) -> dict[str, tuple[Any, Syntax]]:
    entries: dict[str, tuple[Any, Syntax]] = {}
    tables = host.tables()
    for table in tables:
        repeated = {name for name, entry in table.entries.items() if entries.get(name, [entry])[0] != entry}
        if isinstance(table.entries, Members):
            repeated |= table.entries.repeated
        remarks += (
            f"{name}: it is listed more than once, and the last one counts" for name in sorted(repeated)
        )
        entries |= {str(name): (entry, table.syntax) for name, entry in table.entries.items()}
    # In Claude Code, a project's server takes the place of the user's.
    for project in host.current_projects:
        if not isinstance(own := project.get("mcpServers") or {}, Mapping):
            raise ConfigError('the project\'s "mcpServers" must be an object, with a member for each server')
        entries |= {str(name): (entry, Syntax.BRACES) for name, entry in own.items()}
    if host.other_projects_have_servers():
        remarks.append("the servers of other projects are left out; run in a project's folder to use its own")
    elif not tables and not entries:
        remarks.append("the file lists no servers")
    return entries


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
