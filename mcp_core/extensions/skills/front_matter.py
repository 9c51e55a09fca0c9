"""The YAML at the top of a `SKILL.md`, as JSON.

A host refuses a skill whose front matter it reads otherwise than the server did. The official SDKs type
values as YAML 1.2 does, in which `no` and `2026-01-01` are strings, so PyYAML is given those rules.
"""

import functools
import math
import re
from typing import Any

from mcp_core import Misuse

_LONGEST, _DEEPEST, _MOST_DIGITS = 65_536, 32, 250
_FENCED = re.compile(r"(---[ \t]*\r?\n.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?((\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
}
"""The unquoted values that are not strings (YAML 1.2.2, 10.3.2)."""


def read_front_matter(content: bytes) -> dict[str, Any]:
    """Raises `ValueError` with the cause, and the line where there is one."""
    yaml, loader = load_yaml()
    try:
        fenced = _FENCED.match(content.decode("utf-8-sig"), 0, _LONGEST)
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start + 1} is not UTF-8; save the file as UTF-8") from None
    if fenced is None:
        raise ValueError(
            f"it must begin with YAML front matter between two --- lines, of at most {_LONGEST} characters"
        )
    try:
        _check_size(yaml, yaml.parse(fenced[1], loader))
        fields = _value(yaml.compose(fenced[1], loader))
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        cause = f"line {mark.line + 1}: {problem}" if mark else str(error).splitlines()[0]
        hint = "; put a value that has a colon in quotes" if "mapping values" in cause else ""
        raise ValueError(f"its front matter is not YAML: {cause}{hint}") from None
    if not isinstance(fields, dict):
        raise ValueError("its front matter must have fields, as in `name: refunds`")
    return fields


@functools.cache
def load_yaml() -> tuple[Any, Any]:
    """The library, and its safe loader with the types of YAML 1.2."""
    try:
        import yaml
    except ImportError:
        raise Misuse(
            "reading a SKILL.md needs the extra skills: in a clone of mcp-sansio, run pip install '.[skills]'"
        ) from None
    safe = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    loader: Any = type("Loader", (safe,), {"yaml_implicit_resolvers": {}})
    for name, pattern in _PLAIN.items():
        loader.add_implicit_resolver(_TAG + name, re.compile(rf"(?:{pattern})\Z"), None)
    return yaml, loader


def _check_size(yaml: Any, events: Any) -> None:
    """Building the tree recurses, and a few aliases can stand for billions of values."""
    depth = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise _fault(event, f"it nests more than {_DEEPEST} levels")
        if isinstance(event, yaml.AliasEvent):
            raise _fault(event, "hosts take no alias; write the value out, or put it in quotes")


def _value(node: Any) -> Any:
    match node.tag.removeprefix(_TAG), node.id:
        case "map", "mapping":
            fields: dict[str, Any] = {}
            for key, value in node.value:
                if key.id != "scalar" or key.value in fields:
                    raise _fault(key, "each key must be text, and come once")
                fields[key.value] = _value(value)
            return fields
        case "seq", "sequence":
            return [_value(each) for each in node.value]
        case "str", "scalar":
            return node.value
        case kind, "scalar" if kind in _PLAIN and re.fullmatch(_PLAIN[kind], node.value):
            return _plain(kind, node)
    raise _fault(node, f"JSON has nothing for the tag {node.tag!r:.60}")


def _plain(kind: str, node: Any) -> Any:
    text: str = node.value.lower()
    if kind == "null":
        return None
    if kind == "bool":
        return text == "true"
    if kind == "int" and len(text) <= _MOST_DIGITS:
        return int(text, 0 if text.startswith(("0o", "0x")) else 10)
    if kind == "int" or text.endswith(("inf", "nan")) or math.isinf(float(text)):
        raise _fault(node, f"JSON has no number {text:.60}; put it in quotes")
    return float(text)


def _fault(place: Any, cause: str) -> ValueError:
    return ValueError(f"line {place.start_mark.line + 1} of its front matter: {cause}")
