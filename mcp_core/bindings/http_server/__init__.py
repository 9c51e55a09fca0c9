"""The server over HTTP: Streamable HTTP in both eras, legacy SSE, and the upgrade to WebSocket."""
