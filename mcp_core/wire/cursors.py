"""Our page cursors, which are opaque to clients (2026-07-28, server/utilities/pagination).

Each names the last key of its page, and not an offset, so that it still holds after the list has changed.
"""

import base64
from typing import Any

from ..errors import INVALID_PARAMS, ProtocolError


def write_cursor(scope: str, key: str) -> str:
    return base64.urlsafe_b64encode(f"{scope}:{key}".encode("utf-8", "surrogatepass")).decode()


def read_cursor(scope: str, cursor: Any) -> str:
    """The key that a page follows. Some clients ask for the first page with an empty cursor."""
    if cursor == "":
        return ""
    try:
        found, colon, key = base64.urlsafe_b64decode(cursor).decode("utf-8", "surrogatepass").partition(":")
        if colon and found == scope:
            return key
    except (TypeError, ValueError):
        pass
    raise ProtocolError(INVALID_PARAMS, f"Invalid cursor: it was not issued for the list of {scope}")
