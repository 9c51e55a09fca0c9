"""The `_meta` keys that the protocol reserves (2026-07-28, basic/index), and a few of our own."""

VERSION = "io.modelcontextprotocol/protocolVersion"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
CLIENT_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK = "io.modelcontextprotocol/related-task"

TASK_PROGRESS = "mcp-sansio/progress"
"""Ours. The tasks extension has no progress notifications, so the latest value rides on the task."""

LISTS_CHANGED = "mcp-sansio/listsChanged"
"""Ours. Over HTTP a listen's notice cannot be put ahead of a result, so the result names the topics."""

HINTED = "mcp-sansio/hinted"
"""Ours. On a page of a list: the result of any call that changes this list will have `LISTS_CHANGED`."""

RESERVE = "mcp-sansio/reserve"
"""Ours. On a gateway's request: others have filled the connection, and this one's user holds little."""

STALE = "mcp-sansio/stale"
"""Ours. On a page of a list: the server knows that the list may be incomplete or out of date."""
