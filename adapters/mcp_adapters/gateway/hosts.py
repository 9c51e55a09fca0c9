"""Where each host lists its servers, and how it writes variables and paths."""

import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from .document import ConfigError
from .variables import Syntax

_TABLES = {
    "context_servers": Syntax.NONE,  # Zed
    "mcp_servers": Syntax.NONE,  # Codex
    "mcp.servers": Syntax.BRACES,  # VS Code's settings
    "servers": Syntax.BRACES,  # VS Code
    "mcpServers": Syntax.BRACES,  # Claude Code, Claude Desktop, Cursor and Gemini CLI
}
"""The keys under which servers are listed. Where two have the same name, the later one counts."""
_ONLY_GEMINI = ("mcp.allowed", "mcp.excluded", "allowMCPServers", "excludeMCPServers")
_HOSTS_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".zed", ".opencode")


@attrs.frozen
class Table:
    """Servers by name, and how variables are written in their entries."""

    entries: Mapping[str, Any]
    syntax: Syntax


@attrs.frozen(slots=False)
class HostFile:
    """A configuration, and what follows from where it is. The host is told by its keys and its path."""

    document: Mapping[str, Any]
    path: Path | None

    @property
    def folder(self) -> Path:
        return Path.cwd() if self.path is None else self.path.parent

    @property
    def workspace(self) -> Path:
        return self.folder.parent if self.folder.name in _HOSTS_FOLDERS else self.folder

    @property
    def working_directory(self) -> str | None:
        """VS Code and Zed start a project's servers in its folder, and other hosts where they run."""
        in_project = self.path is not None and self.folder.name in (".vscode", ".zed")
        return str(self.workspace) if in_project else None

    @functools.cached_property
    def given_variables(self) -> dict[str, str]:
        """What the host itself puts in a server's environment."""
        name = None if self.path is None else self.path.name
        if name not in (".mcp.json", ".claude.json"):
            return {}
        return {"CLAUDE_PROJECT_DIR": str(self.folder if name == ".mcp.json" else _repository())}

    @functools.cached_property
    def is_opencode(self) -> bool:
        return bool(self._opencode_servers()) or "opencode" in str(self.document.get("$schema"))

    def tables(self) -> list[Table]:
        """Raises `ConfigError` if there is no usable list of servers."""
        given = {key: table for key in _TABLES if (table := setting(self.document, key)) is not None}
        if given and not isinstance(given[last := list(given)[-1]], Mapping):
            raise ConfigError(f'"{last}" must be an object, with a member for each server')
        syntaxes = dict(_TABLES)
        in_folder = self.path is not None and self.folder.name in (".gemini", "gemini-cli", "GeminiCli")
        if in_folder or any(setting(self.document, key) is not None for key in _ONLY_GEMINI):
            syntaxes["mcpServers"] = Syntax.GEMINI
        if self.is_opencode:
            syntaxes["mcp.servers"] = Syntax.OPENCODE
        tables = [Table(self._opencode_servers(), Syntax.OPENCODE)] if self.is_opencode else []
        tables += [Table(table, syntaxes[key]) for key, table in given.items() if isinstance(table, Mapping)]
        # Codex drops its table with the last server, and Claude Code may have none outside its projects.
        may_have_none = self.path is not None and self.path.suffix == ".toml"
        if not (tables or may_have_none or self.document.get("mcp") == {} or any(self._projects())):
            raise ConfigError(
                'it has neither "mcpServers" nor "servers", nor "mcp_servers", "context_servers" or "mcp"'
            )
        return tables

    @functools.cached_property
    def current_projects(self) -> list[Mapping[str, Any]]:
        """Claude Code's settings for the repository that we run in, and then for our very directory."""
        projects = dict(self._projects())
        places = dict.fromkeys(os.path.normcase(place) for place in (_repository(), Path.cwd()))
        return [projects[place] for place in places if place in projects]

    def other_projects_have_servers(self) -> bool:
        current = self.current_projects
        return any(project.get("mcpServers") and project not in current for _, project in self._projects())

    def _projects(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        projects = self.document.get("projects")
        for place, project in projects.items() if isinstance(projects, Mapping) else ():
            if isinstance(project, Mapping):
                yield os.path.normcase(os.path.normpath(str(place))), project

    def _opencode_servers(self) -> dict[str, Any]:
        """opencode lists servers right under `mcp`, where VS Code and Gemini CLI keep settings."""
        members = self.document.get("mcp")
        return {
            name: entry
            for name, entry in (members.items() if isinstance(members, Mapping) else ())
            if isinstance(entry, Mapping)
            and any(isinstance(entry.get(key), str | list) for key in ("type", "command", "url"))
        }


def setting(document: Any, path: str) -> Any:
    """The value at a path such as `mcp.allowed`, whether it is nested or is one key with dots. Or None."""
    found = document
    for key in path.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return document.get(path) if found is None and isinstance(document, Mapping) else found


def _repository() -> Path:
    here = Path.cwd()
    return next((place for place in (here, *here.parents) if os.path.exists(place / ".git")), here)
