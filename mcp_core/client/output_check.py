"""Checks a tool's result against its `outputSchema` (2026-07-28, server/tools).

The tool has run by then, so a result is thrown away only if it breaks the schema as any validator reads it.
"""

import re
from collections.abc import Callable
from typing import Any

from ..actions import Violation
from ..errors import Misuse
from ..limits import Limits
from ..protocol.schemas import Schema
from ..text import excerpt
from ..wire.codec import Object, encode

_CLASSES = re.compile(r"\\[wWdDsSbB]")
_CONTENT = ("contentEncoding", "contentMediaType")


class OutputCheck:
    """The check for one tool as it is listed. A schema that cannot be compiled checks nothing."""

    def __init__(self, tool: Object, limits: Limits, report: Callable[[Violation], None]) -> None:
        self._name, self._source = excerpt(tool["name"]), tool["outputSchema"]
        self._limits = limits
        self._report: Callable[[Violation], None] | None = report
        self._schema: Schema | None = None
        try:
            self._schema = Schema(self._source, limits)
        except Misuse as error:
            self._tell(f"the results of {self._name} are not checked, because {error}")

    def problem(self, result: Object) -> str | None:
        if self._schema is None or result.get("isError"):
            return None
        if "structuredContent" not in result:
            return f"the tool {self._name} has an outputSchema but gave no structured content"
        value = result["structuredContent"]
        if (problem := self._schema.problem(value)) is None:
            return None
        loose = self._loose(ascii_only=encode(value).isascii())
        if loose is None or loose.problem(value):
            return f"the result of {self._name} breaks its outputSchema: {problem}"
        self._tell(f"a result of {self._name} fits its outputSchema only for some validators: {problem}")
        return None

    def _loose(self, *, ascii_only: bool) -> Schema | None:
        try:
            loose = _loosened(self._source, ascii_only)
            return None if loose == self._source else Schema(loose, self._limits)
        except Misuse:
            return None

    def _tell(self, detail: str) -> None:
        """Once for each listing of the tool."""
        if self._report is not None:
            self._report(Violation("bad-schema", detail))
            self._report = None


def _loosened(schema: Any, ascii_only: bool) -> Any:
    """The schema without what the official SDKs' validators read differently from ours."""
    if type(schema) is list:
        return [_loosened(child, ascii_only) for child in schema]
    if type(schema) is not dict:
        return schema
    copy = {key: _loosened(child, ascii_only) for key, child in schema.items()}
    # In Python, `\w` and its like take letters and digits of every script.
    if not ascii_only and type(copy.get("pattern")) is str and _CLASSES.search(copy["pattern"]):
        del copy["pattern"]
    # Ajv knows this keyword of OpenAPI's.
    if copy.get("nullable") is True and type(copy.get("type")) is str:
        copy["type"] = [copy["type"], "null"]
    # Neither SDK looks inside a string, though draft 7 allows that.
    return {key: child for key, child in copy.items() if key not in _CONTENT or type(child) is not str}
