"""A configuration's text: TOML, or JSON with comments and trailing commas, in any Unicode encoding.

A file holds secrets, so an error gives a position and never quotes the text.
"""

import json
import re
from pathlib import Path
from typing import Any

from mcp_core import McpError

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|[\xa0\ufeff])")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*+,(?=\s*+[\]}}])|(,)(?=\s*+[\]}}])")
_TOML = re.compile(r"""\[\[?[ \t]*[\w"'][^\n,\]]*\]\]?[ \t]*(#.*)?\n|[\w."'-]+[ \t]*=""")
_TOML_SPACE = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|'
    rf"'''(?:[^']|'(?!''))*+'{{0,5}}|{_STRING}|'[^'\n]*+'?|#[^\n]*+|([\xa0\ufeff])",
    re.DOTALL,
)
"""A no-break space outside the strings, as in text that was copied from a web page."""
_YAML = re.compile(r"""---|%YAML|- |[\w.-]+:(\s|$)""")
_LEADING_COMMENTS = re.compile(r"(?:\s|#[^\n]*+)*+")


class ConfigError(McpError):
    """A gateway's configuration cannot be used, for the reason that the message gives."""


class Unreadable(ConfigError):
    """The system would not give us a file. That may pass with no change to the file."""


class Members(dict[str, Any]):
    """An object that knows which of its keys were given more than once. The last one counts."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self.repeated: set[str] = set()
        for key, value in pairs:
            if key in self:
                self.repeated.add(key)
            self[key] = value


def read_file(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Unreadable(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from None
    if len(data) > limit:
        raise ConfigError(f"it is larger than the limit message_bytes, which is {limit}")
    return data


def parse(data: bytes, suffix: str = "") -> Any:
    """Numbers come back as the text that they were written in, so that a version 1.10 stays 1.10.

    JSON is read under any name. What else a file is, is told by its name's `suffix` or by its first line.
    """
    text = decode(data)
    try:
        return _parse_json(text)
    except ConfigError:
        start = _LEADING_COMMENTS.sub("", text, count=1).replace("\xa0", " ")
        if suffix in (".yaml", ".yml") or _YAML.match(start):
            raise ConfigError("YAML is not read; write the file as JSON or TOML") from None
        if start[:1] in ("", "`") or not (suffix == ".toml" or _TOML.match(start)):
            raise
    return _parse_toml(text)


def _parse_toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(_TOML_SPACE.sub(_blank, text), parse_float=Number)
    except tomllib.TOMLDecodeError as error:
        what, _, where = str(error).removesuffix(")").rpartition(" (at ")
        if "Unescaped" in what or "hex value" in what:
            what = r"a backslash in double quotes must be doubled, as in C:\\Users"
        elif what.startswith(("Cannot", "Duplicate")):  # These quote a key.
            what = "a key or a table is given twice"
        raise ConfigError(f"{where}: this is not TOML: {what[0].lower()}{what[1:]}") from None
    except ValueError:
        raise ConfigError("a number is too long") from None
    except RecursionError:
        raise ConfigError("it is nested too deeply") from None


def _parse_json(text: str) -> Any:
    try:
        text = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
        if not text.strip():
            raise ConfigError("the file is empty")
        return json.loads(text, object_pairs_hook=Members, parse_int=Number, parse_float=Number)
    except json.JSONDecodeError as error:
        raise ConfigError(f"line {error.lineno}, column {error.colno}: {_explain(error)}") from None
    except RecursionError:
        raise ConfigError("it is nested too deeply") from None


class Number(str):
    """A JSON number, kept as the text that it was written in."""

    __slots__ = ()


def decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        return _unify_lines(data.decode(encoding))
    except UnicodeDecodeError as error:
        lines = _unify_lines(error.object[: error.start].decode(encoding, "replace")).split("\n")
        where = f"line {len(lines)}, column {len(lines[-1]) + 1}"
        raise ConfigError(f"{where}: this is not Unicode text; save the file as UTF-8") from None


def _unify_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _blank(found: re.Match[str]) -> str:
    """Spaces take the place of what JSON does not allow, so that positions stay true."""
    if found[1] is None:
        return found[0]
    if found[1].startswith("/*") and not found[1][2:].endswith("*/"):
        raise json.JSONDecodeError("This comment is never closed", found.string, found.start())
    return re.sub(r"[^\n]", " ", found[1])


def _explain(error: json.JSONDecodeError) -> str:
    culprit = error.doc[error.pos : error.pos + 1]
    if not culprit:
        return "the file ends too soon; a bracket or a brace is not closed"
    if "escape" in error.msg:
        return r"a backslash in a string must be doubled, as in C:\\Users"
    if "control character" in error.msg:
        return (
            "a string is not closed on its line" if culprit == "\n" else "a string holds a control character"
        )
    if culprit in "'\u2018\u2019\u201c\u201d":
        return 'a string needs straight double quotes (")'
    if culprit == "`":
        return "a Markdown fence is no part of the file; remove the lines with ```"
    if error.msg == "Extra data":
        return "there is more after the end; the whole file must be one object in braces"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" starting at")
