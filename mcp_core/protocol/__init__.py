"""What MCP says, as tables and pure functions. Nothing here has state, a timer or an action."""
