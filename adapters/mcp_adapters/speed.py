"""The `speed` extra. Each of its packages is used if it is installed, unless MCP_SANSIO_SPEED is 0."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_core.bindings.http_server.parsing import RequestReader


def uses(package: str) -> bool:
    return os.environ.get("MCP_SANSIO_SPEED") != "0" and importlib.util.find_spec(package) is not None


def request_reader() -> type[RequestReader]:
    if uses("httptools"):
        from mcp_core.bindings.http_server.httptools_parsing import HttptoolsReader

        return HttptoolsReader
    from mcp_core.bindings.http_server.parsing import RequestReader

    return RequestReader
