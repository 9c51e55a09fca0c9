"""A docstring, split into its prose and what it says of each parameter (Google, NumPy and Sphinx styles)."""

import inspect
import re
from typing import NamedTuple

_PARAMETERS = frozenset(
    {"args", "arguments", "parameters", "params", "keyword args", "keyword arguments", "other parameters"}
    | {"attributes"}
)
_RESULTS = frozenset({"return", "returns", "yield", "yields"})
_SPHINX_PARAMETERS = frozenset({"param", "parameter", "arg", "argument", "key", "keyword", "ivar", "var"})
_SPHINX_DROPPED = _RESULTS | {"type", "rtype", "vartype", "ytype"}


class Docstring(NamedTuple):
    """A parsed docstring: its description, and the text for each parameter."""

    description: str | None
    parameters: dict[str, str]


def parse_docstring(text: str | None) -> Docstring:
    lines = inspect.cleandoc(text or "").splitlines()
    prose: list[str] = []
    parameters: dict[str, str] = {}
    at = 0
    while at < len(lines):
        end = (
            _numpy(lines, at, parameters) or _google(lines, at, parameters) or _sphinx(lines, at, parameters)
        )
        if end is None:
            prose.append(lines[at])
        elif prose and prose[-1].strip():
            prose.append("")
        at = end or at + 1
    description = re.sub(r"\n{3,}", "\n\n", "\n".join(prose)).strip()
    return Docstring(description or None, {name: said for name, said in parameters.items() if said})


# Each style reads a section that starts at line `at` and says where it ends, or None if none starts there.


def _numpy(lines: list[str], at: int, parameters: dict[str, str]) -> int | None:
    title = lines[at].strip().lower()
    if title not in _PARAMETERS | _RESULTS or not _underlined(lines, at):
        return None
    end = next((n for n in range(at + 2, len(lines)) if _underlined(lines, n)), len(lines))
    if title in _PARAMETERS:
        for head, rest in _entries(lines[at + 2 : end]):
            for name in head.partition(":")[0].split(","):
                parameters[name.strip(" *")] = rest
    return end


def _google(lines: list[str], at: int, parameters: dict[str, str]) -> int | None:
    title, colon, rest = lines[at].strip().lower().partition(":")
    if not colon or _indent(lines[at]):
        return None
    end = _block_end(lines, at)
    if title in _RESULTS:
        # A docstring that opens with "Returns: the sum" has nothing else to say what the function does.
        return end if at else None
    if title not in _PARAMETERS or rest:
        return None
    # Entries level with their title: what cleandoc makes of a title on the first line.
    if not any(line.strip() for line in lines[at + 1 : end]):
        end = next((n for n in range(at + 1, len(lines)) if not lines[n].strip()), len(lines))
    for head, more in _entries(lines[at + 1 : end]):
        if entry := re.match(r"[-* ]*(\w+)\s*(?:\(.*?\))?\s*:(.*)", head):
            parameters[entry[1]] = f"{entry[2]} {more}".strip()
    return end


def _sphinx(lines: list[str], at: int, parameters: dict[str, str]) -> int | None:
    field = re.match(r":(\w+)([^:]*):(.*)", lines[at])
    if field is None or field[1] not in _SPHINX_PARAMETERS | _SPHINX_DROPPED:
        return None
    end = _block_end(lines, at)
    if field[1] in _SPHINX_PARAMETERS and (words := field[2].split()):
        parameters[words[-1].lstrip("\\*")] = _joined([field[3], *lines[at + 1 : end]])
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _underlined(lines: list[str], at: int) -> bool:
    return at + 1 < len(lines) and set(lines[at + 1].strip()) == {"-"} and bool(lines[at].strip())


def _block_end(lines: list[str], at: int) -> int:
    """The first line after `at` that is not indented under it."""
    depth = _indent(lines[at])
    later = range(at + 1, len(lines))
    return next((n for n in later if lines[n].strip() and _indent(lines[n]) <= depth), len(lines))


def _entries(lines: list[str]) -> list[tuple[str, str]]:
    lines = [line for line in lines if line.strip()]
    entries = []
    at = 0
    while at < len(lines):
        end = _block_end(lines, at)
        entries.append((lines[at].strip(), _joined(lines[at + 1 : end])))
        at = end
    return entries


def _joined(lines: list[str]) -> str:
    return " ".join(" ".join(lines).split())
