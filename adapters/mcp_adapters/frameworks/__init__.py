"""A client's live tools in agent frameworks. Each framework has a module here, and an extra."""
