"""What the extensions of `mcp_core.extensions` need of the outside world. Each is loaded when it is used."""
